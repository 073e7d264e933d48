"""`labelled=True`, and the table of a bounded fit."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import gpulinalg as gl

from ..support import assert_close

_rng = np.random.default_rng(0)
DAYS = pd.date_range("2020", periods=12, tz="Europe/Berlin", name="day")
FRAME = pd.DataFrame(_rng.normal(size=(12, 4)), DAYS, list("abuv"))
X, Y = FRAME[["a", "b"]], FRAME[["u", "v"]]
COORDS = {"lat": [40, 50], "time": pd.date_range("2000", periods=12, freq="YS"), "lon": [0, 10, 20]}
FIELD = xr.DataArray(_rng.normal(size=(2, 12, 3)), COORDS, name="sst").assign_coords(area=("lat", [1.0, 0.8]))
YEAR = FIELD.time.dt.year


@pytest.mark.parametrize("hold", [lambda a: a, np.asarray, lambda a: pd.Series(a.values, name="year")])
@pytest.mark.parametrize("field", [FIELD, FIELD.chunk(time=5)], ids=["in memory", "lazy"])
def test_a_field_is_detrended(hold, field):
    fit = gl.ols(hold(YEAR), field, dim="time")
    trend = FIELD.assign_coords(time=YEAR.values).polyfit("time", 1).polyfit_coefficients
    expected = FIELD - trend.sel(degree=1, drop=True) * YEAR - trend.sel(degree=0, drop=True)
    xr.testing.assert_allclose(field - fit.predict(hold(YEAR), labelled=True), expected, atol=1e-9)
    xr.testing.assert_allclose(found := fit.residuals(hold(YEAR), field, labelled=True), expected, atol=1e-9)
    assert bool(found.chunks) == bool(field.chunks)


def test_a_batch_and_intervals_keep_their_dimensions():
    fit = gl.ols((FIELD**2).to_dataset(name="x"), FIELD, dim="time")
    later = (FIELD**2).isel(time=[3, 4]).transpose("lon", "lat", "time").to_dataset(name="x")
    alone = gl.ols((FIELD**2)[1, :, 2].values, FIELD[1, :, 2].values).predict_interval((FIELD**2)[1, 3:5, 2].values)
    found = fit.predict_interval(later, labelled=True).sel(lat=50, lon=20)
    assert_close(found.sel(bound="upper").values, alone[:, 1])
    assert (found.time.values == FIELD.time.values[3:5]).all()


@pytest.mark.parametrize(
    "fit",
    [
        gl.ols,
        gl.rlm,
        lambda x, y: gl.glm(x, y, "gaussian"),
        lambda x, y: gl.ridge_cv(x, y, [1.0]),
        lambda x, y: gl.rolling_ols(x, y, 6),
    ],
)
def test_frames_and_series(fit):
    many, one = fit(X, Y), fit(X, Y.u)
    pd.testing.assert_frame_equal(
        many.predict(X, labelled=True), pd.DataFrame(many.predict(X), DAYS, Y.columns), check_names=False
    )
    pd.testing.assert_series_equal(one.predict(X, labelled=True), pd.Series(one.predict(X), DAYS, name="u"))
    found = many.predict(pl.DataFrame(X.to_dict("list")), labelled=True)
    assert found.columns == ["u", "v"]
    assert_close(found.to_numpy(), many.predict(X))
    assert one.predict(pl.DataFrame(X.to_dict("list")), labelled=True).name == "u"


def test_residuals_take_the_labels_that_any_input_has():
    fit, keys = gl.grouped_ols(X.values, Y.values, np.arange(12) % 2), np.arange(12) % 2
    assert fit.residuals(X, Y.values, keys, labelled=True).index.equals(DAYS)
    pd.testing.assert_frame_equal(
        Y - fit.residuals(X.values, Y, keys, labelled=True), Y * 0 + fit.predict(X, keys), check_names=False
    )


def test_a_plain_batch_is_a_long_series(on, rng):
    fit = gl.ols(on(x := rng.normal(size=(3, 9, 2))), on(x[..., 0]))
    assert_close(fit.predict(on(x), labelled=True).unstack().to_numpy(), x[..., 0])


@pytest.mark.parametrize("finish", [lambda fit: fit, lambda fit: fit.rotate()])
def test_scores_go_there_and_back(finish):
    fit = finish(gl.pca(FIELD, dim="time"))
    scores = fit.transform(FIELD, labelled=True)
    assert scores.dims == ("time", "component")
    xr.testing.assert_allclose(fit.inverse_transform(scores, labelled=True).transpose(*FIELD.dims), FIELD)
    fit = finish(gl.pca(FRAME))
    pd.testing.assert_frame_equal(
        fit.inverse_transform(fit.transform(FRAME, labelled=True), labelled=True), FRAME, check_names=False
    )


def test_labels_that_would_be_put_on_other_values_are_refused():
    fit = gl.ols(design := (FIELD**2).to_dataset(name="x"), FIELD, dim="time")
    with pytest.raises(ValueError, match="one label along 'lat'"):
        fit.predict(design.sel(lat=[50]), labelled=True)
    with pytest.raises(ValueError, match="b's columns in another order"):
        gl.bounded_lstsq(X, Y, weights=Y[["v", "u"]] ** 2)
    with pytest.raises(ValueError, match="offset's labels are in another order"):
        gl.glm(X, Y**2, "poisson").predict(X, offset=Y[["v", "u"]])


def test_lazy_scores_give_a_lazy_field():
    fit = gl.pca(FIELD, 2, dim="time")
    assert fit.inverse_transform(fit.transform(FIELD.chunk(time=5), labelled=True), labelled=True).chunks


def test_curves():
    t = YEAR - 2000.0
    fit = gl.curve_fit(lambda t, a, b: a + b * t, t, FIELD, [0, 0], dim="time")
    expected = gl.ols(t, FIELD, dim="time").residuals(t, FIELD, labelled=True)
    xr.testing.assert_allclose(FIELD - fit.predict(t, labelled=True), expected, atol=1e-7)
    table, other = fit.to_frame("table", level=0.9), gl.ols(t, FIELD, dim="time").to_frame("table", level=0.9)
    assert_close(table.to_numpy(), other[["coef", "stderr", "lower", "upper"]].to_numpy(), 1e-6)
    assert gl.curve_fit(lambda t, a: a * t, t, FIELD, [0], bounds=({"a": 9}, {}), dim="time").params.min() == 9
    assert gl.curve_fit(lambda t, a: a * t, X.a, Y.u, [0]).predict(X.a, labelled=True).index.equals(DAYS)


@pytest.mark.parametrize("call", [gl.lstsq, gl.bounded_lstsq])
def test_the_table_of_a_solution(call):
    fit = call(X, Y)
    assert fit.to_frame().loc["v", "a"] == fit.solution[0, 1]
    assert fit.to_frame("statistics").loc["v"].tolist() == [fit.residual_ss[1], 2, 0]
    assert call(X, Y.u).to_frame(backend="polars").columns == ["target", "a", "b"]
    assert call(np.stack([X] * 3), np.stack([Y] * 3)).to_frame().shape == (6, 2)


def test_a_formula_gets_lines_that_work():
    with pytest.raises(TypeError, match="formulaic") as caught:
        gl.ols("u ~ a + b", FRAME)
    names = {"formulaic": formulaic, "gl": gl, "frame": FRAME}
    exec("\n".join(map(str.strip, str(caught.value).splitlines()[1:])), names)
    assert_close(names["fit"].to_frame().to_numpy(), gl.ols(X, Y.u).to_frame().to_numpy())
