from functools import reduce

import numpy as np
import pytest

from gpulinalg._kernels import Whitening, gram, launch
from gpulinalg._summaries.scatter import merge

from ..support import LAYOUTS, assert_close, assert_equal, host


def assert_within_rounding(scatter, x, y, weights, centre, eps):
    """Against extended precision. `rounding` must cover the error, and must itself be small."""
    p = x.shape[2]
    w = np.ones(x.shape[:2]) if weights is None else weights
    data = np.where(w[..., None] != 0, np.concatenate([x, y], axis=2), 0).astype(np.longdouble)
    mean = centre * (w[..., None] * data).sum(1) / w.sum(1)[:, None]
    data = (data - mean[:, None]) * np.sqrt(w.astype(np.longdouble))[..., None]
    exact, rounding = data.mT @ data, host(scatter.rounding)
    squares = np.diagonal(exact, axis1=1, axis2=2)
    assert_equal(scatter.count, np.count_nonzero(w, axis=1))
    assert_close(scatter.weight, w.sum(1), 1e-13)
    assert (rounding < 100 * eps * squares).all()
    assert (abs(host(scatter.products) - exact[:, :p]) < 8 * np.sqrt(rounding[:, :p, None] * rounding[:, None])).all()
    assert (abs(host(scatter.target_squares) - squares[:, p:]) < 8 * rounding[:, p:]).all()
    deviation = np.sqrt(squares / w.sum(1)[:, None])
    assert (abs(host(scatter.mean) - mean) <= 8 * eps * deviation + 4e-16 * abs(mean)).all()


def table(rng, members, n, p, k, dtype="f8"):
    data = (rng.normal(size=(members, n, p + k)) * rng.uniform(1, 9, p + k) + 1000).astype(dtype)
    return data[:, :, :p].copy(), data[:, :, p:].copy()


SHAPES = [
    (37, 21, 3, 0),
    (9, 35, 9, 1),
    (2, 30, 20, 0),
    (1, 1100, 5, 1),
    (2, 37, 32, 1),
    (1, 600, 33, 2),
    (1, 35, 128, 7),
    (9, 30, 3, 4),
    (1, 300, 5, 20),
    (2, 40, 130, 0),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "shape", [(2, 1025, 70, 1), (1, 2100, 5, 0), (1, 32_769, 1, 0), (9, 30, 3, 2), (1, 1100, 3, 20)], ids=str
)
def test_whitened(on, block, rng, shape, weighted):
    """Small integers, whose whitened rows are exact."""
    members, n, p, k = shape
    x, y, shift = (rng.integers(-9, 9, (members, *size)) * 1.0 for size in [(n, p), (n, k), (p + k,)])
    inverse, coef = np.triu(rng.integers(1, 5, (members, p, p))) * 1.0, rng.integers(-3, 3, (members, p, k)) * 1.0
    weights = rng.integers(0, 3, (members, n)) * 1.0 if weighted else None
    whitening = Whitening(*map(on, (shift, inverse, coef)))
    scatter = gram.whitened_scatter(block(x.astype("f4"), y.astype("f4"), weights), True, whitening)
    x, y = x - shift[:, None, :p], y - shift[:, None, p:]
    assert_within_rounding(scatter._replace(shift=scatter.shift * 0), x @ inverse, y - x @ coef, weights, True, 2e-15)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("shape", [*SHAPES, (2, 21, 70, 0), (1, 40, 129, 1), (1, 40, 3, 20), (2, 2100, 3, 40)], ids=str)
def test_centred(block, rng, shape, dtype, weighted):
    x, y = table(rng, *shape, dtype)
    weights = None
    if weighted:
        weights = rng.uniform(0.5, 2, shape[:2])
        weights[0, : shape[1] // 3], x[0, 0] = 0, np.nan
    scatter = gram.scatter(block(x, y, weights), centre=True)
    assert_within_rounding(scatter, x, y, weights, True, np.finfo(dtype).eps)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(9, 11, 3, 1), (1, 1030, 2, 0), (2, 19, 35, 2)], ids=str)
def test_layouts_without_centring(block, rng, shape, layout):
    x, y = table(rng, *shape)
    scatter = gram.scatter(block(LAYOUTS[layout](x), LAYOUTS[layout](y)), centre=False)
    assert_within_rounding(scatter, x, y, None, False, 2.3e-16)


