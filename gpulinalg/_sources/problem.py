"""A design with its targets and weights, checked. The number of axes decides what an argument means."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from .._backend import DType, is_numpy, namespace
from .._backend.arrays import at_home, eps_of, working_dtype
from .._backend.errors import TooFewRowsError, UnusableValueError
from .._backend.noise import DOUBLE, SINGLE, Precision, noise_of
from .._backend.placement import Placement
from .._backend.validation import MissingOrFit, check_matrix, common_batch
from .bad_values import Shown, raise_for_bad_value, why_no_row_is_complete
from .entrance import Call
from .long_integers import Rounded, check_rounding, rounded_columns
from .source import Source
from .table import Table

# A design of up to this many columns is cheaper to factor again for each target than its targets are to move.
_MOST_REFACTORED = 16


def _targets_as_columns(call: Call, y_name: str) -> tuple[Shown, bool]:
    """y as (..., n, k), and whether it came without the axis of targets."""
    x, x_name, y = call.first, call.names[0], call.inputs.get(y_name)
    if y is None:
        raise TypeError(f"{y_name} is None; pass the values to fit.")
    if y.ndim not in (x.ndim - 1, x.ndim):
        remedy = "Add batch axes of length 1 to share either across a batch"
        if y_name == "y" and call.labels.inputs[y_name].library == "xarray" and call.labels.dim is None:
            remedy = "For DataArrays, name the dimension of the rows with dim="
        raise ValueError(
            f"{y_name} has shape {y.shape} and {x_name} has shape {x.shape}; {y_name} needs one axis fewer, "
            f"(..., n), or as many, (..., n, k). {remedy}."
        )
    single = y.ndim < x.ndim
    columns = y[..., None] if single else y
    if columns.shape[-2] != x.shape[-2]:
        raise ValueError(
            f"{x_name} of shape {x.shape} has {x.shape[-2]} rows, but {y_name} of shape {y.shape} has "
            f"{columns.shape[-2]}; give both the same rows."
        )
    if not columns.shape[-1]:
        raise ValueError(f"{y_name} has shape {y.shape}; it needs at least one target.")
    return Shown(y_name, columns, slice(-1 if single else None)), single


def _by_row_as_columns(name: str, values: Source, x: Source, y: Source | None) -> Shown:
    """Weights or offsets as (..., n, 1), or (..., n, k) if they differ by target.

    `y` is (..., n, k), and is given only if the caller's own has the axis of targets.
    """
    n, columns = x.shape[-2], None
    if values.ndim == 1:
        columns, axes = values[(None,) * (x.ndim - 2) + (..., None)], slice(-2, -1)
    elif values.ndim == x.ndim - 1:
        columns, axes = values[..., None], slice(-1)
    elif y is not None and values.ndim == y.ndim and values.shape[-1] in (1, y.shape[-1]):
        columns, axes = values, slice(None)
    if columns is None or columns.shape[-2] != n:
        allowed = dict.fromkeys([(n,), x.shape[:-1], *([] if y is None else [y.shape])])
        raise ValueError(f"{name} has shape {values.shape}; use {' or '.join(map(str, allowed))}.")
    return Shown(name, columns, axes, has_own_rows=True)


def _has_nan(where: Placement, _: slice, y: Source) -> bool:
    xp = namespace(y.like)
    with at_home(y.like):
        return bool(xp.isdtype(y.like.dtype, "real floating")) and any(xp.any(xp.isnan(a)) for a in y.pieces(where))


class Problem(NamedTuple):
    x: Source  # (..., n, p)
    y: Source  # (..., n, k), where k is 0 if the call has no targets
    weights: Source | None  # (..., n, 1) or (..., n, k)
    call: Call
    dtype: DType
    precision: Precision
    drop: bool
    batch: tuple[int, ...]
    single_target: bool
    keys: Source | None = None  # (n, any), or with all of x's axes; as in a `Block`
    rounded: Sequence[Rounded] = ()
    offset: Source | None = None  # shaped as the weights are
    constants: Source | None = None  # (..., k, any), with all of x's axes; as in a `Block`

    @property
    def k(self) -> int:
        return self.y.shape[-1]

    def targets_have_own_rows(self) -> bool:
        """By their gaps or weights. This may take a pass over them."""
        if self.k < 2 or (self.weights is not None and self.weights.shape[-1] > 1):
            return self.k > 1
        return self.drop and any(self.y.map_parts(self.call.where, _has_nan, [self.y]))

    def check_some_weight(self) -> None:
        """Of the caller's own weights, in which no row has been left out for a null key yet."""
        if (weights := self.call.inputs.get("weights")) and not weights.on_host().any():
            raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")

    def table(self, may_part_targets: bool = False, own_rows: bool | None = None) -> Table:
        """Targets that have rows of their own become a last batch axis, along which x is only a view.

        If they `may_part`, so do those that are spread by column, so that each part is fitted where it lies.
        `own_rows` saves the pass that finds out which they do.
        """
        x, y, weights, offset, constants, where = (
            self.x,
            self.y,
            self.weights,
            self.offset,
            self.constants,
            self.call.where,
        )
        keys = self.keys and self.keys[(None,) * (x.ndim - self.keys.ndim) + (...,)]
        # Loading runs of such targets here would have the workers make each chunk again for each run.
        mostly_distributed = y.is_distributed and not self.batch and self.k > x.shape[-1] and not x.is_stored
        by_part = mostly_distributed and may_part_targets and y.is_cut_by_column and x.shape[-1] <= _MOST_REFACTORED
        if by_part or (self.targets_have_own_rows() if own_rows is None else own_rows):
            shared = x[..., None, :, :], y.mT[..., None], weights and weights.mT, keys and keys[..., None, :, :]
            return Table(
                where, self.dtype, self.drop, *shared, offset and offset.mT, constants and constants[..., None, :]
            )
        x = y.distributed_alike(x) if mostly_distributed and is_numpy(x.like) else x
        return Table(
            where, self.dtype, self.drop, x, y, weights and weights[..., 0], keys, offset and offset[..., 0], constants
        )


