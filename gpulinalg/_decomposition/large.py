"""Principal axes with no p x p matrix: from the products of the rows, or by iteration."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap

import numpy as np

from .._backend.errors import ConvergenceWarning
from .._backend.linalg import sum_rows
from .._backend.namespaces import (
    EPS,
    Array,
    DType,
    as_float64,
    cast,
    epsilon,
    full,
    is_numpy,
    namespace,
    spans,
)
from .._backend.placement import Placement
from .._backend.threads import run_blas_in_threads, thread_count
from .._kernels import gram
from .._kernels.block import Block, short_blocks
from .._kernels.eigh import eigh
from .._kernels.eigh.portable import with_fixed_signs
from .._kernels.gram.scatter import Scatter
from .._kernels.gram.sparse import SparseRows, without_mean
from .._kernels.tolerances import DATA_ROUNDINGS, NULL_EIGENVALUE, SMALLEST_NORMAL_SINGLE, summation_error
from .._sources.rowwise import row_runs
from .._sources.table import Stack
from .bases import orthonormalize
from .sketch import random_directions
from .spectrum import Request, Spectrum

# Columns per product: enough to repay writing an n x n result, and still about one rounding in float32.
_RUN_COLUMNS = 4096
_CACHED_COLUMNS = 512  # for a thin product, which does best on a run that is still in the cache
_MOST_THREADED_ROWS = 4096  # above which an n x n result for each thread takes too much memory

# Iteration ends when each residual is within this share of its variance. The variance's own relative error
# is at most that, and nearer its square where it stands apart from its neighbours.
RESIDUAL_TOLERANCE = 1e-6
_MOST_ITERATIONS = 100
_SPARE_DIRECTIONS = 10
# The basis grows to this many blocks, and then restarts from the best two.
_MOST_BLOCKS, _KEPT_BLOCKS = 8, 2
# A product with the scatter is off by about this many roundings of the largest variance.
_PRODUCT_ROUNDINGS = 16


class Columns:
    """Each column's mean, and the factor that it is multiplied by once centred."""

    def __init__(self, moments: Scatter, request: Request) -> None:
        xp = namespace(request.like)
        squares, rounding = moments.target_squares[0, :], moments.rounding[0, :]
        self.moments, self.mean, self.scale = moments, moments.mean[0, :], None
        noise = (DATA_ROUNDINGS * epsilon(request.like)) ** 2 * (squares + moments.weight * self.mean**2)
        varies = squares > xp.maximum(noise, NULL_EIGENVALUE * rounding)
        self.factor = as_float64(varies)
        if request.standardize:
            self.scale = xp.where(varies, xp.sqrt(squares / (moments.weight - 1)), 0.0)
            self.factor = xp.where(varies, 1 / self.scale, 0.0)
        self.total = float(xp.sum(squares * self.factor**2))
        self.noise = float(xp.sum(noise * self.factor**2))
        self.usable = bool(xp.isfinite(xp.sum(noise)) & (moments.weight[0] > 1) & xp.any(moments.in_range()))

    def spectrum(self, values: Array, components: Array) -> Spectrum:
        xp = namespace(values)
        return Spectrum(
            weight=self.moments.weight,
            mean=self.mean[None, :],
            scale=None if self.scale is None else self.scale[None, :],
            singular_values=xp.sqrt(values)[None, :],
            shares=values[None, :] / (self.total or 1.0),
            components=with_fixed_signs(components.T[None, ...]),
        )


