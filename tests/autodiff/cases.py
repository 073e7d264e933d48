"""Functions of arrays that give a list of arrays, with the arrays to try them on. They run on NumPy too."""

import numpy as np

import gpulinalg as gl

from ..support import walsh

_rng = np.random.default_rng(0)


def normal(*shape):
    return _rng.normal(size=shape)


def positive(*shape):
    return _rng.uniform(0.5, 2, shape)


def like(array, values):
    """In the library of another array."""
    return array.new_tensor(values) if hasattr(array, "new_tensor") else values


def solved(a, b):
    return (fit := gl.lstsq(a, b)).solution, fit.residual_ss


def fitted(**options):
    def function(x, y, weights=None, alpha=None):
        fit = gl.ols(x, y, **{"weights": weights} | ({} if alpha is None else {"alpha": alpha}) | options)
        return fit.coef, fit.intercept, fit.residual_ss

    return function


def applied(x, y, later, targets):
    fit = gl.ols(x, y, alpha=0.3)
    return fit.predict(later), fit.residuals(later, targets)


def bounded(a, b, lower=0, upper=np.inf, total=None, weights=None):
    return (fit := gl.bounded_lstsq(a, b, lower, upper, total=total, weights=weights)).solution, fit.residual_ss


def analysed(count, **options):
    def function(x, later=None):
        fit = gl.pca(x, count, **options)
        found = [fit.components, fit.explained_variance, fit.explained_variance_ratio, fit.singular_values, fit.mean]
        if later is not None:
            scores = fit.transform(later, whiten=True)
            found += [scores, fit.inverse_transform(scores, whiten=True), fit.inverse_transform(fit.transform(later))]
        return found + [fit.scale] * (fit.scale is not None)

    return function


def projector(count):
    return lambda x: [(fit := gl.pca(x, count)).components.mT @ fit.components, fit.explained_variance.sum()]


def decomposed(*counts):
    return lambda a: [(fit := gl.cur(a, *counts)).C, fit.U, fit.R, fit.reconstruct(), fit.reconstruct([2, 0])]


def with_gaps(shape, *places):
    gaps = np.zeros(shape)
    gaps[places] = np.nan
    return lambda array: array + like(array, gaps)


_ONE_HOT = np.eye(3)[np.arange(9) % 3]
_X_GAPS, _Y_GAPS = with_gaps((9, 2), 1, 0), with_gaps((9, 2), [0, 4], [0, 1])
_WIDE_GAPS = with_gaps((5, 2), [0, 4], [0, 1])
_SOME_ZERO = np.array([1, 0, 1, 1, 0, 1, 1.0])

