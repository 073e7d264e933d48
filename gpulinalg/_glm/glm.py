"""Generalised linear models."""

import math
from collections.abc import Hashable
from typing import Literal, get_args

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.validation import Missing, check_flag, check_option, check_positive
from .._kernels.glm import Model
from .._kernels.glm.families import FAMILIES, FamilyName
from .._kernels.glm.links import LinkName
from .._regression.build import build_result
from .._regression.covariance import CovType
from .._regression.method import Keep, Method, check_method
from .._regression.penalties import check_by_fit, checked_alphas, with_unpenalised
from .._regression.row_keys import with_clusters
from .._sources import Problem, enter
from .fitting import fit, in_dtype, posed_with_columns, with_constants
from .result import GLMResult

_FIRST_OVERDISPERSION = 1.0  # above most, so that the estimate comes down to the likelihood's last peak
_FIGURES = "deviance", "pearson_chi2", "llf", "aic", "dispersion"


def _model(family: FamilyName, link: LinkName | None, overdispersion: Foreign, firth: bool) -> Model:
    check_option(family, "family", get_args(FamilyName))
    links = FAMILIES[family].links
    if link is not None and not (isinstance(link, str) and link in links):
        raise ValueError(
            f"link is {link!r}, which the {family!r} family cannot take; use one of {', '.join(map(repr, links))}."
        )
    model = Model(
        family, link or links[0], check_flag(firth, "firth"), family == "negative_binomial" and overdispersion is None
    )
    if overdispersion is not None and family != "negative_binomial":
        raise ValueError(
            f"overdispersion is for the 'negative_binomial' family; for {family!r}, pass dispersion='pearson'."
        )
    if model.firth and model[:2] != ("binomial", "logit"):
        raise ValueError("firth=True is for the 'binomial' family with the logit link; for others, pass a small alpha.")
    return model


def _dispersion(model: Model, given: float | Literal["pearson"] | None) -> float:
    """NaN to estimate it."""
    if isinstance(given, str):
        if given != "pearson":
            raise ValueError(f"dispersion is {given!r}; pass a positive number, or 'pearson'.")
        return math.nan
    return (
        check_positive(given, "dispersion") if given is not None else math.nan if model.family.has_dispersion else 1.0
    )


def _fit(
    problem: Problem, method: Method, model: Model, dispersion: float, penalty: HostArray, nuisance: HostArray
) -> GLMResult:
    arrays, figures, solver, has_deficient = fit(
        with_constants(problem, penalty, nuisance), method, model, dispersion, stacklevel=3
    )
    arrays |= {name: getattr(figures, name) for name in _FIGURES}
    if model.family_name == "negative_binomial":
        arrays["overdispersion"] = figures.nuisance
    given = (
        in_dtype(problem, arrays, figures.iterations),
        problem.batch,
        solver,
        problem.call.labels.saved(),
        has_deficient,
    )
    return build_result(
        problem, method, *given, kind=GLMResult, family=model.family_name, link=model.link_name, firth=model.firth
    )


def glm(
    X: Foreign,
    y: Foreign,
    family: FamilyName,
    *,
    link: LinkName | None = None,
    offset: Foreign = None,
    dispersion: float | Literal["pearson"] | None = None,
    overdispersion: Foreign = None,
    firth: bool = False,
    dim: Hashable = None,
    weights: Foreign = None,
    fit_intercept: bool = True,
    alpha: Foreign = 0.0,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    cov_type: CovType = "nonrobust",
    maxlags: int | None = None,
    clusters: Foreign = None,
    keep_covariance: Keep = "auto",
    device: str | None = None,
    progress: bool = False,
) -> GLMResult:
    """Fit one generalised linear model, or a batch of them, by maximum likelihood.

    Parameters
    ----------
    X : array, (..., n, p), or (n,) for one regressor
    y : array, (..., n) or (..., n, k)
        As in `ols`. Each of k targets is a fit of its own.
    family : {"binomial", "poisson", "negative_binomial", "gamma", "gaussian"}
        "binomial" takes `y` from 0 to 1, the next two counts, and "gamma" positive amounts.
    link : {"logit", "probit", "cloglog", "log", "identity", "inverse"}, optional
        The default is "logit" for "binomial", "log" for counts, "inverse" for "gamma" and "identity" for "gaussian".
    offset : array, (n,), (..., n) or the shape of `y`, optional
        Added to the linear predictor, such as the logarithm of an exposure.
    dispersion : float or "pearson", optional
        The factor of the variance. "pearson" estimates it, which is the default for "gamma" and "gaussian" and gives a
        quasi-likelihood for the others. Their default is 1.
    overdispersion : float or array, (k,) or (..., k), optional
        For "negative_binomial", the ``a`` of the variance ``mean + a * mean**2``. By default each fit estimates it.
    firth : bool
        For the logit link, add Firth's penalty, which reduces the bias and has finite estimates on separated data.
    weights : array, (n,), (..., n) or the shape of `y`, optional
        Inverse variances; for "binomial", the number of trials. A zero leaves the row out.
    alpha : float or array, (k,) or (..., k)
        The ridge penalty: this times the squared norm of the coefficients is added to the deviance.
    dim, fit_intercept, missing, min_nobs, cov_type, maxlags, clusters, keep_covariance, device, progress
        As in `ols`.

    Returns
    -------
    GLMResult
        In the array type of `X`.

    Warns
    -----
    SeparationWarning
        Once, with the count, if any fit has no finite estimate.
    ConvergenceWarning
        If any fit failed.
    RankWarning, UndefinedWarning
        As in `ols`.

    Examples
    --------
    >>> dose, died, treated = [0.0, 1.0, 2.0], np.array([2, 5, 8]), 10
    >>> fit = gl.glm(dose, died / treated, "binomial", weights=[treated] * 3)
    >>> np.exp(fit.coef).round(6), fit.predict([1.0]).round(6)
    (array([4.]), array([0.5]))
    """
    model, alphas = _model(family, link, overdispersion, firth), checked_alphas(alpha, "alpha")
    factor = _dispersion(model, dispersion)
    options: Foreign = missing, min_nobs, cov_type, maxlags, None, "auto", clusters, keep_covariance
    nuisance = checked_alphas(_FIRST_OVERDISPERSION if overdispersion is None else overdispersion, "overdispersion")
    plain, penalised = (check_method(fit_intercept, each, *options) for each in (0.0, 1.0))
    if model.firth and (alphas.any() or plain.is_robust):
        raise ValueError("firth=True has a penalty and errors of its own; leave out alpha and cov_type.")
    values = {"X": X, "y": y, "weights": weights, "offset": offset}
    with (
        enter(
            device, values, key_lists={"clusters": clusters}, dim=dim, flat_is_column=True, progress=progress
        ) as call,
        posed_with_columns(call, plain) as problem,
    ):
        problem = with_clusters(problem)
        check_by_fit(problem, alphas, alpha, "alpha")
        check_by_fit(problem, nuisance, overdispersion, "overdispersion")
        if not alphas.any():
            return _fit(problem, plain, model, factor, alphas, nuisance)
        found = _fit(problem, penalised, model, factor, np.where(alphas > 0, alphas, alphas.max()), nuisance)
        if alphas.all():
            return found
        return with_unpenalised(found, _fit(problem, plain, model, factor, 0 * alphas, nuisance), alphas == 0)
