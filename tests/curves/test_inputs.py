"""Curves as people hold them, bad arguments, and what a result gives."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize
import torch
import xarray as xr

import gpulinalg as gl

from ..support import assert_close, assert_equal, host
from .models import GRID, SPOT_START, T, decay, decays, spot

Y = decays(np.random.default_rng(0), 12)[1]
CUBE = xr.DataArray(Y.T.reshape(24, 3, 4), {"time": T, "row": [5, 6, 7], "column": list("abcd")})


@pytest.fixture(scope="module")
def plain():
    return gl.curve_fit(decay, T, Y, [1, 1, 1])


HOLDERS = {
    "lists": lambda: (T.tolist(), Y.tolist()),
    "a tuple of numbers": lambda: (tuple(T), Y),
    "x for each": lambda: (np.tile(T, (12, 1)), np.asfortranarray(Y)),
    "an image": lambda: (np.tile(T, (3, 1, 1)), Y.reshape(3, 4, 24)),
    "big-endian": lambda: (T.astype(">f8"), Y.astype(">f8")),
    "torch": lambda: (torch.asarray(T), torch.asarray(Y)),
    "pandas": lambda: (pd.Series(T), pd.DataFrame(Y)),
    "polars": lambda: (pl.Series(T), pl.DataFrame(Y)),
    "dask": lambda: (T, da.from_array(Y.reshape(6, 2, 24), (4, 1, 10))),
    "dask for both": lambda: (da.from_array(np.tile(T, (12, 1)), (7, -1)), da.from_array(Y, (5, -1))),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "on", ["portable", "cpu", pytest.param("host-to-stand-in", marks=pytest.mark.stand_in)], indirect=True
)
def test_containers_and_layouts(on, plain, holder, monkeypatch):
    monkeypatch.setattr("gpulinalg._backend.placement._CPU_LOAD_ENTRIES", 170)
    monkeypatch.setattr("gpulinalg._backend.placement._GPU_LOAD_ENTRIES", 170)
    x, y = HOLDERS[holder]()
    fit = gl.curve_fit(decay, x, y, np.ones((*np.shape(y)[:-1], 3)))
    assert isinstance(fit.params, torch.Tensor if holder == "torch" else np.ndarray)
    assert fit.status.shape == np.shape(y)[:-1]
    assert_close(np.asarray(fit.params).reshape(12, 3), plain.params, 1e-7)


@pytest.mark.parametrize(("dtype", "result"), [("f4", "f4"), ("f2", "f4"), ("u2", "f8")])
def test_dtypes(on, dtype, result):
    t, y = T.astype(dtype if result == "f4" else "f8"), (100 * Y).astype(dtype)
    fit, expected = (
        gl.curve_fit(decay, on(t), on(y), [99, 1, 1]),
        gl.curve_fit(decay, t * np.ones(1), y * np.ones(1), [99, 1, 1]),
    )
    for answer in lambda f: f.params, lambda f: f.conf_int(), lambda f: f.cov_params(), lambda f: f.predict(t):
        assert host(answer(fit)).dtype == result
        assert_close(answer(fit), answer(expected), 1e-5)


def test_gaps(on, rng):
    t, y = np.where(np.arange(24) == 4, np.nan, T), np.where(rng.random(Y.shape) < 0.2, np.nan, Y)
    y[3, 6:] = np.nan
    fit = gl.curve_fit(decay, on(t), on(y), [1, 1, 1], missing="drop", min_nobs=8)
    assert_equal(fit.nobs, (used := ~np.isnan(t + y)).sum(axis=1))
    assert_equal(fit.status, gl.Status.NO_DATA * (np.arange(12) == 3))
    assert_close(host(fit.stderr)[7], gl.curve_fit(decay, t[used[7]], y[7, used[7]], [1, 1, 1]).stderr, 1e-6)
    masked = np.ma.array(np.nan_to_num(y), mask=np.isnan(y))
    assert_close(gl.curve_fit(decay, t, masked, [1, 1, 1], missing="drop", min_nobs=8).params, host(fit.params), 1e-6)
    assert_close(gl.curve_fit(decay, on(t), on(y), [1, 1, 1], weights=on(used), min_nobs=8).params, host(fit.params))


def test_several_predictors_as_scipy_takes_them(rng):
    y = spot(GRID, 100, 3.3, 2.8, 1.1, 10) + rng.normal(size=(3, 49))
    expected, grids = gl.curve_fit(spot, GRID, y, SPOT_START), tuple(each.reshape(7, 7) for each in GRID)
    for model in lambda xy, *p: spot(xy, *p).ravel(), lambda xy, *p: spot(xy, *map(float, p)).ravel():
        for x in np.array(GRID), list(GRID), grids, np.array(grids):
            fit = gl.curve_fit(model, x, y, SPOT_START)
            assert_close(fit.params, expected.params, 1e-6)
            assert_close(fit.predict(x), expected.predict(GRID), 1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_data_arrays_line_up_by_name(plain, lazy):
    cube = CUBE.chunk(row=2) if lazy else CUBE
    start = {"rate": 1, "amplitude": cube.max("time").T, "background": cube.isel(time=-1, row=0, drop=True)}
    fit = gl.curve_fit(decay, cube.time, cube, start, weights=xr.ones_like(cube.column, float), dim="time")
    assert_close(fit.params, plain.params.reshape(3, 4, 3), 1e-7)
    found = pickle.loads(pickle.dumps(fit)).to_xarray()
    assert_close(found.stderr.sel(row=6, column="c", term="rate"), plain.stderr[6, 1], 1e-6)
    assert_close(fit.to_frame().loc[(6, "c"), "rate"], plain.params[6, 1], 1e-7)
    assert_close(fit.predict(cube.time[:5] + xr.zeros_like(cube.row)), plain.predict(T[:5]).reshape(3, 4, 5), 1e-7)
    again = gl.curve_fit(decay, cube.time, cube, found.params.isel(term=[2, 0, 1]).T, dim="time")
    assert_equal(again.iterations, 0)


def test_a_frames_rows_are_fits(plain):
    frame = pd.DataFrame(Y, pd.Index(list("abcdefghijkl"), name="well"), T)
    fit = gl.curve_fit(decay, frame.columns, frame, 1, bounds=scipy.optimize.Bounds(-9, 9))
    assert_close(fit.to_frame("stderr").loc["c"], plain.stderr[2], 1e-6)
    assert fit.to_frame("statistics", backend="polars")["nobs"].to_list() == [24] * 12
    assert_equal(gl.curve_fit(decay, T, frame, fit.to_frame().iloc[:, ::-1]).iterations, 0)
    assert "12 fits, squared loss\nOK 12" in fit.summary()


def test_one_curve_from_many_starts_and_no_curves(on):
    fit = gl.curve_fit(decay, on(T), on(Y[0]), (1, np.array([0.5, 1, 4]), 0))
    assert_close(fit.params, np.tile(host(fit.params)[0], (3, 1)), 1e-7)
    assert gl.curve_fit(decay, on(T), on(Y[:0]), [1, 1, 1]).cov_params().shape == (0, 3, 3)
    with pytest.warns(gl.UndefinedWarning, match="No fit has"):
        assert_equal(gl.curve_fit(decay, on(T[:0]), on(Y[:, :0]), [1, 1, 1]).status, gl.Status.NO_DATA)


def changed(array, place, value):
    array = np.array(array)
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"y": changed(Y, (2, 3), np.nan)}, r"y\[2, 3\] is nan; pass missing='drop'"),
        ({"x": changed(T, 3, np.inf), "missing": "drop"}, r"x\[3\] is inf"),
        ({"weights": changed(T, 5, -1)}, r"weights\[5\] is -1"),
        ({"y": changed(Y, (1, 2), -2), "loss": "poisson"}, r"y\[1, 2\] is -2.0; loss='poisson'"),
        ({"y": Y.T}, r"pass y.T"),
        ({"x": T[:5]}, r"x has shape \(5,\)"),
        ({"x": np.c_[T, T], "y": Y[0]}, r"pass x.T"),
        ({"x": CUBE.time, "y": CUBE}, "with dim="),
        ({"x": 2**60 + 100 * np.arange(24)}, r"x holds numbers above 2\*\*53"),
        ({"y": 1.0}, "y is one number"),
        ({"p0": np.ones((5, 3))}, r"\(12,\) in y and \(5,\) in p0"),
        ({"p0": [1, 1, 1, 1]}, "p0 has 4 parameters"),
        ({"p0": {"amplitude": 1, "rat": 1, "background": 0}}, "p0 lacks 'rate'"),
        ({"bounds": ([0, 2, 0], 1)}, "bounds of 'rate' are 2.0 and 1.0"),
        ({"bounds": (changed(np.zeros((12, 3)), (4, 0), np.nan), 1)}, r"'amplitude' in fit \[4\] are nan"),
        ({"bounds": [(0, 1)] * 3}, "must be a pair"),
        ({"bounds": ([0, 0], 1)}, "an entry for each of"),
        ({"bounds": ({"rat": 0}, 1)}, "has 'rat'"),
        ({"loss": "l1"}, "loss is 'l1'"),
        ({"loss_scale": 0}, "loss_scale is 0"),
        ({"dispersion": -1}, "dispersion is -1"),
        ({"dim": "time"}, "y is no DataArray"),
        ({"y": CUBE, "dim": "time", "x": CUBE.time[::-1]}, "in its order"),
        ({"y": CUBE, "dim": "time", "p0": (CUBE[0, ::-1], 1, 1)}, "in its order"),
        ({"y": CUBE, "dim": "time", "p0": (CUBE, 1, 1)}, "one number for each fit"),
        ({"y": pd.Series(Y[0]), "x": pd.Series(T)[::-1]}, "in its order"),
        ({"y": pd.DataFrame(Y), "p0": pd.DataFrame(np.ones((12, 3)))[::-1]}, "in its order"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_arguments_are_named(given, words):
    with pytest.raises(ValueError, match=words):
        gl.curve_fit(decay, **{"x": T, "y": Y, "p0": [1, 1, 1]} | given)