def noise_in(call: Call, name: str) -> tuple[float, ...]:
    """Relative: one for all of an input's columns, or one for each."""
    if (source := call.inputs.get(name)) is None:
        return (0.0,)
    eps = call.labels.inputs[name].eps or (eps_of(source.data, source.like),)
    return tuple(map(noise_of, eps if len(set(eps)) > 1 else eps[:1]))


def _covariates(call: Call) -> list[Shown]:
    if (given := call.inputs.get("covariates")) is None:
        return []
    if given.ndim not in (1, 2) or given.shape[0] != call.first.shape[0]:
        raise ValueError(f"covariates has shape {given.shape}; use (n,) or (n, c), where n is {call.first.shape[0]}.")
    names = call.labels.inputs["covariates"].column_names
    return [Shown("covariates", given if given.ndim == 2 else given[:, None], slice(given.ndim), names)]


def _precision(call: Call, dtype: DType, x_name: str, y_name: str = "") -> Precision:
    noise = partial(noise_in, call)
    goals = SINGLE if dtype == call.where.xp.float32 else DOUBLE
    return goals._replace(
        column_noise=noise(x_name), target_noise=max(noise(y_name)), weight_noise=max(noise("weights"))
    )


@contextmanager
def posed(
    call: Call,
    missing: MissingOrFit | None = None,
    *,
    batched: bool = True,
    is_raw: bool = False,
    may_fit_gaps: bool = False,
    is_chunk: bool = False,
) -> Iterator[Problem]:
    """From a call's design, and any targets, "weights", "offset" and "covariates". Within the block, a bad value is
    reported with its place.

    `missing` is None where the call has no such option. A raw problem may be complex or empty. A chunk is some of a
    fit's rows.
    """
    (x_name, *y_name), x, single = (
        (name for name in call.names if name not in ("weights", "offset", "covariates")),
        call.first,
        False,
    )
    check_matrix(x, x_name, batched=batched, may_be_empty=is_raw)
    shown = [Shown(x_name, x, names=call.columns, has_own_rows="covariates" in call.names, may_fit_gaps=may_fit_gaps)]
    for name in y_name:
        targets, single = _targets_as_columns(call, name)
        shown.append(targets._replace(has_own_rows=targets.source.shape[-1] > 1))
    if not is_raw:
        call.require_real()
    y = shown[1].source if y_name else x[..., :0]
    weights, offset = (
        _by_row_as_columns(name, call.inputs[name], x, y if y_name and not single else None)
        if name in call.inputs
        else None
        for name in ("weights", "offset")
    )
    batch = common_batch(**{each.name: each.source.shape[:-2] for each in [*shown, weights, offset] if each})
    shown += _covariates(call)
    dtype = working_dtype(call.where.xp, *(each.source.like for each in shown))
    precision, drop = _precision(call, dtype, x_name, *y_name), missing == "drop"
    check_rounding(call, rounded := rounded_columns(call, shown, weights, drop), is_chunk)
    by_row, offsets = (each.source if each else None for each in (weights, offset))
    try:
        yield Problem(x, y, by_row, call, dtype, precision, drop, batch, single, rounded=rounded, offset=offsets)
    except UnusableValueError:
        raise_for_bad_value(call.where, [*shown, offset] if offset else shown, weights, missing)
        raise
    except TooFewRowsError as error:
        cause = why_no_row_is_complete(call.where, shown[0]) if drop else None
        raise ValueError(f"{error} {cause}." if cause else str(error)) from None
