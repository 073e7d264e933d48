"""The checked arguments of a regression, and the table of fits that they stand for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .._backend.arrays import at_home, require_real, working_dtype
from .._backend.errors import UnusableValueError
from .._backend.namespaces import Array, DType, in_memory, namespace, spans
from .._backend.placement import Placement
from .._backend.validation import (
    check_count,
    check_flag,
    check_matrix,
    check_non_negative,
    check_option,
    common_batch,
)
from .._kernels.normal_equations.contract import Options
from .._sources.bad_values import raise_for_bad_value
from .._sources.partitions import is_partitioned, map_parts
from .._sources.table import Table
from .._sources.weights import weights_as_columns
from .driver import check_solver
from .shapes import targets_as_columns


def _check_covariance(cov_type: str, maxlags: int | None) -> int:
    check_option(cov_type, "cov_type", ("nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC"))
    if (cov_type == "HAC") != (maxlags is not None):
        raise ValueError(
            f"maxlags is {maxlags!r} and cov_type is {cov_type!r}; pass maxlags with 'HAC', and only then."
        )
    return 0 if maxlags is None else check_count(maxlags, "maxlags", least=0)


def check_options(
    fit_intercept: bool,
    alpha: float,
    missing: str,
    min_nobs: int | None,
    cov_type: str,
    maxlags: int | None,
    rcond: float | None,
    solver: str,
) -> Options:
    check_option(missing, "missing", ("raise", "drop"))
    return Options(
        centre=check_flag(fit_intercept, "fit_intercept"),
        alpha=check_non_negative(alpha, "alpha"),
        drop=missing == "drop",
        min_nobs=1 if min_nobs is None else check_count(min_nobs, "min_nobs"),
        rcond=check_solver(solver, rcond),
        statistics=True,
        cov_type=cov_type,
        maxlags=_check_covariance(cov_type, maxlags),
    )


def _has_nan(where: Placement, y: Array) -> bool:
    xp = namespace(y)
    if not xp.isdtype(y.dtype, "real floating"):
        return False
    if is_partitioned(y):
        return any(map_parts(where, lambda here, _, part: _has_nan(here, part), [y], axis=0))
    rows = spans(y.shape[-2], where.load_length(y, -2, math.prod(y.shape) // y.shape[-2]))
    with at_home(y):
        return any(bool(xp.any(xp.isnan(in_memory(y[..., span, :])))) for span in rows)


@dataclass(frozen=True)
class Problem:
    where: Placement
    dtype: DType
    options: Options
    x: Array  # (..., n, p)
    y: Array  # (..., n, k)
    weights: Array | None  # (..., n, 1) or (..., n, k)
    batch: tuple[int, ...]
    single_target: bool
    weight_axes: slice

    @classmethod
    def checked(cls, where: Placement, x: Array, y: Array, weights: Array | None, options: Options) -> "Problem":
        check_matrix(x, "X")
        y, single = targets_as_columns(x, y, "X", "y")
        require_real(X=x, y=y, weights=weights)
        batches, axes = {"X": x.shape[:-2], "y": y.shape[:-2]}, slice(None)
        if weights is not None:
            weights, axes = weights_as_columns(weights, x, None if single else y)
            batches["weights"] = weights.shape[:-2]
        return cls(
            where,
            working_dtype(where.xp, x, y),
            options,
            x,
            y,
            weights,
            common_batch(**batches),
            single,
            axes,
        )

    def rows_differ_by_target(self) -> bool:
        by_weight = self.weights is not None and self.weights.shape[-1] > 1
        return self.y.shape[-1] > 1 and (by_weight or (self.options.drop and _has_nan(self.where, self.y)))

    def table(self) -> Table:
        """Targets that have rows of their own become a last batch axis, along which x is only a view."""
        x, y, weights = self.x, self.y, self.weights
        if self.rows_differ_by_target():
            x, y, weights = x[..., None, :, :], y.mT[..., None], None if weights is None else weights.mT
        elif weights is not None:
            weights = weights[..., 0]
        return Table(self.where, self.dtype, x, y, weights, self.options.drop)

    def put(self) -> "Problem":
        """With all the data on the device that computes."""
        put = self.where.put
        weights = None if self.weights is None else put(self.weights, self.where.xp.float64)
        return replace(self, x=put(self.x, self.dtype), y=put(self.y, self.dtype), weights=weights)

    def raise_for_bad_value(self) -> None:
        raise_for_bad_value(
            {"X": (self.x, slice(None)), "y": (self.y, slice(-1 if self.single_target else None))},
            None if self.weights is None else (self.weights, self.weight_axes),
            "drop" if self.options.drop else "raise",
        )

    @contextmanager
    def locating_bad_values(self) -> Iterator[None]:
        try:
            yield
        except UnusableValueError:
            self.raise_for_bad_value()
            raise

    def check_some_weight(self) -> None:
        if self.weights is not None and not self.where.xp.any(self.where.put(self.weights)):
            raise ValueError("weights are all zero, which leaves no rows; give some row a positive weight.")
