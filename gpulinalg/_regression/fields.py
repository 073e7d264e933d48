"""What a regression's result stores. `RegressionResult` describes the fields, and adds what follows from them."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar, TypedDict

from .._backend import Foreign
from .._backend.results import Result
from .._labels import Saved

_ENDLESS = 2**62


class KeptCovariance(TypedDict, total=False):
    """The keys are part of the stored format. A ridge fit, which has no errors, has none of them.

    In C order, arrays have an entry for each design or for each fit, and a design's fits are consecutive.
    """

    inverse: Foreign  # by design: `Factored.packed`
    residual_norm: Foreign
    residual_noise: Foreign
    deviation: Foreign  # of a fit that is not by least squares: what stands for that norm, or gives its errors' unit
    meat: Foreign  # this and the next two are for robust errors, as in `Fits`
    meat_unit: Foreign
    correction: Foreign  # for small samples; by design or by fit
    has_deficient: bool


@dataclass(frozen=True, repr=False, eq=False)
class RegressionFields(Result):
    coef: Foreign
    intercept: Foreign
    stderr: Foreign = field(repr=False)
    intercept_stderr: Foreign = field(repr=False)
    rsquared: Foreign
    residual_ss: Foreign = field(repr=False)
    nobs: Foreign
    df_resid: Foreign = field(repr=False)
    rank: Foreign = field(repr=False)
    status: Foreign = field(repr=False)
    fit_intercept: bool = field(repr=False)
    multi_target: bool = field(repr=False)
    solver: str
    device: str
    cov_type: str = field(repr=False)
    feature_names: tuple[Foreign, ...] | None = field(repr=False)
    groups: Foreign | None = field(default=None, repr=False)
    rolling: bool = field(default=False, repr=False)
    _labels: Saved | None = field(default=None, repr=False)
    n_clusters: Foreign | None = field(default=None, repr=False)
    cluster_names: tuple[Hashable, ...] | None = field(default=None, repr=False)
    fixed_effects: dict[Hashable, Foreign] | None = field(default=None, repr=False)
    effect_labels: dict[Hashable, Foreign] | None = field(default=None, repr=False)
    df_absorbed: Foreign | None = field(default=None, repr=False)
    rsquared_within: Foreign | None = field(default=None, repr=False)
    _decayed_freedom: Foreign | None = field(default=None, repr=False)  # stands in for the rows less the parameters
    _total_norm: Foreign | None = field(default=None, repr=False)  # for `fvalue`, if no covariance is kept
    _covariance: KeptCovariance | None = field(default=None, repr=False)
    # For each key, (designs or fits, levels) on the host: a random change of the effects that no fitted value shows.
    _free_effects: dict[Hashable, Foreign] | None = field(default=None, repr=False)
    # On the host, and broadcasts against `coef`: coefficients that give a design's own constant, or zeros for none.
    _constant: Foreign | None = field(default=None, repr=False)
    _is_weighted: bool | None = field(default=None, repr=False)  # None in results that were stored before 0.3.0
    # On the host, and broadcasts against `status`: over each fit's rows, if that was kept. NaN with a penalty.
    _log_weight_sum: Foreign | None = field(default=None, repr=False)

    _is_least_squares: ClassVar[bool] = True

    @property
    def _t_freedom(self) -> Foreign:
        """For t tests. Other fits have z tests, which are the same with so many."""
        return self.df_resid if self._is_least_squares else self.df_resid * 0 + _ENDLESS

    @property
    def _statistics(self) -> tuple[str, ...]:
        """The fields that tables have, beside those of the terms."""
        return "rsquared", "residual_ss", "nobs", "df_resid", "rank", "status"

    @property
    def _description(self) -> tuple[str, dict[str, Foreign]]:
        """For a summary: the method, and the main figures."""
        return f"solver {self.solver}", {"R-squared": self.rsquared}
