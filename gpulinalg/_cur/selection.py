"""Choosing the columns and rows of a CUR decomposition."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .._backend import Array, Foreign, full, namespace, take
from .._backend.bases import span_of
from .greedy import greedy, pivoted, recomputation_steps
from .matrix import Matrix
from .scores import SCORE_METHODS, VECTOR_POWER_STEPS, ScoreMethod, pick_by_score, shares
from .sketch import Sketch

PickMethod: TypeAlias = Literal["greedy", "pivoted_qr", "deim", ScoreMethod]
METHODS = get_args(PickMethod)


class Strategy(NamedTuple):
    method: PickMethod
    sample: bool
    rank: int | None
    rng: np.random.Generator


class Side(NamedTuple):
    """The chosen columns, or rows, and the space that they span."""

    indices: Array
    taken: Foreign  # C or R
    basis: Array  # orthonormal columns
    coordinates: Array  # of the scaled picks in the basis, one pick per column


def side_of(a: Matrix, indices: Array, axis: int) -> Side:
    taken, scaled = a.pick(indices, axis)
    return Side(indices, taken, *span_of(scaled if axis else scaled.T, a.precision))


def _deim(vectors: Array, rank: int, count: int, squares: Array) -> Array:
    """Pick where each singular vector is worst interpolated by those before: LU with partial pivoting.

    Past the rank there are no vectors left, and the largest of the rest are taken.
    """
    xp = namespace(vectors)
    steps, total = min(rank, count), vectors.shape[0]
    lower, upper = full((steps, total), 0, vectors), full((steps, steps), 0, vectors)
    positions, taken, picks = xp.arange(total, device=vectors.device), full((total,), False, vectors, xp.bool), []
    for j in range(steps):
        residual = vectors[:, j] - upper[:j, j] @ lower[:j, :]
        best = xp.argmax(xp.where(taken, -1.0, xp.abs(residual)), keepdims=True)
        upper[j, :] = take(vectors, best)[0, :steps] - take(lower[:j, :], best, axis=1)[:, 0] @ upper[:j, :]
        lower[j, :] = residual / xp.take(residual, best)
        taken |= positions == best
        picks.append(best)
    if count > steps:
        picks.append(pick_by_score(xp.where(taken, -1.0, squares), count - steps, None))
    return xp.concat(picks)


def select(a: Matrix, n_columns: int, n_rows: int, strategy: Strategy) -> Iterator[Side]:
    """The columns, and then the rows, which cost nothing if they are not asked for."""
    method, rng = strategy.method, strategy.rng
    picks = max(n_columns, n_rows)
    if method in SCORE_METHODS:
        by_row, by_column = shares(a, method, strategy.rank or min(n_columns, n_rows), rng)
        sampler = rng if strategy.sample else None
        yield side_of(a, pick_by_score(by_column, n_columns, sampler), axis=1)
        yield side_of(a, pick_by_score(by_row, n_rows, sampler), axis=0)
    elif method == "deim":
        u, v, rank = Sketch(a, picks, rng, VECTOR_POWER_STEPS).singular_vectors()
        yield side_of(a, _deim(v, rank, n_columns, a.squares.by_column), axis=1)
        yield side_of(a, _deim(u, rank, n_rows, a.squares.by_row), axis=0)
    else:
        seen = Sketch(a, picks, rng)
        steps = recomputation_steps(seen.narrow_to_rank())
        if method == "greedy":
            yield (chosen := side_of(a, greedy(seen.columns, seen.core, n_columns, steps), axis=1))
            # The rows need only capture what the columns kept.
            yield side_of(a, greedy(seen.rows, chosen.basis.T @ seen.rows.inside, n_rows, steps), axis=0)
        else:
            yield side_of(a, pivoted(seen.columns, n_columns, steps), axis=1)
            yield side_of(a, pivoted(seen.rows, n_rows, steps), axis=0)
