"""Principal axes of wide data, from the n x n products of its rows."""

from collections.abc import Callable, Iterable

from .._backend import Array, DType, as_float64, cast, full, is_on_host, namespace
from .._backend.linalg import svd
from .._backend.noise import SINGLE, SMALLEST_NORMAL_SINGLE, is_above_rounding, summation_error
from .._kernels.bases import orthonormalize
from .._kernels.gram.single import repeats
from .._kernels.gram.sparse import without_mean
from .._sources import RUN_COLUMNS, CentredSparse, Reader
from .columns import Columns
from .krylov import leading_pairs, with_spare
from .request import Attempt, Method, Request
from .residual import LEAST_CHECKED_ENTRIES, leaves_only_rounding
from .ritz import squared_error

_CACHED_COLUMNS = 512  # for a thin product, which does best on a run that is still in the cache
# The SVD of wide data holds all of it in dense form, so a sparse matrix gets it only up to this many entries.
_MOST_DENSIFIED = 2**24
_FEW = 4  # with at most one component in this many wanted, iteration takes less memory than a dense copy
_SAMPLE_SIDE = 256
_DWARFING = 1e4  # beside a term this many times theirs, the others keep three digits
_UNRESOLVED = (
    "The smallest components asked for are lost in the rounding of X @ X.T, by which a wide sparse matrix is "
    "decomposed. "
    "Ask for fewer, pass standardize=True, or use solver='svd' if it fits in memory when dense."
)


class _ByColumnRuns:
    """The centred, scaled and weighted rows, a run of columns at a time."""

    def __init__(self, rows: Reader, columns: Columns) -> None:
        xp, self._rows, self._columns = namespace(rows.like), rows, columns
        blocks = rows.blocks() if rows.is_weighted else []
        weights = [block.weights[0, :] for block in blocks if block.weights is not None]
        self._root = xp.sqrt(xp.concat(weights)) if weights else None
        single_first = rows.like.dtype == xp.float32 and is_on_host(rows.like) and self._sums_well_in_single()
        self.dtypes = [xp.float32, xp.float64] if single_first else [xp.float64]

    def _sums_well_in_single(self) -> bool:
        """The sums run along the rows here, so it is within a row that values must neither repeat nor dwarf others."""
        rows, columns, xp = self._rows, self._columns, namespace(self._rows.like)
        if rows.whole is None or not SMALLEST_NORMAL_SINGLE**0.5 < columns.total < SMALLEST_NORMAL_SINGLE**-0.5:
            return False
        some_rows, some = (slice(None, None, max(size // _SAMPLE_SIDE, 1)) for size in (rows.n, rows.p))
        squares = xp.sort(columns.squares[columns.squares > 0])
        sample = (rows.whole.x[0, some_rows, some] - columns.mean[some]) * columns.factor[some]
        return bool(squares[-1] < _DWARFING * squares[squares.shape[0] // 2]) and not repeats(sample.T)

    def _map(self, function: Callable[[Array], Array], dtype: DType, most: int) -> Iterable[Array]:
        """The shift is the mean only to rounding; `without_mean` takes off the rest."""
        columns, root, shift = self._columns, self._root, cast(self._columns.mean, dtype)

        def of_run(span: slice, run: Array) -> Array:
            run = run - shift[span, None]
            if not columns.is_plain:
                run *= cast(columns.factor[span, None], dtype)
            return function(run if root is None else namespace(run).where(root != 0, run * cast(root, dtype), 0.0))

        return self._rows.map_columns(of_run, dtype, most)

    def products(self, dtype: DType) -> tuple[Array, float]:
        """And the trace that they had before any implicit centring."""
        n = self._rows.n
        products = full((n, n), 0, self._rows.like)
        for part in self._map(lambda run: run.T @ run, dtype, RUN_COLUMNS):
            products += part
        if self._columns.centre:
            without_mean(products, full((n,), 1, products) if self._root is None else self._root)
        return products, self._columns.total

    def transposed_times(self, b: Array, dtype: DType) -> Array:
        b = cast(b, dtype)
        return as_float64(namespace(b).concat(list(self._map(lambda run: run @ b, dtype, _CACHED_COLUMNS))))


class _Implicit:
    """The same for rows that stay sparse."""

    def __init__(self, matrix: CentredSparse, columns: Columns) -> None:
        self._matrix, self._factor, self.dtypes = matrix, columns.factor, [columns.factor.dtype]
        self._centre = columns.centre

    def products(self, dtype: DType) -> tuple[Array, float]:
        products, trace = self._matrix.row_products(self._factor, self._centre)
        return products, float(trace)

    def transposed_times(self, b: Array, dtype: DType) -> Array:
        return self._matrix.transposed_times(b, self._centre) * self._factor[:, None]


def stays_sparse(rows: Reader) -> bool:
    return rows.sparse is not None and rows.n * rows.p > _MOST_DENSIFIED


def _attempt(rows: Reader, request: Request) -> Attempt | None:
    xp, columns = namespace(rows.like), Columns(rows, request)
    if not columns.usable:
        return None
    matrix = _ByColumnRuns(rows, columns) if rows.sparse is None else _Implicit(rows.sparse, columns)
    goal, may_look_again = (
        request.precision.variance_error,
        rows.sparse is None and rows.n * rows.p >= LEAST_CHECKED_ENTRIES,
    )
    for dtype in matrix.dtypes:
        products, trace = matrix.products(dtype)
        unit_error = summation_error(RUN_COLUMNS) if dtype == xp.float64 else SINGLE.eps
        pairs = leading_pairs(products[None, ...], request.wanted, request.precision, unit_error)
        values, left = (part[0, ...] for part in pairs)
        error = unit_error * (float(values[0]) + trace - columns.total)
        kept = request.keep(values[None, :] / (columns.total or 1.0))
        # Centring takes one dimension away, so the last component is null whatever the data.
        most = max(int(columns.moments.count[0]) - request.centre, 1)
        known = min(kept, most)
        real = int(xp.count_nonzero(is_above_rounding(values[:known], error))) if may_look_again else known
        size, spare, smallest = kept, max(with_spare(real, most), kept), float(values[real - 1])
        is_signal = real > 0 and smallest > float(xp.sum(columns.noise))
        if resolved := is_signal and smallest * goal > error:
            break
        if (
            resolved := is_signal
            and real < spare
            and smallest * goal > squared_error(error, values[:spare], real, most)
        ):
            size = spare
            break
    if not resolved and (not stays_sparse(rows) or request.wanted * _FEW <= rows.n):
        return None

    right, r = orthonormalize(matrix.transposed_times(left[:size, :].T, dtype) / (columns.total or 1.0) ** 0.5)
    is_real = xp.arange(kept, device=values.device) < real
    if resolved and smallest * goal <= error:  # that product has the rows' own digits, so its SVD squares the error
        rotation, singular_values, _ = (part[0, ...] for part in svd(r[None, ...]))
        values, right = singular_values**2 * columns.total, right @ rotation[:, :kept]
    else:
        is_real &= is_above_rounding(values[:kept], error)
    model = columns.mean, columns.factor, right[:, :real].T
    if real < known and not leaves_only_rounding(rows, request.centre, *model, columns.squares, columns.noise):
        return None
    spectrum = columns.spectrum(xp.where(is_real, values[:kept], 0.0), right)
    return Attempt(spectrum, shortfall="" if resolved else _UNRESOLVED)


METHOD = Method("gram", _attempt, checks_weight=True)
