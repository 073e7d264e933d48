"""How a regression is to be fitted: its options, solvers and covariance estimator."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .._backend import Foreign
from .._backend.arrays import as_scalar
from .._backend.noise import DOUBLE, Precision
from .._backend.rounding import LARGEST_EXACT
from .._backend.validation import Missing, check_count, check_flag, check_missing, check_non_negative, check_workspace
from .._kernels import Options
from .._sources import Table
from .covariance import CovType, classical, covariance_of
from .covariance.estimator import Covariance
from .solvers import Ladder, SolverName, ladder_of

# Up to this size a lone problem is solved exactly in a few milliseconds. Each target costs as much again.
SMALL_ENTRIES, FEW_TARGETS = 10_000, 16
_MOST_KEPT_BYTES = 2**26
# A wider design with fewer rows than columns seldom leaves a residual, and its covariance costs more than its fit.
_MOST_KEPT_WIDE_COLUMNS = 256
_LARGEST_RCOND = 2.0  # any above 1 leaves rank 0, and the solvers square it

KEEP_FACTOR: Foreign = object()  # for a derivative rule: as True, but also with a penalty

Keep: TypeAlias = bool | Literal["auto"]


class Method(NamedTuple):
    options: Options
    ladder: Ladder
    covariance: Covariance = classical.ESTIMATOR
    keep_covariance: Keep = False
    absorbed: int = 0  # parameters that were taken out of the rows beforehand
    decays: bool = False  # so that even classical errors are a sandwich
    has_growing_windows: bool = False  # whose first has no more rows than parameters, and so no errors

    @property
    def is_robust(self) -> bool:
        return self.covariance.sandwich is not None

    @property
    def has_meat(self) -> bool:
        return self.is_robust or self.decays

    def keeping(self, n: int, p: int, designs: int, fits: int) -> "Method":
        """With the choice of whether to keep the covariance of so many fits, which have so many designs."""
        keeps = self.keep_covariance
        if keeps == "auto":
            is_small = 8 * (p + 1) ** 2 * (designs + fits * self.has_meat) <= _MOST_KEPT_BYTES
            keeps = is_small and p <= max(n, _MOST_KEPT_WIDE_COLUMNS)
        elif keeps:
            check_workspace(p, "keep_covariance=True", "leave it out")
        return self.with_options(keep_inverse=keeps is KEEP_FACTOR or (keeps and not self.options.alpha))

    def check_size(self, n: int, p: int) -> None:
        check_workspace(min(n, p), "This problem", "reduce its columns first, for example with pca")
        if self.ladder.squares_wide_data:
            check_workspace(p, f"solver={self.ladder.name!r}", "use solver='auto'")

    def with_options(self, **changes: Foreign) -> "Method":
        return self._replace(options=self.options._replace(**changes))

    def for_inputs(self, precision: Precision) -> "Method":
        """With the goals that standard errors set, if it has any and can climb for them."""
        options = self.options._replace(precision=precision.for_penalty(self.options.alpha))
        if options.keep_factor:  # one row's residual or leverage can need every digit of the solve
            options = options._replace(double=True, precision=precision._replace(coef_error=DOUBLE.coef_error))
        if options.statistics and not options.alpha and len(self.ladder.solvers) > 1:
            options = options._replace(largest_solve_error=precision.stderr_error)
        return self._replace(options=options)

    def for_table(self, table: Table, precision: Precision) -> "Method":
        self.check_size(table.n, table.p)
        small = table.n * table.p <= SMALL_ENTRIES and table.k <= FEW_TARGETS and math.prod(table.batch) == 1
        return self._replace(ladder=(small and self.ladder.if_lone_and_small) or self.ladder).for_inputs(precision)


def check_rcond(rcond: float | None, name: str = "rcond") -> float:
    """0 leaves the rank to the noise in the data."""
    return 0.0 if rcond is None else min(check_non_negative(rcond, name), _LARGEST_RCOND)


def check_method(
    fit_intercept: bool,
    alpha: float,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    cov_type: CovType = "nonrobust",
    maxlags: int | None = None,
    rcond: float | None = None,
    solver: SolverName = "auto",
    clusters: Foreign = None,
    keep_covariance: Keep = False,
) -> Method:
    covariance = covariance_of(cov_type, maxlags, clusters is not None)
    keep_covariance = as_scalar(keep_covariance, "keep_covariance")
    if keep_covariance is not KEEP_FACTOR and not (isinstance(keep_covariance, str) and keep_covariance == "auto"):
        if not isinstance(keep_covariance, bool | np.bool_):
            raise ValueError(f"keep_covariance is {keep_covariance!r}; pass True, False or 'auto'.")
        keep_covariance = bool(keep_covariance)
    alpha = check_non_negative(alpha, "alpha")
    if alpha:  # a ridge fit has no standard errors, so a row pass would be wasted
        covariance = covariance._replace(sandwich=None)
    options = Options(
        centre=check_flag(fit_intercept, "fit_intercept"),
        alpha=alpha,
        drop=check_missing(missing) == "drop",
        min_nobs=1 if min_nobs is None else min(check_count(min_nobs, "min_nobs"), LARGEST_EXACT),
        rcond=check_rcond(rcond),
        statistics=True,
        keep_factor=covariance.sandwich is not None,
    )
    return Method(options, ladder_of(solver), covariance, keep_covariance)
