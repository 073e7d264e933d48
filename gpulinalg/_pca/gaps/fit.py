"""From a stack with gaps to its axes."""

from collections.abc import Callable

import numpy as np

from ..._backend import Array, HostArray, from_host, full, namespace, take, to_host
from ..._backend.blas import quiet_blas
from ..._backend.errors import FAILED, NO_DATA, OK, RANK_DEFICIENT
from ..._backend.validation import generator
from ..._kernels.eigh.portable import with_fixed_signs
from ..._sources import Reader, narrowed
from ..request import Request, Spectrum
from ..result import Axes
from ..route import Ladder, Outcome, axes_of, decompose
from . import alternation
from .census import Census, census_of
from .doubt import doubt_of
from .field import Field, field_of
from .links import is_split

_LEAST_NEW = 0.5  # of a component, beside those before it; less is rounding
_NULL_STEPS = 16  # a component within this many of the least steps of zero has not been told from it


def _widened(axes: Axes, has_data: HostArray) -> Axes:
    """With NaN for the other columns."""
    places = from_host(np.where(has_data, has_data.cumsum() - 1, has_data.sum()), axes.mean)

    def widen(array: Array) -> Array:
        gap = full((*array.shape[:-1], 1), np.nan, array, array.dtype)
        return take(namespace(array).concat([array, gap], axis=-1), places, array.ndim - 1)

    scale = None if axes.scale is None else widen(axes.scale)
    return axes._replace(components=widen(axes.components), mean=widen(axes.mean), scale=scale)


def _exact(ladder: Ladder, request: Request, weighted: bool | None, rows: Reader, columns: HostArray) -> Outcome:
    """Of rows that have been narrowed to the columns of this mask."""
    noise, weights = np.array(request.precision.column_noise), request.column_weights
    precision = request.precision._replace(column_noise=tuple((noise[columns] if len(noise) > 1 else noise).tolist()))
    request = request._replace(precision=precision, column_weights=None if weights is None else weights[columns])
    outcome = decompose(ladder, ladder.seeded(request, request.rng), weighted, rows)
    return outcome if columns.all() else outcome._replace(axes=_widened(outcome.axes, columns))


def _spectrum(field: Field, census: Census, found: alternation.Found, request: Request) -> Spectrum:
    values, has_data, lengths = found.singular_values, census.counts > 0, np.linalg.norm(found.loadings, axis=1)
    unit, rounding = found.loadings / lengths[:, None, :], field.uncentred * np.square(request.precision.column_noise)
    is_real = values > np.sqrt((rounding[:, None, :] @ (unit * unit))[:, 0, :])
    is_real &= values > _NULL_STEPS * alternation.least_step(field, request.precision)[:, None]
    is_real &= abs(np.linalg.diagonal(np.linalg.qr(np.nan_to_num(unit), "r"))) > _LEAST_NEW
    is_real = np.logical_and.accumulate(is_real, axis=1)
    anywhere = np.random.default_rng(0).standard_normal(unit.shape[1:]) * has_data[:, :, None]  # for a null component
    components = np.linalg.qr(np.where(is_real[:, None, :], unit, anywhere)).Q
    components *= (field.column_root > 0)[:, :, None] | ~is_real[:, None, :]
    components = np.where(has_data[:, None, :], to_host(with_fixed_signs(components.mT)), np.nan)

    # Each gap would add a degree of freedom to the residual.
    values, gaps = values * is_real, (census.counts * (field.column_root > 0)).sum(axis=1) * (1 / field.share - 1)
    left_over = np.fmin(found.residual**2 * (1 + gaps / np.maximum(field.freedom, 1)), field.total)
    shares = np.where(is_real, values**2 / ((values**2).sum(axis=1) + left_over)[:, None], 0)
    mean, scale = (np.where(has_data, each * field.units, np.nan) for each in (found.mean, field.scale))
    weight = field.weight * (has_data.sum(axis=1) >= request.wanted)
    about = census.rows, weight, np.sqrt(weight - request.ddof), mean, scale if request.standardize else None
    return Spectrum(*about, values * field.size[:, None], shares, components)


def _alternated(request: Request, weighted: bool | None, rows: Reader, census: Census) -> Outcome:
    with quiet_blas(request.wanted):
        field = field_of(rows, census, request)
        found = alternation.alternate(field, request, generator(request.rng))
        axes = axes_of(_spectrum(field, census, found, request), request, rows.like, weighted, is_checked=False)
    has_gaps = (census.counts % np.maximum(census.rows, 1)[:, None] * field.column_root).any(axis=1)
    is_open = (has_gaps & (field.freedom <= 0)) | is_split(field, census)
    status = np.select(
        [to_host(axes.status) == NO_DATA, is_open, ~found.done],
        [NO_DATA, RANK_DEFICIENT, FAILED],
        OK,
    )
    return Outcome(axes._replace(status=status.astype(np.int8), doubt=found.doubt), "als", "")


def decompose_with_gaps(
    ladder_of: Callable[[int], Ladder], solver: str, request: Request, weighted: bool | None, rows: Reader
) -> Outcome:
    """As `decompose`, with the ladder for so many columns."""
    census, k = census_of(rows, request.wanted), request.wanted
    columns = np.asarray(census.counts.any(axis=0))
    if not (p := int(columns.sum())) and weighted is not None:
        raise ValueError(
            "X is all NaN, so there is nothing to fit."
            if census.weighted_rows[0]
            else "weights are all zero; give some rows a positive weight."
        )
    if p < k and weighted is not None:
        raise ValueError(f"n_components is {k}, but {p} of X's columns have data; ask for no more than that.")
    if p < k or not census.has_only(columns):
        if solver != "auto":
            raise ValueError(f"X has gaps, which solver={solver!r} cannot fit; use solver='auto'.")
        return _alternated(request, weighted, rows, census)
    rest = narrowed(rows, np.flatnonzero(columns), drop=bool((census.rows < census.weighted_rows).any()))
    outcome = _exact(ladder_of(p), request, weighted, rest, columns)
    shares = to_host(outcome.axes.explained_variance_ratio).astype(float)
    noise = np.maximum(1 - shares.sum(axis=1), 0) / max(p - k, 1)
    doubt = doubt_of(shares, noise, np.fmin(shares[:, -1] / noise, p - k))  # the next component is at most the last
    return outcome._replace(axes=outcome.axes._replace(doubt=doubt))
