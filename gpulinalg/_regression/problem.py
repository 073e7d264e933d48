"""The checked arguments of a regression, and the table of fits that they stand for."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

from .._backend.array_types import Array, DType
from .._backend.arrays import at_home, working_dtype
from .._backend.namespaces import namespace, spans
from .._backend.placement import Placement
from .._backend.validation import (
    MISSING,
    Missing,
    check_count,
    check_flag,
    check_matrix,
    check_non_negative,
    check_option,
    common_batch,
)
from .._kernels.normal_equations.contract import Options
from .._sources.bad_values import Shown, locating_bad_values
from .._sources.entrance import Call
from .._sources.shapes import targets_as_columns, weights_as_columns
from .._sources.source import Source
from .._sources.table import Table
from .covariance import CovType, covariance_of
from .fitting import Method
from .solvers import SolverName, ladder_of
from .statistics import warn_of_hard_problems


def check_rcond(rcond: float | None, name: str = "rcond") -> float:
    """0 leaves the rank to the noise in the data."""
    return 0.0 if rcond is None else check_non_negative(rcond, name)


def check_method(
    fit_intercept: bool,
    alpha: float,
    missing: Missing,
    min_nobs: int | None,
    cov_type: CovType,
    maxlags: int | None,
    rcond: float | None,
    solver: SolverName,
) -> Method:
    check_option(missing, "missing", MISSING)
    covariance = covariance_of(cov_type, maxlags)
    if check_non_negative(alpha, "alpha"):  # a ridge fit has no standard errors, so a row pass would be wasted
        covariance = covariance._replace(sandwich=None)
    options = Options(
        centre=check_flag(fit_intercept, "fit_intercept"),
        alpha=float(alpha),
        drop=missing == "drop",
        min_nobs=1 if min_nobs is None else check_count(min_nobs, "min_nobs"),
        rcond=check_rcond(rcond),
        statistics=True,
        keep_factor=covariance.sandwich is not None,
    )
    return Method(options, ladder_of(solver), covariance)


def _has_nan(where: Placement, _: slice, y: Source) -> bool:
    xp, n = namespace(y.like), y.shape[-2]
    if not xp.isdtype(y.like.dtype, "real floating"):
        return False
    with at_home(y.like):
        runs = spans(n, y.load_length(where, -2, math.prod(y.shape) // n))
        return any(bool(xp.any(xp.isnan(y[..., span, :].read()))) for span in runs)


@dataclass(frozen=True)
class Problem:
    call: Call
    dtype: DType
    method: Method
    x: Source  # (..., n, p)
    y: Shown  # (..., n, k)
    weights: Shown | None  # (..., n, 1) or (..., n, k)
    batch: tuple[int, ...]
    single_target: bool

    @classmethod
    def checked(cls, call: Call, method: Method, batched: bool = True) -> "Problem":
        x = call.first
        check_matrix(x, "X", batched=batched)
        y, single = targets_as_columns(x, call.inputs.get("y"), "X", "y")
        call.require_real()
        weights = weights_as_columns(call.inputs.get("weights"), x, None if single else y.source)
        batch = common_batch(X=x.shape[:-2], **{shown.name: shown.source.shape[:-2] for shown in (y, weights) if shown})
        dtype = working_dtype(call.where.xp, x.like, y.source.like)
        return cls(call, dtype, method, x, y, weights, batch, single)

    @property
    def k(self) -> int:
        return self.y.source.shape[-1]

    @property
    def sources(self) -> tuple[Source, Source, Source | None]:
        return self.x, self.y.source, self.weights and self.weights.source

    def table(self, x: Source, y: Source, weights: Source | None) -> Table:
        """Of `sources`, or of some of their rows.

        Targets that have rows of their own become a last batch axis, along which x is only a view.
        """
        where, drop = self.call.where, self.method.options.drop
        by_weight = weights is not None and weights.shape[-1] > 1
        if self.k > 1 and (by_weight or (drop and any(y.map_parts(where, _has_nan, [y])))):
            return Table(where, self.dtype, x[..., None, :, :], y.mT[..., None], weights and weights.mT, drop)
        return Table(where, self.dtype, x, y, weights and weights[..., 0], drop)

    def locating_bad_values(self) -> AbstractContextManager[None]:
        missing: Missing = "drop" if self.method.options.drop else "raise"
        return locating_bad_values(self.call.where, [Shown("X", self.x), self.y], self.weights, missing)

    def report(self, status: Array, stacklevel: int) -> None:
        """For statuses that are not all OK."""
        where = self.call.where
        if self.weights is not None and not where.xp.any(where.put(self.weights.source.read())):
            raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")
        warn_of_hard_problems(status, stacklevel + 1)
