"""What a PCA is asked for, and the interface of a method that finds it."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Literal, NamedTuple, TypeAlias

from .._backend import Array, Foreign, HostArray, from_host, namespace
from .._backend.noise import DOUBLE, Precision
from .._backend.validation import MissingOrFit, check_count, check_flag, check_non_negative
from .._sources import Reader

Components: TypeAlias = int | float | Literal["kaiser"] | None

# A share within this many roundings of its threshold has reached it, but is not above it.
_SHARE_ROUNDINGS = 64


class Request(NamedTuple):
    n_components: Components
    standardize: bool
    centre: bool
    ddof: float
    column_weights: HostArray | None  # (p,), in units of the next, so that none is above 1
    unit: float
    missing: MissingOrFit = "raise"
    solver: str = "auto"
    rng: Foreign = None  # a seed or a NumPy generator, for the methods that draw
    keeps_scatter: bool = False  # so the scatter itself must resolve the components, with no help from the rows
    log_sums: HostArray | None = None  # from `log_sums_of`, if only a summary of the rows is left
    exceeds_share: bool = False  # as scikit-learn's count does, where otherwise it need only reach it
    # These follow from the data, in `for_data`.
    precision: Precision = DOUBLE
    p: int = 0
    wanted: int = 0  # components to compute

    def for_data(self, n: int, p: int, precision: Precision) -> "Request":
        count, wanted = self.n_components, min(n, p)
        if isinstance(count, str):
            if count != "kaiser":
                raise ValueError(f"n_components is {count!r}; pass a count, a share below 1, or 'kaiser'.")
        elif isinstance(count, Real) and not isinstance(count, Integral):
            if not 0 < (share := float(count)) < 1:
                raise ValueError(f"n_components is {share}; a share must lie between 0 and 1, and a count be an int.")
        elif count is not None:
            wanted = check_count(count, "n_components", wanted, "the smaller of the numbers of rows and columns")
        return self._replace(precision=precision, p=p, wanted=wanted)

    def keep(self, shares: Array) -> int:
        """How many components to keep, given their shares of the variance."""
        if self.n_components is None or isinstance(self.n_components, Integral):
            return self.wanted
        xp, slack = namespace(shares), _SHARE_ROUNDINGS * self.precision.eps
        if isinstance(self.n_components, str):
            count = int(xp.count_nonzero(shares * self.p > 1 + slack))
        else:
            goal = float(self.n_components) * (1 + slack if self.exceeds_share else 1 - slack)
            short = xp.cumulative_sum(shares, axis=1) < goal
            count = min(int(xp.count_nonzero(short)) + 1, int(xp.count_nonzero(shares > 0)))
        return min(max(count, 1), self.wanted)

    @property
    def least_weight(self) -> float:
        """The total that the rows' weights must exceed to give a variance."""
        return self.ddof * self.precision.least_weight

    def weighted(self, by_column: Array) -> Array:
        return by_column if self.column_weights is None else by_column * from_host(self.column_weights, by_column)


def request_for(
    n_components: Components, standardize: bool, center: bool, ddof: float, weights: HostArray | None, **rest: Foreign
) -> Request:
    """From the caller's options, and the columns' checked `weights`."""
    options = check_flag(standardize, "standardize"), check_flag(center, "center"), check_non_negative(ddof, "ddof")
    unit = 1.0 if weights is None else float(weights.max())
    return Request(n_components, *options, None if weights is None else weights / unit, unit, **rest)


class Spectrum(NamedTuple):
    """In float64. Singular values stand in for variances, which could overflow."""

    count: Array  # type: ignore[assignment]  # (members,), of the rows in use
    weight: Array  # (members,)
    root_freedom: Array  # (members,), of the weight less `ddof`; finite even if that is not
    mean: Array  # (members, p)
    scale: Array | None  # (members, p), if standardised; 0 for a constant column
    singular_values: Array  # (members, q), descending
    shares: Array  # (members, q), of the total variance
    components: Array  # (members, count, p)


class Attempt(NamedTuple):
    spectrum: Spectrum
    accurate: Array | None = None  # a mask, if the other members are left to the next method
    shortfall: str = ""  # a warning, if it is final but less accurate than promised


class Method(NamedTuple):
    name: str
    attempt: Callable[[Reader, Request], Attempt | None]  # None leaves every member to the next
    checks_weight: bool = False  # it takes no member whose weights are too little for a variance
