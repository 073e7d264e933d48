"""Standard errors that are also robust to autocorrelation: Bartlett weights, and no small-sample factor."""

from functools import partial
from typing import NamedTuple

from ..._backend import Array, as_float64, block_entries, namespace, spans
from ..row_pass import RowPass, Scores
from .estimator import Covariance
from .heteroskedastic import sandwich

_RUNNING_SUM_COST = 4  # in passes over the scores


class _Run(NamedTuple):
    """Some consecutive rows. The ends are kept for the lags that reach into their neighbours."""

    variance: Array  # (members, k, p + 1)
    head: Array  # (members, at most maxlags, p + 1 + k): the first rows in use, then zeros
    tail: Array  # the last rows in use, after zeros
    head_used: Array  # (members, at most maxlags, 1)
    tail_used: Array


def _by_lags(influence: Array, residual: Array, maxlags: int) -> Array:
    n = influence.shape[1]

    def at_lag(lag: int) -> Array:
        of_residual, of_influence = (a[:, lag:, :] * a[:, : n - lag, :] for a in (residual, influence))
        return of_residual.mT @ of_influence

    return sum((2 * (1 - lag / (maxlags + 1)) * at_lag(lag) for lag in range(1, min(maxlags + 1, n))), at_lag(0))


def _by_running_sums(scores: Array, maxlags: int) -> Array:
    """Two rows share `maxlags + 1 - lag` of the windows of that many rows, so squaring each window's sum weighs
    them as Bartlett does. Windows run over both ends of axis 1.
    """
    xp, n = namespace(scores), scores.shape[1]
    sums, width = xp.cumulative_sum(scores, axis=1, include_initial=True), min(maxlags + 1, n)
    first, last = sums[:, :width, ...], sums[:, n:, ...] - sums[:, n + 1 - width :, ...]
    inner = sums[:, width:, ...] - sums[:, : n + 1 - width, ...]
    at_ends, within = xp.sum(first * first + last * last, axis=1), xp.sum(inner * inner, axis=1)
    return at_ends * (1 / (maxlags + 1)) + within * ((maxlags + 2 - width) / (maxlags + 1))


def _bartlett_sum(rows: Array, split: int, maxlags: int) -> Array:
    """From each row's influence on the terms, and after `split` its residuals."""
    influence, residual = rows[:, :, :split], rows[:, :, split:]
    members, n, k = residual.shape
    # A lag costs a product of two tables with split + k columns between them, and running sums, split * k.
    if min(maxlags, n) * (split + k) <= _RUNNING_SUM_COST * split * k:
        return _by_lags(influence, residual, maxlags)
    some = spans(k, block_entries(rows) // (members * n * split))
    parts = [_by_running_sums(residual[:, :, span, None] * influence[:, :, None, :], maxlags) for span in some]
    return namespace(rows).concat(parts, axis=1)


def _packed(rows: Array, used: Array, to_front: bool) -> tuple[Array, Array]:
    """Lags count the rows in use, so those move together, in their order."""
    xp = namespace(rows)
    order = xp.argsort(-used if to_front else used, axis=1, stable=True)
    return xp.take_along_axis(rows, xp.broadcast_to(order, rows.shape), axis=1), xp.take_along_axis(used, order, axis=1)


def _with_ends(variance: Array, first: tuple[Array, Array], last: tuple[Array, Array], maxlags: int) -> _Run:
    head, head_used = (a[:, : min(maxlags, a.shape[1]), :] for a in _packed(*first, to_front=True))
    tail, tail_used = (a[:, max(a.shape[1] - maxlags, 0) :, :] for a in _packed(*last, to_front=False))
    return _Run(variance, head, tail, head_used, tail_used)


def _run_of(maxlags: int, scores: Scores) -> _Run:
    rows = namespace(scores.residual).concat([scores.influence, scores.residual], axis=2)
    packed = _packed(rows, as_float64(scores.root_weight != 0), to_front=True)
    return _with_ends(_bartlett_sum(packed[0], scores.influence.shape[2], maxlags), packed, packed, maxlags)


def _merge(maxlags: int, a: _Run, b: _Run) -> _Run:
    variance = a.variance + b.variance
    join, split = partial(namespace(variance).concat, axis=1), variance.shape[2]
    for sign, rows in [(1, join([a.tail, b.head])), (-1, a.tail), (-1, b.head)]:
        variance = variance + sign * _bartlett_sum(rows, split, maxlags)
    first = join([a.head, b.head]), join([a.head_used, b.head_used])
    return _with_ends(variance, first, (join([a.tail, b.tail]), join([a.tail_used, b.tail_used])), maxlags)


def _by_rows(maxlags: int, rows: RowPass) -> Array:
    whole: _Run = rows.fold(partial(_run_of, maxlags), partial(_merge, maxlags))
    return whole.variance


def _sandwich(maxlags: int, rows: RowPass) -> Array:
    return rows.variances(0, maxlags, partial(_by_rows, maxlags)) if maxlags else sandwich(0, rows)


ESTIMATOR = Covariance("HAC", with_lags=lambda maxlags: partial(_sandwich, maxlags))