def _map_column_runs(
    where: Placement,
    x: Array,
    root: Array | None,
    columns: Columns,
    dtype: DType,
    function: Callable[[Array], Array],
    most: int,
) -> Iterator[Array]:
    """Apply a function to runs of the shifted, scaled and weighted columns, transposed.

    The shift is the mean only to rounding; `without_mean` takes off the rest.
    """
    xp, (n, p), shift = where.xp, x.shape, cast(columns.mean, dtype)

    def of_run(span: slice, run: Array) -> Array:
        run = run - shift[span, None]
        if columns.scale is not None:
            run *= cast(columns.factor[span, None], dtype)
        return function(run if root is None else xp.where(root != 0, run * cast(root, dtype), 0.0))

    if not (is_numpy(x) and where.holds(x, dtype) and n <= _MOST_THREADED_ROWS):
        yield from starmap(of_run, row_runs(where, x.mT, dtype, _RUN_COLUMNS))
        return
    threads = thread_count()
    tasks = spans(p, math.ceil(p / threads / math.ceil(p / threads / most)))  # as many for each thread
    for some in spans(len(tasks), max(threads, _RUN_COLUMNS * threads // most)):
        yield from run_blas_in_threads(lambda span: of_run(span, x.T[span]), tasks[some])


def _root_weights(stack: Stack) -> Array | None:
    blocks: Iterator[Block] = short_blocks(stack.read)
    weights = [block.weights[0, :] for block in blocks if block.weights is not None]
    return namespace(weights[0]).sqrt(namespace(weights[0]).concat(weights)) if weights else None


def by_row_products(
    where: Placement, x: Array, stack: Stack, weighted: bool, columns: Columns, request: Request
) -> tuple[Spectrum, bool]:
    """The n x n route, and whether it resolved the components that are kept."""
    xp, read = where.xp, stack.read
    sparse = read if isinstance(read, SparseRows) else None
    root = _root_weights(stack) if weighted and sparse is None else None
    map_runs = partial(_map_column_runs, where, x, root, columns)
    in_single_range = SMALLEST_NORMAL_SINGLE**0.5 < columns.total < SMALLEST_NORMAL_SINGLE**-0.5
    dtypes = [xp.float64]
    if sparse is None and request.like.dtype == xp.float32 and in_single_range and not where.on_gpu:
        dtypes.insert(0, xp.float32)  # twice as fast on a CPU, and often enough
    for dtype in dtypes:
        if sparse is None:
            products, trace = full((x.shape[0], x.shape[0]), 0, request.like), columns.total
            for part in map_runs(dtype, lambda run: run.T @ run, _RUN_COLUMNS):
                products += part
            without_mean(products, full(x.shape[:1], 1, products) if root is None else root)
        else:
            products, trace = sparse.row_products(columns.factor)
        values, left = (part[0, ...] for part in eigh(products[None, ...], request.wanted))
        unit_error = summation_error(_RUN_COLUMNS) if dtype == xp.float64 else epsilon(request.like)
        error = unit_error * (float(values[0]) + float(trace) - columns.total)
        # Centring takes one dimension away, so the last component is null whatever the data.
        wanted = min(request.keep(values[None, :] / (columns.total or 1.0)), int(columns.moments.count[0]) - 1)
        smallest = float(values[max(wanted - 1, 0)])
        if resolved := smallest * request.allowed_error > error and smallest > columns.noise:
            break
    kept = request.keep(values[None, :] / (columns.total or 1.0))
    values, left = values[:kept], left[:kept, :].T
    if sparse is None:
        vectors = cast(left, dtype)
        right = xp.concat(list(map_runs(dtype, lambda run: run @ vectors, _CACHED_COLUMNS)))
    else:
        right = sparse.transposed_times(left) * columns.factor[:, None]
    right = as_float64(right) / (columns.total or 1.0) ** 0.5
    is_real = (values > NULL_EIGENVALUE * error) & (xp.arange(kept, device=where.device) < max(wanted, 1))
    return columns.spectrum(xp.where(is_real, values, 0.0), orthonormalize(right)[0]), resolved


def by_iteration(
    where: Placement, stack: Stack, columns: Columns, request: Request, rng: np.random.Generator
) -> Spectrum:
    """Block Lanczos from a random start, with thick restarts. Each iteration is one pass over the rows."""
    xp, p, count = where.xp, columns.mean.shape[0], request.wanted
    size, factor = min(count + _SPARE_DIRECTIONS, p), columns.factor[:, None] / (columns.total or 1.0) ** 0.5

    def times(b: Array) -> Array:
        return gram.scatter_times(stack.read, columns.mean, b * factor) * factor

    basis = orthonormalize(random_directions(where, p, size, rng))[0]
    image = times(basis)
    for iteration in range(_MOST_ITERATIONS):
        small = basis.T @ image
        values, vectors = (part[0, ...] for part in eigh((small + small.T)[None, ...] / 2, small.shape[0]))
        best = vectors[:size, :].T
        residual = image @ best - basis @ best * values[:size]
        floor = _PRODUCT_ROUNDINGS * EPS * values[0]
        misfit = xp.sqrt(sum_rows(residual * residual))[:count] / (RESIDUAL_TOLERANCE * xp.abs(values[:count]) + floor)
        if not (worst := float(xp.max(misfit))) > 1 or basis.shape[1] == p or iteration == _MOST_ITERATIONS - 1:
            break
        if basis.shape[1] >= _MOST_BLOCKS * size:
            keep = vectors[: _KEPT_BLOCKS * size, :].T
            basis, image = basis @ keep, image @ keep
        new = residual[:, : min(size, p - basis.shape[1])]
        for _ in range(2):  # twice is enough to stay orthogonal
            new = orthonormalize(new - basis @ (basis.T @ new))[0]
        basis, image = xp.concat([basis, new], axis=1), xp.concat([image, times(new)], axis=1)
    if worst > 1 and basis.shape[1] < p:
        warnings.warn(
            f"The randomized solver stopped after {_MOST_ITERATIONS} passes with a relative residual of "
            f"{worst * RESIDUAL_TOLERANCE:.0e}, above {RESIDUAL_TOLERANCE:.0e}. Ask for fewer components, "
            "or use solver='covariance' or 'gram'.",
            ConvergenceWarning,
            stacklevel=4,
        )
    values = xp.where(values[:count] > floor, values[:count], 0.0) * columns.total
    return columns.spectrum(values, basis @ best[:, :count])
