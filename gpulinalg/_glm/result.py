"""What `glm` and `rlm` give back."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from .._backend import Array, Foreign
from .._backend.validation import check_flag
from .._kernels.glm.families import FAMILIES, Fitting, robust
from .._kernels.glm.links import LINKS
from .._regression.fields import RegressionFields
from .._regression.inference import rows
from .._regression.prediction import beside_rows, predicted, residuals
from .._regression.result import RegressionResult
from .._sources import Call, enter_to_apply

_RESIDUAL_ROUNDINGS = 2  # of an intercept, which a prediction may cancel. A row that near a fit is no outlier.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _Iterated(RegressionResult):
    iterations: Foreign = field(repr=False)

    _is_least_squares: ClassVar[bool] = False

    def _entered(self, **values: Foreign) -> Foreign:
        return enter_to_apply(values, fitted=(self.feature_names, self._labels))


def _with_offset(call: Call, fit: RegressionFields, linear: Foreign, lazily: bool = True) -> Foreign:
    return linear + beside_rows(fit, call, "offset", linear, lazily) if "offset" in call.inputs else linear


def _mean_of(link: str, call: Call, fit: RegressionFields, linear: Foreign) -> Foreign:
    return LINKS[link].means(_with_offset(call, fit, linear))[0].value


def _bounds_of_mean(link: str, call: Call, fit: RegressionFields, *linear: Array) -> tuple[Array, Array]:
    xp, (low, high) = call.where.xp, (_with_offset(call, fit, each, lazily=False) for each in linear)
    lower, upper = (LINKS[link].means(each)[0].value for each in (low, high))
    if link != "inverse":
        return lower, upper
    has_pole, is_positive = (low <= 0) & (high >= 0), low + high > 0
    return xp.where(has_pole & ~is_positive, -xp.inf, upper), xp.where(has_pole & is_positive, xp.inf, lower)


def _information(fit: "GLMResult", call: Call, linear: Array) -> Array:
    mean, complement = LINKS[fit.link].means(_with_offset(call, fit, linear, lazily=False))
    alpha = 0.0 if fit.overdispersion is None else call.where.put(fit.overdispersion, linear.dtype)
    if fit.overdispersion is not None:
        alpha = call.where.xp.reshape(alpha, (*fit.status.shape[: fit.status.ndim - fit.multi_target], 1, -1))
    information: Array = FAMILIES[fit.family].row(Fitting(mean.value, 1.0, alpha, mean, complement))[3]
    return information


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GLMResult(_Iterated):
    """The result of `glm`. It has all that a `RegressionResult` has.

    `tvalues` are z statistics: `pvalues`, `conf_int` and `t_test` take the normal distribution. `residual_ss` and
    `rsquared` are those of ``y`` less its fitted mean.

    Attributes
    ----------
    deviance, pearson_chi2 : array, fits
        Without any penalty.
    llf, aic : array, fits
        The log-likelihood, and Akaike's criterion. That counts an estimated overdispersion, and is NaN with `alpha`.
    dispersion : array, fits
        The factor of the variance, as given or as estimated from `pearson_chi2`.
    overdispersion : array, fits, or None
        For the negative binomial family, the ``a`` of the variance ``mean + a * mean**2``.
    iterations : array, fits
        The steps that were tried.
    family, link : str
    firth : bool

    Examples
    --------
    >>> fit = gl.glm([0.0, 0.0, 1.0, 1.0], [1, 3, 5, 7], "poisson")
    >>> np.exp(fit.coef).round(9), float(fit.deviance.round(3))
    (array([3.]), 1.381)
    """

    family: str
    link: str
    firth: bool = field(repr=False)
    deviance: Foreign
    pearson_chi2: Foreign = field(repr=False)
    llf: Foreign = field(default=None, repr=False)  # whose defaults hide the properties of a least-squares fit
    aic: Foreign = field(default=None, repr=False)
    dispersion: Foreign = field(repr=False)
    overdispersion: Foreign | None = field(default=None, repr=False)

    @property
    def _statistics(self) -> tuple[str, ...]:
        own = (
            "deviance",
            "pearson_chi2",
            "llf",
            "aic",
            "dispersion",
            *["overdispersion"] * (self.overdispersion is not None),
        )
        return *own, "iterations", *super()._statistics

    @property
    def _description(self) -> tuple[str, dict[str, Foreign]]:
        figures = {
            "deviance": self.deviance,
            "AIC": self.aic,
            "dispersion": self.dispersion,
            "overdispersion": self.overdispersion,
        }
        method = f"{self.family} family, {self.link} link" + ", Firth's penalty" * self.firth
        return method, {name: each for name, each in figures.items() if each is not None}

    def predict(self, X: Foreign, *, offset: Foreign = None, labelled: bool = False) -> Foreign:  # type: ignore[override]
        """Predict the mean of the targets of new rows, on the device of `X`.

        Parameters
        ----------
        X : array, (..., m, p), or (m,) for one regressor
            Its batch axes broadcast against those of the fit. A row with NaN gives NaN.
        offset : array, (m,), (..., m) or (..., m, k), optional
            The default is 0, so a fit whose offset was the logarithm of an exposure gives a rate.
        labelled : bool
            Give a series, frame or DataArray, with the rows' labels and the fit's.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> gl.glm([0.0, 0.0, 1.0, 1.0], [1, 3, 5, 7], "poisson").predict([0.0, 2.0], offset=np.log([10, 1])).round(6)
        array([20., 18.])
        """
        with self._entered(X=X, offset=offset) as call:
            return predicted(self, call, labelled, partial(_mean_of, self.link, call, self))

    def predict_interval(  # type: ignore[override]
        self,
        X: Foreign,
        level: float = 0.95,
        *,
        observation: bool = False,
        offset: Foreign = None,
        labelled: bool = False,
    ) -> Foreign:
        """Give confidence intervals of the predicted means, from those of the linear predictor.

        Parameters
        ----------
        X, offset, labelled
            As in `predict`.
        level : float
            Between 0 and 1.
        observation : bool
            It must be False, since only least squares has intervals for new observations.

        Returns
        -------
        array, (..., m, 2) or (..., m, k, 2)

        Examples
        --------
        >>> gl.glm([0.0, 0.0, 1.0, 1.0], [1, 3, 5, 7], "poisson").predict_interval([1.0]).round(2)
        array([[ 3.41, 10.57]])
        """
        with self._entered(X=X, offset=offset) as call:
            to_means = partial(_bounds_of_mean, self.link, call, self)
            return rows.interval(self, call, level, check_flag(observation, "observation"), labelled, to_means)

    def leverage(  # type: ignore[override]
        self, X: Foreign, *, offset: Foreign = None, weights: Foreign = None, labelled: bool = False
    ) -> Foreign:
        """Give each row's leverage, by the expected information.

        Parameters
        ----------
        X, offset, labelled
            As in `predict`. Pass the offset that was fitted.
        weights : array, (m,), (..., m) or (..., m, k)
            The rows' weights, which are needed if the fit had any.

        Returns
        -------
        array, (..., m) or (..., m, k)

        Examples
        --------
        >>> X = [0.0, 0.0, 0.0, 1.0, 1.0]
        >>> gl.glm(X, [1, 2, 3, 5, 7], "poisson").leverage(X).round(3)
        array([0.333, 0.333, 0.333, 0.5  , 0.5  ])
        """
        if self.cov_type != "nonrobust" and self.link != FAMILIES[self.family].canonical:
            raise ValueError(
                f"Robust errors with the {self.link!r} link keep the observed information, and leverage needs the "
                "expected one; fit again with cov_type='nonrobust'."
            )
        with self._entered(X=X, offset=offset, weights=weights) as call:
            return rows.leverage(self, call, labelled, partial(_information, self, call))

    def residuals(self, X: Foreign, y: Foreign, *, offset: Foreign = None, labelled: bool = False) -> Foreign:  # type: ignore[override]
        """Subtract the predicted means from targets.

        Parameters
        ----------
        X, offset, labelled
            As in `predict`.
        y : array, (..., m) or (..., m, k)

        Returns
        -------
        array
            In the shape of `y` and the array type of `X`, with NaN where a row has a gap.

        Examples
        --------
        >>> X, y = [0.0, 0.0, 1.0, 1.0], [1, 3, 5, 7]
        >>> gl.glm(X, y, "poisson").residuals(X, y).round(6)
        array([-1.,  1., -1.,  1.])
        """
        with self._entered(X=X, y=y, offset=offset) as call:
            return residuals(self, call, labelled, partial(_mean_of, self.link, call, self))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RLMResult(_Iterated):
    """The result of `rlm`. It has all that a `RegressionResult` has.

    `tvalues` are z statistics: `pvalues`, `conf_int` and `t_test` take the normal distribution. `residual_ss` and
    `rsquared` count the outliers too.

    Attributes
    ----------
    scale : array, fits
        The median size of the weighted residuals over 0.6745, which estimates the deviation of normal noise.
    iterations : array, fits
    loss : str

    Examples
    --------
    >>> fit = gl.rlm(np.arange(7.0), [0.1, 0.9, 2.1, 30.0, 3.9, 5.1, 5.9], loss="bisquare")
    >>> fit.coef.round(2), float(fit.scale.round(2))
    (array([0.98]), 0.12)
    """

    loss: str
    scale: Foreign

    @property
    def _statistics(self) -> tuple[str, ...]:
        return "scale", "iterations", *super()._statistics

    @property
    def _description(self) -> tuple[str, dict[str, Foreign]]:
        return f"{self.loss} loss", {"scale": self.scale}

    def _weights_of(self, call: Call, residual: Foreign) -> Foreign:
        size = abs(residual)
        if self._is_weighted:
            size = size * beside_rows(self, call, "weights", residual) ** 0.5
        xp, intercept = call.where.xp, call.where.put(self.intercept)
        limits = xp.finfo(intercept.dtype)
        scale = xp.maximum(
            call.where.put(self.scale), _RESIDUAL_ROUNDINGS * limits.eps * xp.abs(intercept) + limits.smallest_normal
        )
        scale = scale[..., None, :] if self.multi_target else scale[..., None, None]
        return robust.LOSSES[self.loss](size, scale)[0]

    def row_weights(self, X: Foreign, y: Foreign, *, weights: Foreign = None) -> Foreign:
        """Give the weight that the loss puts on each row: 1 on the fit, and toward 0 for an outlier.

        Parameters
        ----------
        X, y
            As in `residuals`.
        weights : array, (m,), (..., m) or the shape of `y`
            The rows' inverse variances. They are needed if the fit had any, and are not part of the answer.

        Returns
        -------
        array
            In the shape of `y` and the array type of `X`, with NaN where a row has a gap.

        Examples
        --------
        >>> X, y = np.arange(7.0), [0.1, 0.9, 2.1, 30.0, 3.9, 5.1, 5.9]
        >>> gl.rlm(X, y, loss="bisquare").row_weights(X, y).round(1)
        array([1. , 0.9, 1. , 0. , 1. , 0.9, 1. ])
        """
        if (weights is not None) != self._is_weighted:
            raise ValueError("Pass weights to row_weights if the fit had weights, and otherwise leave them out.")
        with self._entered(X=X, y=y, weights=weights) as call:
            return residuals(self, call, then=partial(self._weights_of, call))
