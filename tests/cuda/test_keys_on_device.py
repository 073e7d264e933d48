"""Keys that lie on the GPU: the same fits and errors as the host's, with no copy of the rows' length to the host."""

import re

import numpy as np
import pytest

import gpulinalg as gl

from ..conftest import GPUS, converter
from ..stand_in import array, counting
from ..support import assert_close, assert_equal

N = 1200
FIELDS = "coef", "stderr", "status", "nobs", "df_resid"


@pytest.fixture(params=GPUS)
def on(request, monkeypatch):
    return converter(request.param, monkeypatch)


def data():
    rng = np.random.default_rng(0)
    firm, year, sector = rng.integers(0, 20, N), rng.integers(0, 4, N), rng.integers(0, 3, N)
    lonely = np.r_[30, 31, 31, firm[3:]]  # taking out the first row leaves the second alone in its year, and so on
    return {
        "X": rng.normal(size=(N, 2)),
        "y": rng.normal(size=N),
        "w": rng.uniform(1, 2, N) * (rng.random(N) < 0.9),
        "firm": firm * 10**17 - 10**18,
        "year": (2020 - year).astype("i2"),
        "huge": np.uint64(2**63) + sector.astype("u8"),
        "flag": sector == 1,
        "score": np.array([-np.inf, -0.0, 0.0, 0.1], "f4")[year],
        "gaps": np.where(rng.random(N) < 0.1, np.nan, firm / 4),
        "pair": np.c_[firm, year],
        "lonely": lonely,
        "chained": np.r_[9, 9, year[2:]],
        "apart": year + 4 * (firm >= 10),
        "clock": np.arange(N) // 3,
    }


def results(call, on, on_host=()):
    given = data()
    there = {name: values if name in on_host else on(values) for name, values in given.items()}
    return (eval(call, {"gl": gl, "np": np} | names) for names in (there, given))


STAYING = [
    "gl.grouped_ols(X, y, firm)",
    "gl.grouped_ols(X, y, huge, cov_type='cluster', clusters=gaps, missing='drop')",
    "gl.grouped_ols(X, y, score)",
    "gl.grouped_ols(X, y, gaps, missing='drop')",
    "gl.grouped_ols(X, y, [flag, year, score])",
    "gl.grouped_ols(X, y, {'a': gaps, 'b': flag}, missing='drop')",
    "gl.rolling_ols(X, y, 30, groups=year)",
    "gl.rolling_ols(X, X[::-1], 20, groups=gaps, missing='drop', weights=X**2)",
    "gl.rolling_ols(X, y, None, groups=flag, halflife=4, min_nobs=9)",
    "gl.ols(X, y, cov_type='cluster', clusters=pair)",
    "gl.ols(X, y, absorb=firm)",
    "gl.ols(X, y, absorb={'a': year, 'b': firm}, cov_type='cluster', clusters=firm)",
    "gl.ols(X, y, absorb=pair, cov_type='cluster', clusters=[year, firm])",
    "gl.ols(X, y, absorb=[lonely, chained])",
    "gl.ols(X, y, absorb=[firm, year, flag])",
]
TRAVELLING = [
    "gl.rolling_ols(X, y, 30, groups=year, times=clock)",
    "gl.rolling_ols(X, y, None, groups=flag, halflife=4, min_nobs=9, weights=w)",
    "gl.ols(X, y, absorb=[gaps, year], weights=w, missing='drop')",
    "gl.ols(X, y, absorb=[firm, apart])",
    "gl.ols(X, y, absorb=[firm, firm])",
    "gl.ols(X, y, absorb=[firm, year, flag], cov_type='cluster', clusters=pair)",
    "gl.ols(X, y, absorb=firm, cov_type='HAC', maxlags=2)",
]


def assert_same_fit(found, expected):
    for name in FIELDS:
        assert_close(getattr(found, name), getattr(expected, name), 1e-7, 1e-10)
    assert found.cluster_names == expected.cluster_names
    if expected.groups is not None:
        assert (found.groups.dtype, found.groups.tolist()) == (expected.groups.dtype, expected.groups.tolist())
    for name, effects in (expected.fixed_effects or {}).items():
        assert_close(found.fixed_effects[name], effects, 1e-7, 1e-9)
        np.testing.assert_array_equal(found.effect_labels[name], expected.effect_labels[name], strict=True)


