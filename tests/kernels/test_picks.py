"""The picking and whitening kernels, against a search that projects afresh for every candidate."""

import numpy as np
import pytest

from gpulinalg._kernels import picks
from gpulinalg._kernels.cholesky import whitening
from gpulinalg._kernels.picks import contract, cuda

from ..support import assert_close, assert_equal, host, with_condition


def rest_of(rows, picked):
    q = np.linalg.qr(picked.T).Q
    return rows - rows @ q @ q.T


def gains(vectors, target, picked):
    rest = rest_of(vectors, vectors[picked])
    left = np.vecdot(rest, rest)
    found = left if target is None else ((rest @ target.T) ** 2).sum(1) / np.maximum(left, 1e-20)
    found[picked] = -1
    return found


def forward(vectors, target, count):
    picked = []
    for _ in range(count):
        picked.append(int(gains(vectors, target, picked).argmax()))
    return picked


@pytest.fixture(params=["afresh", "downdated", "recomputed by products"])
def steps(request, monkeypatch):
    if request.param != "afresh":
        monkeypatch.setattr(contract, "_ALWAYS_RECOMPUTE", 0)
    if request.param == "recomputed by products":
        monkeypatch.setattr(cuda, "_MOST_WORK_AFRESH", 0)
    return {3}


@pytest.mark.parametrize(("total", "size", "count"), [(17, 8, 5), (270, 6, 2), (24, 36, 18)])
def test_picks(on, rng, steps, total, size, count):
    inside, outside = rng.normal(size=(total, size)) / np.arange(1, size + 1), rng.uniform(0, 0.02, total)
    target, vectors = rng.normal(size=(size + 1, size)), np.c_[inside, np.diag(outside**0.5)]
    padded, candidates = np.c_[target, np.zeros((size + 1, total))], picks.Candidates(on(inside), on(outside), 1e-14)
    picked = forward(vectors, padded, count)
    for _ in range(count):
        picked = [*picked[1:], int(gains(vectors, padded, picked[1:]).argmax())]
    with np.errstate(all="ignore"):
        assert_equal(
            picks.greedy(candidates, on(target), count, steps), np.take(picked, forward(vectors[picked], padded, count))
        )
        assert_equal(picks.pivoted(candidates, count, steps), forward(vectors, None, count))


def test_past_the_rank_picks_stay_distinct_and_ties_go_to_the_first(on, rng, steps):
    inside = np.tile(rng.normal(size=(2, 5)), (4, 1))
    with np.errstate(all="ignore"):
        found = host(picks.greedy(picks.Candidates(on(inside), on(np.zeros(8)), 1e-14), on(inside), 5, steps))
    assert_equal([*sorted(found[:2]), *found[2:]], range(5))


@pytest.mark.parametrize("p", [1, 7, 40])
def test_whitening(on, rng, p):
    a = with_condition(rng, 60, p, 100) * rng.uniform(1e-9, 1, p)
    upper, inverse, bound = map(host, whitening(on(a.T @ a)))
    assert_close((a @ inverse).T @ (a @ inverse), np.eye(p), 0, 1e-10)
    assert_close(a @ inverse @ upper / abs(a).max(0), a / abs(a).max(0), 0, 1e-12)
    assert bound >= np.linalg.svdvals(a / np.linalg.norm(a, axis=0))[-1] ** -2
    a[:, -1] = a[:, 0] * (p > 1)
    with np.errstate(all="ignore"):
        assert not host(whitening(on(a.T @ a))[2]) < 1e11
