"""What a model may do: traced, with exact derivatives, or else called on arrays."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from scipy import special

import gpulinalg as gl
from gpulinalg._codegen import Fixed, astype, functions, members
from gpulinalg._curves.model import traced
from gpulinalg._kernels import curves
from gpulinalg._kernels.traced import run

from ..support import assert_close, assert_equal, run_python
from .models import T, by_scipy, decay, decays

UNARY = "sqrt exp expm1 exp2 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh sinc"
UNARY += " square reciprocal absolute negative sign floor ceil deg2rad"
BINARY = "power hypot arctan2 maximum minimum logaddexp divide heaviside"
MODELS = [
    *(lambda x, a, b, f=f: b * f(a * x) for f in map(np.__dict__.get, UNARY.split())),
    *(lambda x, a, b, f=f: f(a * x, b - x) for f in map(np.__dict__.get, BINARY.split())),
    *(lambda x, a, b, f=f: f(a * x - b) for f in (special.erf, special.erfc, special.expit, special.ndtr)),
    *(lambda x, a, b, k=k: (a * x + b) ** k for k in (0, 1, 3, -2, 0.5, -1.5, 0.3, 40)),
    lambda x, a, b: np.arccosh(1 + a * x) + 10 ** (b * x),
    lambda x, a, b: np.where((x > 0.3) & ~(x >= 0.6), a * x, np.sqrt(b - 2 * x + 3 * (x < 0.3) + 3 * (x > 0.6))),
    lambda x, a, b: ((x > 0.2) + (x > 0.5)) * a + np.clip(b * x, 0.3, 0.9) + np.select([x < 0.3, x < 0.6], [a, b], x),
    lambda x, a, b: np.polyval([a, 2, b], np.asarray(x)) + np.exp(np.asarray(x) * a).ravel() + np.ones_like(x),
    lambda x, a, b: x.__array_namespace__().atan(a * x) / b,
]


def in_place(x, a, b):
    total = np.zeros_like(x)
    alias, scale = total, a
    scale *= 2
    total += scale * x + a
    return alias * b


X, PARAMS = np.array([0.1, 0.25, 0.4, 0.55, 0.7, 0.83]), np.array([0.9, 1.3])


@pytest.mark.parametrize("model", [*MODELS, in_place], ids=range(len(MODELS) + 1))
def test_values_and_derivatives(model):
    with np.errstate(all="ignore"):
        value, *derivatives = curves.evaluate(traced(model, 1, False, 2, len(X)).model, PARAMS, [X])
        assert_close(value + 0 * X, model(X, *PARAMS) + 0 * X, 1e-14)
        for derivative, step in zip(derivatives, 1e-6 * np.eye(2), strict=True):
            assert_close(derivative + 0 * X, (model(X, *PARAMS + step) - model(X, *PARAMS - step)) / 2e-6, 1e-7, 1e-9)


def _outputs(program, constants, x, params, out):
    for i in members():
        inputs = {"parameter": [params[i, 0], params[i, 1]], "x": [x[i]], "constant": constants}
        for j, value in enumerate(program(functions, lambda number: astype(number, float), **inputs)):
            out[i, j] = value


@pytest.mark.parametrize(
    "on",
    ["cpu", pytest.param("stand-in", marks=pytest.mark.stand_in), pytest.param("cuda", marks=pytest.mark.cuda)],
    indirect=True,
)
def test_each_function_is_compiled_as_it_is_evaluated(on):
    model = traced(lambda x, a, b: sum(np.arctan(each(x, a, b)) for each in MODELS), 1, False, 2, len(X)).model
    x, out = on(X), on(np.empty((len(X), 3))).copy()
    run(_outputs, x, len(X), Fixed(model.program), model.constants, x, on(np.tile(PARAMS, (len(X), 1))), out)
    with np.errstate(all="ignore"):
        assert_close(out, np.transpose(curves.evaluate(model, PARAMS, [X])), 1e-13)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda m, x, a, b: a / (1 + (x / b) ** (a + b)), 0.0),
        (lambda m, x, a, b: b / (1 + m.exp(a * x)) + a, 788.0),
        (lambda m, x, a, b: b / (1 + m.exp(a * x)) + a, 1000.0),
        (lambda m, x, a, b: a * m.sqrt(b * x), 0.0),
    ],
)
def test_derivatives_where_zero_meets_infinity(model, x):
    with np.errstate(all="ignore"):
        found = curves.evaluate(traced(lambda *given: model(np, *given), 1, False, 2, 1).model, PARAMS, [np.array([x])])
    exact = [mpmath.diff(lambda a, b: model(mpmath, x, a, b), PARAMS.tolist(), order) for order in ((1, 0), (0, 1))]
    assert_close(np.ravel(found[1:]), np.array(exact, float), 1e-12, 1e-200)


def _by_type(x, a, b):
    return a * np.exp(-b * (x - x.min() if isinstance(x, np.ndarray) else x))


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: a * np.exp(-b * x / np.asarray(x).size),
        lambda x, a, b: a * (own := np.asarray(x)) / own.max() + b * x**2,
        lambda x, a, b: a * np.exp(-b * np.cumsum(np.asarray(x)) / 50),
        lambda x, a, b: a * ((x > 2) * (x < 4) + (x > 3)) + b,
        _by_type,
    ],
)
def test_a_model_that_takes_a_stand_in_for_something_else(on_each_route, model):
    x = np.array([T, T + 1])
    fit = gl.curve_fit(model, on_each_route(x), on_each_route(np.array([model(each, 2, 0.7) for each in x])), [1, 1])
    assert_close(fit.params, [[2, 0.7]] * 2, 1e-7)


def test_stacked_predictors_stay_an_array(rng):
    x = rng.normal(size=(2, 24))
    fit = gl.curve_fit(lambda x, a, b: a * (1000 * x)[0] + b * x[1], x, 2000 * x[0] + 3 * x[1], [1, 1])
    assert_close(fit.params, [2, 3], 1e-7)
    assert_close(fit.predict(x), 2000 * x[0] + 3 * x[1], 1e-7)
    with pytest.raises(ValueError, match="pass them as a tuple"):
        gl.curve_fit(lambda x, a: a * x[0] * x[1], x, x, [1])


def test_a_model_that_gives_float32(rng):
    y = decays(rng, 20)[1]
    fit, expected = (gl.curve_fit(each, T, y, [1, 1, 1]) for each in (lambda *a: decay(*a).astype("f4"), decay))
    assert_close((fit.params - expected.params) / expected.stderr, 0, 0, 1e-2)
    assert_close(fit.stderr, expected.stderr, 1e-3)


def test_a_closure_that_changes_gives_the_new_answer(on_each_route, rng):
    shift, power, template = 0.0, 1, rng.normal(size=24)

    def model(t, a, b):
        return a * (t - shift) ** power + b * template

    fits = []
    for shift, power in (0.0, 1), (0.5, 1), (0.5, 2):  # noqa: B007
        template *= 2
        y = model(T, 3.0, 2.0)
        fits.append((gl.curve_fit(model, on_each_route(T), on_each_route(y), [1, 1]), y))
    for fit, y in fits:
        assert_close(fit.params, [3, 2])
        assert_close(pickle.loads(pickle.dumps(fit)).predict(T), y, 0, 1e-10)
    with pytest.raises(ValueError, match="array of 24 points of its own"):
        fit.predict(T[:5])


def branching(t, a, k, c):
    return decay(t, a, k, c) if k > 0 else np.full(len(t), np.nan)


NOT_TRACED = {
    "branches on a value": branching,
    "takes a plain number": lambda t, a, k, c: decay(np.asarray(t, dtype=float), a, k, c),
    "math": lambda t, a, k, c: np.array([a * math.exp(-k * each) + c for each in t]),
    "takes an array's max": lambda t, a, k, c: a * (own := 2 * k * np.exp(-k * t)) / own.max() + c,
    "calls cumsum": lambda t, a, k, c: a * np.exp(-np.cumsum(k * (t > 0) * T[1])) + c,
}


@pytest.mark.parametrize("cause", NOT_TRACED)
def test_a_model_that_cannot_be_traced_gives_the_same(on, rng, cause, monkeypatch):
    monkeypatch.setattr("gpulinalg._curves.curve_fit._LEAST_SLOW_POINTS", 100)
    y, options = decays(rng, 6)[1], {"bounds": (0, [9, 9, 0.6])}
    with pytest.warns(gl.TracingWarning, match=cause.replace("math", "real arrays")):
        fit = gl.curve_fit(NOT_TRACED[cause], on(T), on(y), [1, 1, 0], **options)
    expected = gl.curve_fit(decay, T, y, [1, 1, 0], **options)
    assert_equal(fit.status, gl.Status.OK)
    assert_close(fit.params, expected.params, 1e-6)
    assert_close(fit.stderr, expected.stderr, 1e-6)
    assert_close(fit.predict(on(T)), expected.predict(T), 1e-6)


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1), (0, 1e-9), (0, 1e9)])
def test_finite_differences_find_the_models_own_scale(rng, origin, unit):
    def peak(t, height, centre, width):
        return float(height) * np.exp(-(((t - centre) / width) ** 2))

    t = np.arange(-20.0, 20)
    y = peak(t, 3, 0.4, 5) + 0.1 * rng.normal(size=40)
    params, covariance = by_scipy(lambda t, h, c, w: h * peak(t, 1, c, w), t, y, [1, 0, 3])
    fit = gl.curve_fit(peak, t * unit + origin, y, [1, origin, 3 * unit])
    assert fit.status == gl.Status.OK
    assert_close((fit.params - [0, origin, 0]) / [1, unit, unit], params, 0, 1e-5)
    assert_close(fit.stderr / [1, unit, unit], np.sqrt(covariance.diagonal()), 1e-5)


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (lambda t, a: a * t[:5], ValueError, r"shape \(5,\); return one value for each point"),
        (lambda t, a: a * t[:, None], ValueError, r"shape \(24, 1\)"),
        (lambda t, a: np.exp(1j * a * t), TypeError, "complex128; return real numbers"),
        (lambda t, a: None, TypeError, "object; return real numbers"),
        (lambda t, a: a * t if t > 1 else a, ValueError, "np.where"),
        (lambda t, a: a * missing_name, NameError, "missing_name"),  # noqa: F821
        (lambda t, a, b: a * t + b, ValueError, r"p0 has 1 parameters .* takes \(x, a, b\)"),
        (T, TypeError, "pass a function"),
    ],
)
def test_a_wrong_model_is_refused(model, error, words):
    with pytest.raises(error, match=words):
        gl.curve_fit(model, T, T, [1])


@pytest.mark.slow
def test_only_a_loop_or_a_large_call_compiles_and_the_code_is_kept(tmp_path):
    code = f"""
import os, sys, numpy as np
os.environ["GPULINALG_CACHE_DIR"] = os.environ["XDG_CACHE_HOME"] = {str(tmp_path)!r}
import gpulinalg as gl
t = np.arange(9.0)
for turn in range(80):
    assert abs(gl.curve_fit(lambda t, a: np.exp(a * t) + turn, t, np.exp(t / 4) + turn, [0]).params - 0.25) < 1e-9
    assert turn > 9 or "llvmlite" not in sys.modules
"""
    run_python(code)
    (kept,) = tmp_path.rglob("*.kernel")
    written = kept.stat().st_mtime_ns
    run_python(code)
    assert kept.stat().st_mtime_ns == written