@pytest.mark.stand_in
@pytest.mark.parametrize("call", STAYING)
def test_only_data_by_level_reaches_the_host(call, monkeypatch):
    lengths, get = [], array.ndarray.get
    monkeypatch.setattr(array.ndarray, "get", lambda own: lengths.extend(own.shape) or get(own))
    found, expected = results(call, converter("stand-in", monkeypatch))
    assert max(lengths) < N
    assert_same_fit(found, expected)


# call: its key columns, and whether it links two absorbed keys. docs/contributing/cuda.md has the same limits.
COUNTED = {
    "gl.grouped_ols(X, y, [firm, year])": (2, False),
    "gl.grouped_ols(X, y, year, cov_type='cluster', clusters=firm)": (2, False),
    "gl.rolling_ols(X, y, 30, groups=year)": (1, False),
    "gl.ols(X, y, cov_type='cluster', clusters=[firm, year])": (2, False),
    "gl.ols(X, y, absorb=firm)": (1, False),
    "gl.ols(X, y, absorb=[firm, year], cov_type='cluster', clusters=year)": (3, True),
}


@pytest.mark.stand_in
@pytest.mark.parametrize("call", COUNTED)
def test_what_numbering_adds_to_a_budget(call, monkeypatch):
    on, (columns, has_links), found = converter("stand-in", monkeypatch), COUNTED[call], []
    for moved in ["X", "y"], ["X", "y", "firm", "year"]:
        names = {name: on(values) if name in moved else values for name, values in data().items()}
        with counting() as counts:
            eval(call, {"gl": gl} | names)
        found.append(counts)
    assert found[1].launches - found[0].launches <= 15 * columns + 30 * has_links
    assert found[1].waits - found[0].waits <= 2 * columns + 6 * has_links


@pytest.mark.parametrize("call", [*STAYING[1::4], *TRAVELLING])
def test_fits_are_those_of_the_host(on, call):
    assert_same_fit(*results(call, on))


@pytest.mark.parametrize(
    "call",
    [
        "gl.grouped_ols(X, y, [flag, year])",
        "gl.ols(X, y, absorb=[firm, year], cov_type='cluster', clusters=[year, lonely])",
        "gl.ols(X, y, absorb=year, cov_type='cluster', clusters=flag)",
    ],
)
def test_some_keys_may_be_on_the_host(on, call):
    assert_same_fit(*results(call, on, on_host=["year"]))


@pytest.mark.parametrize(
    "call",
    [
        "gl.grouped_ols(X, y, gaps, missing='drop').predict(X[:99], groups=gaps[:99])",
        "gl.ols(X, y, absorb=pair).predict(X[:99], absorb=pair[:99])",
    ],
)
def test_predictions(on, call):
    assert_close(*results(call, on), 1e-9, 1e-11)


@pytest.mark.parametrize(
    "call",
    [
        "gl.grouped_ols(X, y, gaps)",
        "gl.grouped_ols(X, y, [year, gaps * np.nan], missing='drop')",
        "gl.grouped_ols(X, y, firm[1:])",
        "gl.grouped_ols(X, y, pair)",
        "gl.grouped_ols(X, y, year).predict(X, groups=year + 1)",
        "gl.ols(X, y, cov_type='cluster', clusters=[firm, year * 0])",
        "gl.ols(X, y, cov_type='cluster', clusters=gaps * 0, missing='drop')",
        "gl.ols(X, y, absorb={'a': year, 'b': gaps})",
        "gl.rolling_ols(X, y, 9, groups=flag, times=clock[::-1])",
    ],
)
def test_errors_are_those_of_the_host(on, call):
    names = {"gl": gl, "np": np}
    with pytest.raises(ValueError, match=r"groups|clusters|absorb|times") as expected:
        eval(call, names | data())
    with pytest.raises(ValueError, match=re.escape(str(expected.value))):
        eval(call, names | {name: on(values) for name, values in data().items()})


@pytest.mark.filterwarnings("ignore::gpulinalg.UndefinedWarning")
def test_one_row_is_one_group(on):
    fit = gl.grouped_ols(on(np.ones((1, 1))), on(np.ones(1)), on(np.array([7])), fit_intercept=False)
    assert_equal(fit.groups, [7])
