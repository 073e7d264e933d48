"""Choosing the columns and rows of a CUR decomposition."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .._backend import Array, Foreign, HostArray, full, namespace, take, to_host
from .._backend.linalg import minimum_norm_solution, solve_upper
from .._backend.noise import Precision
from .._backend.validation import check_flag, check_option, generator
from .._kernels.bases import nested_directions, spans_of
from .._kernels.picks import greedy, pivoted, recomputation_steps
from .matrix import Matrix
from .scores import SCORE_METHODS, VECTOR_POWER_STEPS, ScoreMethod, check_rank, pick_by_score, shares
from .sketch import NarrowedSketch, Sketch

PickMethod: TypeAlias = Literal["greedy", "pivoted_qr", "deim", ScoreMethod]
METHODS = get_args(PickMethod)

# Effort is counted in picks of a column and a row, which are two launches on a GPU. All devices go by it, so that
# they end a search at the same picks. What is allowed beyond the picks leaves room for a search's last prefix.
_SKETCH_EFFORT, _SELECTION_EFFORT, _ALLOWED_EFFORT = 25, 40, 85
_RUNS_WITH_EXCHANGES = 3  # to pick, to exchange, and to put the result in order


class Side(NamedTuple):
    """The chosen columns, or rows, and the space that they span."""

    indices: Array
    taken: Foreign  # C or R
    picks: Array  # those of the scaled matrix, dense, one to a column
    basis: Array  # orthonormal columns
    coordinates: Array  # of the scaled picks in the basis, one pick per column
    is_triangular: bool  # as the coordinates of clearly independent picks are

    def weights_for(self, b: Array) -> Array:
        """The shortest combinations of the picks that have these coordinates."""
        solve = solve_upper if self.is_triangular else minimum_norm_solution
        return solve(self.coordinates[None, ...], b[None, ...])[0, ...]

    def directions(self, precision: Precision) -> HostArray:
        """In the basis, what each pick adds to those before it."""
        if self.is_triangular:
            return np.eye(self.coordinates.shape[0])
        return to_host(nested_directions(to_host(self.coordinates), precision))


def sides_of(a: Matrix, *picks: tuple[Array, int]) -> list[Side]:
    """For each of some indices and their axis."""
    taken, scaled = zip(*(a.pick(indices, axis) for indices, axis in picks), strict=True)
    upright = [each if axis else each.T for each, (_, axis) in zip(scaled, picks, strict=True)]
    parts = zip(picks, taken, upright, spans_of(upright, a.precision), strict=True)
    return [Side(indices, own, dense, *span) for (indices, _), own, dense, span in parts]


def side_of(a: Matrix, indices: Array, axis: int) -> Side:
    return sides_of(a, (indices, axis))[0]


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


class Selector:
    """Makes selections from one matrix. Greedy and pivoted ones share a sketch while it is large enough."""

    def __init__(self, a: Matrix, method: PickMethod, sample: bool, rank: int | None, rng: Foreign) -> None:
        check_option(method, "method", METHODS)
        if check_flag(sample, "sample") and method not in SCORE_METHODS:
            raise ValueError(
                f"sample is True, but method={method!r} has no probabilities to sample from; use one of "
                f"{SCORE_METHODS}."
            )
        self.a, self.method, self._rank = a, method, check_rank(a, method, rank)
        self._rng = generator(rng, fresh=sample)
        self._sampler = self._rng if sample else None
        self._sketch: NarrowedSketch | None = None
        self._effort = 0

    def sketch_for(self, picks: int) -> NarrowedSketch | None:
        """None if the method takes no such sketch."""
        if self.method in ("greedy", "pivoted_qr") and not (self._sketch and self._sketch.serves(picks)):
            self._sketch = None  # so that two are never held
            self._sketch = NarrowedSketch(self.a, picks, self._rng)
            self._effort += _SKETCH_EFFORT
        return self._sketch

    def can_afford(self, picks: int) -> bool:
        """Whether one more greedy selection keeps the effort within twice what is allowed for one of this size."""
        runs = _RUNS_WITH_EXCHANGES * picks
        return self._effort + _SELECTION_EFFORT + runs <= 2 * (_ALLOWED_EFFORT + runs)

    def sides(self, n_columns: int, n_rows: int, exchange: bool = True) -> Iterator[Side]:
        """The columns, and then the rows, which a sketch is spared if they are not asked for."""
        a, method, picks = self.a, self.method, max(n_columns, n_rows)
        self._effort += _SELECTION_EFFORT + picks * (_RUNS_WITH_EXCHANGES if exchange else 1)
        if seen := self.sketch_for(picks):
            steps = recomputation_steps(seen.values)
            if method == "greedy":
                yield (chosen := side_of(a, greedy(seen.columns, seen.core, n_columns, steps, exchange), axis=1))
                # The rows need only capture what the columns kept.
                yield side_of(a, greedy(seen.rows, chosen.basis.T @ seen.rows.inside, n_rows, steps, exchange), axis=0)
            else:
                yield side_of(a, pivoted(seen.columns, n_columns, steps), axis=1)
                yield side_of(a, pivoted(seen.rows, n_rows, steps), axis=0)
        elif method == "deim":
            u, v, rank = Sketch(a, picks, self._rng, VECTOR_POWER_STEPS).singular_vectors()
            yield side_of(a, _deim(v, rank, n_columns, a.squares.by_column), axis=1)
            yield side_of(a, _deim(u, rank, n_rows, a.squares.by_row), axis=0)
        else:
            by_row, by_column = shares(a, method, self._rank or min(n_columns, n_rows), self._rng)
            columns = pick_by_score(by_column, n_columns, self._sampler)
            yield from sides_of(a, (columns, 1), (pick_by_score(by_row, n_rows, self._sampler), 0))

    def scored_columns(self, count: int) -> tuple[HostArray, HostArray]:
        """On the host: the columns that `sides` picks, and every column's score, or else each pick's gain."""
        a = self.a
        if self.method in SCORE_METHODS:
            scores = shares(a, self.method, self._rank or min(count, a.shape[0]), self._rng)[1]
            return to_host(pick_by_score(scores, count, self._sampler)), to_host(scores)
        columns = next(self.sides(count, 1))
        directions = columns.basis @ a.where.put(columns.directions(a.precision))
        indices, gains = to_host(columns.indices), np.zeros(a.shape[1])
        gains[indices] = to_host(a.where.xp.sum(a.transposed_times(directions) ** 2, axis=0)) / (a.squares.total or 1.0)
        return indices, gains
