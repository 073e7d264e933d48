"""Linear regression that resists outliers in the target."""

import math
from collections.abc import Hashable
from typing import get_args

import numpy as np

from .._backend import Foreign
from .._backend.validation import Missing, check_option
from .._kernels.glm import Model
from .._kernels.glm.families import LossName
from .._regression.build import build_result
from .._regression.method import Keep, check_method
from .._sources import enter
from .fitting import fit, in_dtype, posed_with_columns, with_constants
from .result import RLMResult


def rlm(
    X: Foreign,
    y: Foreign,
    *,
    loss: LossName = "huber",
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    keep_covariance: Keep = "auto",
    device: str | None = None,
    progress: bool = False,
) -> RLMResult:
    """Fit one robust linear regression, or a batch of them, by M-estimation from the least-squares fit.

    Parameters
    ----------
    X : array, (..., n, p), or (n,) for one regressor
    y : array, (..., n) or (..., n, k)
        As in `ols`. Each of k targets is a fit of its own, with a scale of its own.
    loss : {"huber", "bisquare"}
        "huber" limits the pull of a residual beyond 1.345 scales. "bisquare" ignores one beyond 4.685 scales.
    weights : array, (n,), (..., n) or the shape of `y`, optional
        Inverse variances: a residual is multiplied by the root of its weight. A zero leaves the row out.
    dim, fit_intercept, missing, min_nobs, keep_covariance, device, progress
        As in `ols`.

    Returns
    -------
    RLMResult
        In the array type of `X`.

    Warns
    -----
    ConvergenceWarning
        Once, with the count, if any fit failed.
    RankWarning, UndefinedWarning
        As in `ols`.

    Examples
    --------
    >>> gl.rlm(np.arange(7.0), [0.1, 0.9, 2.1, 30.0, 3.9, 5.1, 5.9]).coef.round(2)
    array([0.99])
    """
    check_option(loss, "loss", get_args(LossName))
    method = check_method(fit_intercept, 0.0, missing, min_nobs, keep_covariance=keep_covariance)
    with (
        enter(device, {"X": X, "y": y, "weights": weights}, dim=dim, flat_is_column=True, progress=progress) as call,
        posed_with_columns(call, method) as problem,
    ):
        problem = with_constants(problem, np.zeros(()), np.ones(()))
        arrays, figures, solver, has_deficient = fit(problem, method, Model(loss), math.nan, stacklevel=2)
        arrays = in_dtype(problem, arrays | {"scale": figures.nuisance}, figures.iterations)
        given = problem.batch, solver, call.labels.saved(), has_deficient
        return build_result(problem, method, arrays, *given, kind=RLMResult, loss=loss)