def test_float32_in_double_precision(block, rng):
    x, y = table(rng, 1, 1500, 3, 1, "f4")
    assert_within_rounding(gram.scatter(block(x, y), True, double=True), x, y, None, True, 2.3e-16)


def test_float32_where_float64_is_slow(block, rng, monkeypatch):
    monkeypatch.setattr(launch, "traits", lambda: (2, False))
    x, y = table(rng, 1, 5000, 40, 1, "f4")
    weights = rng.uniform(0.5, 2, (1, 5000))
    assert_within_rounding(gram.scatter(block(x, y, weights), True), x, y, weights, True, 1.2e-7)


def test_merging_drifting_blocks_loses_nothing_to_their_offset(block, rng):
    x = 1.7e9 + np.sort(rng.uniform(0, 100, (1, 300, 2)), axis=1)
    weights = np.ones((1, 300))
    weights[0, 100:150] = 0
    cuts = [slice(0, 1), slice(1, 100), slice(100, 150), slice(150, 300)]
    scatter = reduce(merge, (gram.scatter(block(x[:, s, :1], x[:, s, 1:], weights[:, s]), centre=True) for s in cuts))
    assert_within_rounding(scatter, x[:, :, :1], x[:, :, 1:], weights, True, 2.3e-16)


@pytest.mark.parametrize("p", [3, 35])
def test_bad_values_show_in_their_own_member(block, rng, p):
    x, _ = table(rng, 8, 10, p, 0)
    weights = np.ones((8, 10))
    x[1, 9, -1], x[3, 0, 0], weights[6, 4] = np.nan, np.inf, -1e-3
    with np.errstate(all="ignore"):
        rounding = host(gram.scatter(block(x, None, weights), centre=True).rounding)
    assert_equal(np.flatnonzero(~np.isfinite(rounding.sum(1))), [1, 3, 6])


@pytest.mark.parametrize("seed", range(6))
def test_random_hard_tables(block, seed):
    """Columns of unlike size that drift, lie far from zero and nearly repeat; weights 1e6 apart; any layout."""
    rng = np.random.default_rng(seed)
    members, n, p, k = [(11, 23, 4, 1), (1, 1100, 7, 0), (3, 40, 9, 3), (2, 45, 37, 2), (1, 60, 3, 19), (9, 9, 1, 2)][
        seed
    ]
    data = rng.normal(size=(members, n, p + k)).cumsum(axis=1)
    data[..., -1] = data[..., 0] + 1e-7 * data[..., -1]
    data = (data + 10.0 ** rng.uniform(0, 8, p + k)) * 10.0 ** rng.uniform(-50, 50, p + k)
    weights = 10.0 ** rng.uniform(-3, 3, (members, n)) * (rng.random((members, n)) < 0.9)
    data[weights == 0] = np.inf
    x, y = map(list(LAYOUTS.values())[seed % 3], (data[..., :p], data[..., p:]))
    with np.errstate(all="ignore"):
        scatter = gram.scatter(block(x, y, weights), centre=True)
    # A twin may choose its shift without the weights, and then declares more rounding, which must still cover it.
    assert_within_rounding(scatter, x, y, weights, True, 1e-14)


@pytest.mark.parametrize("on", ["cpu"], indirect=True)
@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize(
    ("n", "dtype", "layout"), list(zip([5000, 4321, 3001], ["f8", "f4", "f8"], LAYOUTS, strict=False))
)
def test_long_and_narrow_in_lanes(block, rng, monkeypatch, n, dtype, layout, centre):
    """Its runs drift apart, and one of them has no weight."""
    monkeypatch.setattr("gpulinalg._kernels.gram.cpu._LEAST_LONG_ENTRIES", 10_000)
    data = (rng.normal(size=(2, n, 4)).cumsum(axis=1) + 1e6).astype(dtype)
    weights = 10 ** rng.uniform(-3, 3, (2, n)) * (np.arange(n) // 1000 != 1)
    data[weights == 0] = np.nan
    x, y = map(LAYOUTS[layout], (data[..., :3], data[..., 3:]))
    assert_within_rounding(gram.scatter(block(x, y, weights), centre), x, y, weights, centre, 1e-14)
    weights[1, 1500] = 1
    assert_equal(np.isfinite(gram.scatter(block(x, y, weights), centre).rounding).all(axis=1), [True, False])
