"""Influence scores, and picking by them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from .._backend import Array, Foreign, cast, from_host, full, namespace
from .._backend.results import Result
from .._backend.validation import check_count, check_option, generator
from .._sources import enter
from .matrix import Matrix
from .sketch import Sketch

ScoreMethod: TypeAlias = Literal["influence", "norm", "leverage"]
SCORE_METHODS = get_args(ScoreMethod)

# Singular vectors from a sketch need sharpening, unlike the subspace that greedy picks are judged in.
VECTOR_POWER_STEPS = 2


@dataclass(frozen=True, repr=False, eq=False)
class InfluenceScores(Result):
    """The result of `influence_scores`.

    Attributes
    ----------
    rows : array, (m,)
    columns : array, (n,)
        Each sums to 1. A zero matrix has equal scores.
    method : str
    device : str
        Where it ran.

    Examples
    --------
    >>> gl.influence_scores(np.ones((4, 2)))
    InfluenceScores(rows=<4>, columns=<2>, method='influence', device='cpu')
    """

    rows: Foreign
    columns: Foreign
    method: str
    device: str


def check_rank(a: Matrix, method: str, rank: int | None) -> int | None:
    if rank is None:
        return None
    if method != "leverage":
        raise ValueError(f"rank is {rank!r}, but only method='leverage' uses it; leave it out.")
    return check_count(rank, "rank", min(a.shape), "the smaller of the numbers of rows and columns")


def shares(a: Matrix, method: str, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The float64 scores of the rows and of the columns."""
    xp = a.where.xp
    if method == "influence":
        by_row, by_column, total, _ = a.magnitudes(squared=False)
    elif method == "norm":
        by_row, by_column, total, _ = a.squares
    else:
        u, v, numerical_rank = Sketch(a, rank, rng, VECTOR_POWER_STEPS).singular_vectors()
        total = kept = min(rank, numerical_rank)
        by_row, by_column = xp.sum(u[:, :kept] ** 2, axis=1), xp.sum(v[:, :kept] ** 2, axis=1)
    if not total:
        return full(by_row.shape, 1 / a.shape[0], by_row), full(by_column.shape, 1 / a.shape[1], by_row)
    return by_row / total, by_column / total


def pick_by_score(scores: Array, count: int, rng: np.random.Generator | None) -> Array:
    """The top scores, ties going to the first; or, with `rng`, a draw without replacement."""
    if rng is not None:
        # The order in which exponential clocks of these rates ring is such a draw, with no cumulative sum.
        scores = scores / from_host(rng.standard_exponential(scores.shape[0]), scores)
    return namespace(scores).argsort(-scores, stable=True)[:count]


def influence_scores(
    A: Foreign,
    *,
    method: ScoreMethod = "influence",
    rank: int | None = None,
    rng: Foreign = None,
    device: str | None = None,
) -> InfluenceScores:
    """Score each row and column of a matrix by how much of it they hold.

    Parameters
    ----------
    A : array, (m, n)
    method : {"influence", "norm", "leverage"}
        The share of the sum of absolute values; of the squared Frobenius norm; or of the top `rank`
        singular vectors.
    rank : int, optional
        Needed by "leverage" alone. It is lowered to the numerical rank.
    rng : seed or numpy.random.Generator, optional
        For the sketch that "leverage" takes of a large matrix. The default is a fixed seed.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.

    Returns
    -------
    InfluenceScores
        In the array type of `A`.

    Examples
    --------
    >>> scores = gl.influence_scores([[1.0, -3.0], [2.0, 4.0]])
    >>> scores.rows, scores.columns
    (array([0.4, 0.6]), array([0.3, 0.7]))
    """
    check_option(method, "method", SCORE_METHODS)
    if method == "leverage" and rank is None:
        raise ValueError("rank is None, but method='leverage' needs it; pass the number of singular vectors to use.")
    with enter(device, {"A": A}, single_read=method != "leverage") as call:
        a = Matrix(call)
        found = call.run(shares, a, method, check_rank(a, method, rank) or 0, generator(rng))
        rows, columns = (call.first.give(cast(scores, a.dtype)) for scores in found)
        return InfluenceScores(rows, columns, method, call.where.name)
