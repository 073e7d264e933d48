"""What every version of the GLM kernel takes and gives.

A design has q = p + 1 columns here. The first holds ones, or zeros if there is no intercept, and the others have had
a shift taken off. Parameters are in that order.
"""

from typing import Literal, NamedTuple, TypeAlias

from ..._backend import Foreign, Real
from .families import FAMILIES, Family, robust
from .links import LINKS

# What a pass over the rows is for: the first guess, a Newton step, Firth's leverages, the errors and statistics, robust
# errors, the observed information with its sign, or the rows that contradict a step that seems to separate.
Stage: TypeAlias = Literal["start", "step", "information", "end", "sandwich", "curvature", "recession"]

# Which rows of `Linearised.products` it is to give: none, the last, or all.
Wanted: TypeAlias = Literal["sums", "gradient", "products"]


class Model(NamedTuple):
    """All that the code is compiled for."""

    family_name: str  # or a robust loss
    link_name: str = "identity"
    firth: bool = False
    estimates_overdispersion: bool = False
    tests_separation: bool = False  # of such data, by the barrier in place of the likelihood

    @property
    def family(self) -> Family:
        return FAMILIES["barrier" if self.tests_separation else self.family_name]

    @property
    def link(self) -> Foreign:
        return LINKS["identity" if self.tests_separation else self.link_name]

    @property
    def is_robust(self) -> bool:
        return self.family_name in robust.LOSSES

    @property
    def is_canonical(self) -> bool:
        return self.tests_separation or self.link_name == self.family.canonical

    @property
    def is_concave(self) -> bool:
        return self.link_name not in self.family.not_concave

    @property
    def has_units(self) -> bool:
        return self.link.has_units and not self.tests_separation

    @property
    def is_linear(self) -> bool:
        """So that y has no zero of its own, and every predictor is a mean."""
        return self.has_units and self.link_name == "identity" and (self.is_robust or self.family_name == "gaussian")

    @property
    def is_bounded(self) -> bool:
        """Whether some predictors give no mean. Such a fit starts from the nearest to a constant, which is safe."""
        is_probability = self.family_name == "binomial" and self.link_name == "log" and not self.tests_separation
        return is_probability or (self.has_units and not self.is_linear)

    @property
    def may_separate(self) -> bool:
        return self.family.side is not None and not self.firth


class Settings(NamedTuple):
    centre: Real  # 1 or 0, like the next
    drop: Real
    min_nobs: Real
    dispersion: Real  # NaN to estimate it
    most_steps: Real = 0.0
    nuisance_factor: Real = 1.0  # of each member's own, to start from


class Constants(NamedTuple):
    """A block's `constants`."""

    penalty: Real
    nuisance: Real  # an overdispersion, or where its estimate starts; or any positive scale


class Observed(NamedTuple):
    """A row that is left out has zeros."""

    y: Real
    weight: Real
    offset: Real


class Survey(NamedTuple):
    """Sums over a member's rows, before any fit."""

    nobs: Real
    weight: Real
    y: Real  # weighted, like the next
    offset: Real
    sides: Real
    one_sided: Real  # how many rows have a side
    faults: Real


class Sums(NamedTuple):
    """Over a member's weighted rows, at some parameters. A stage leaves out those that it has no use for."""

    cost: Real = 0.0
    weight: Real = 0.0  # in the least-squares problem of the step
    information: Real = 0.0
    pearson: Real = 0.0
    residual_squares: Real = 0.0
    total_squares: Real = 0.0
    # The `terms_by_alpha` of an overdispersion; or for a robust loss, the score's slope and its square.
    first: Real = 0.0
    second: Real = 0.0
    third: Real = 0.0
    saturated: Real = 0.0
    deviance: Real = 0.0  # what the cost at the end leaves out


class Movement(NamedTuple):
    """The largest over a member's rows, of what a step does to their linear predictors."""

    size: Real
    backward: Real = 0.0  # of a row that does not move toward a side of its own
    is_misplaced: Real = 0.0  # 1 for a row that the parameters themselves do not put on one


class Figures(NamedTuple):
    """One of each for a fit."""

    nobs: Real
    rank: Real
    iterations: Real
    origin: Real
    nuisance: Real
    cost: Real  # what was minimised, as of the step before the last
    deviance: Real
    pearson_chi2: Real
    dispersion: Real
    llf: Real
    aic: Real
    residual_ss: Real
    total_ss: Real
    rsquared: Real
    deviation: Real  # which the errors at unit noise are multiplied by
    noise: Real  # the deviation that rounding alone could give


class Estimates(NamedTuple):
    """Floats are float64, and mean nothing beside NO_DATA or a worse status."""

    status: Foreign  # (members,) int8
    params: Foreign  # (members, q); for one that is SEPARATED, how far its last step moved some row by each column
    shift: Foreign  # (members, q), whose first is 0
    unit_stderr: Foreign  # (members, q), with the intercept's last
    figures: Foreign  # (members, any): the `Figures`
    inverse: Foreign  # (members, q, q), as `Factored.packed`; or None


class Point(NamedTuple):
    """Where a pass is made. The first three are (members, q), and the last is for Firth's leverages."""

    shift: Foreign
    params: Foreign
    step: Foreign  # which has led there
    origin: Foreign  # (members,), like the next three: what is taken off y
    mean_of_y: Foreign
    nuisance: Foreign
    dispersion: Foreign
    inverse_root: Foreign = None  # (members, q, q), of the information


class Linearised(NamedTuple):
    """What a pass leaves on the host."""

    sums: Sums
    movement: Movement
    # (members, q + 1, q): the lower triangle of the weighted columns' products, and then those with the scores.
    products: Foreign = None
    sizes: Foreign = ()  # of a robust fit's residuals: parts, (members, any), with infinity for a row that is left out