CASES = {
    "tall": (solved, normal(7, 3), normal(7)),
    "one column": (solved, normal(7), normal(7)),
    "square": (solved, normal(3, 3), normal(3, 2)),
    "wide": (solved, normal(2, 3, 6), normal(2, 3, 2)),
    "broadcast": (solved, normal(2, 1, 6, 2), normal(1, 3, 6)),
    "tall of low rank": (lambda u, v, b: solved(u @ v, b), normal(7, 2), normal(2, 4), normal(7, 2)),
    "wide of low rank": (lambda u, v, b: solved(u @ v, b), normal(4, 2), normal(2, 7), normal(4, 2)),
    "one-hot": (lambda s, y: fitted()(like(s, _ONE_HOT) * s, y), positive(3), normal(9)),
    "ols": (fitted(), normal(2, 7, 2) + 5, normal(2, 7)),
    "no intercept": (fitted(fit_intercept=False, cov_type="HC1"), normal(7, 2), normal(7, 2), positive(7)),
    "weights by target": (fitted(), normal(7, 2), normal(7, 2), positive(7, 2)),
    "weights by member": (fitted(), normal(1, 7, 2), normal(1, 7), positive(3, 7)),
    "ridge": (fitted(), normal(7, 3), normal(7, 2), positive(7), positive()),
    "a number as penalty": (fitted(alpha=2), normal(2, 7, 3), normal(2, 7)),
    "penalties by target": (fitted(), normal(7, 3), normal(7, 4), positive(7), positive(4)),
    "penalties by member": (fitted(), normal(1, 7, 3), normal(2, 7), positive(7), positive(2)),
    "wide ols": (fitted(), normal(4, 7), normal(4, 2), positive(4)),
    "wide ridge": (fitted(), normal(2, 4, 7), normal(2, 4, 2), positive(2, 4, 2), positive(2)),
    "wide ridge with no intercept": (fitted(fit_intercept=False, alpha=0.01), normal(4, 7), normal(4)),
    "gaps": (
        lambda x, y, w: fitted(missing="drop")(_X_GAPS(x), _Y_GAPS(y), w),
        normal(9, 2),
        normal(9, 2),
        positive(9),
    ),
    "wide with gaps": (lambda x, y: fitted(missing="drop", alpha=1)(x, _WIDE_GAPS(y)), normal(5, 7), normal(5, 2)),
    "predictions": (applied, normal(2, 6, 3), normal(2, 6, 2), normal(4, 3), normal(1, 4, 2)),
    "not negative": (bounded, normal(2, 8, 4), normal(2, 8, 3)),
    "bounds": (bounded, normal(8, 4), normal(8, 3), -positive(4) / 9, positive() / 5),
    "a total": (bounded, normal(8, 4), normal(8, 3), -positive(4) / 99, positive(4) / 2, positive(3) / 2),
    "bounds with weights": (lambda a, b, w: bounded(a, b, total=1, weights=w), normal(8, 4), normal(8, 2), positive(8)),
    "bounds with weights by target": (
        lambda a, b, w: bounded(a, b, weights=w),
        normal(8, 4),
        normal(8, 2),
        positive(8, 2),
    ),
    "bounds with a spare variable": (lambda a, b: bounded(a, b, -np.inf), normal(2, 4), normal(2)),
    "a missing cluster": (
        fitted(cov_type="cluster", clusters=[np.nan, 0, 0, 1, 1, 2, 2, 3], missing="drop"),
        normal(8, 2),
        normal(8),
        positive(8),
    ),
    "pca": (analysed(2), normal(2, 8, 4), normal(3, 4)),
    "all components": (analysed(None), normal(8, 3)),
    "wide pca": (analysed(2), normal(4, 7), normal(3, 7)),
    "standardised": (
        analysed(2, standardize=True, ddof=0, column_weights=[1, 2, 0.5, 1]),
        normal(8, 4) + 3,
        normal(2, 4),
    ),
    "not centred": (
        analysed(2, center=False, standardize=True, weights=2 * _SOME_ZERO),
        normal(7, 3) + 1,
        normal(2, 3),
    ),
    "pca with gaps": (lambda x: analysed(1, missing="drop")(_X_GAPS(x)), normal(9, 2)),
    "dead columns": (analysed(2), np.c_[normal(8, 3), np.ones((8, 2))]),
    "low rank": (analysed(2), normal(8, 2) @ normal(2, 5)),
    "a tie among the rest": (analysed(1), walsh(8, 3) * [3, 1, 1]),
    "a tie among those kept": (projector(2), walsh(8, 3) * [2, 2, 1] @ np.linalg.qr(normal(3, 3)).Q),
    "cur": (decomposed(2, 3), normal(6, 5)),
    "cur of more columns than rows": (decomposed(4, 2), normal(3, 6)),
}


def loss_of(function):
    """Some curved function of all that it gives."""

    def loss(*arrays):
        total = 0.0
        for each in function(*arrays):
            flat = each.reshape(-1) * like(each, np.cos(np.arange(1.0, 1 + np.prod(each.shape))) / 3)
            total = total + (flat + flat * flat).sum()
        return total

    return loss


def by_differences(loss, arrays, step=1e-6):
    gradients = [np.zeros(np.shape(each)) for each in arrays]
    for i, gradient in enumerate(gradients):
        for index in np.ndindex(gradient.shape):
            for sign in 1, -1:
                (moved := np.array(arrays[i]))[index] += sign * step
                gradient[index] += sign * loss(*arrays[:i], moved, *arrays[i + 1 :]) / (2 * step)
    return gradients
