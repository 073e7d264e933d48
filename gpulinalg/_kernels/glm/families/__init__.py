"""The families, a file each."""

from typing import Literal, TypeAlias

from . import barrier, binomial, gamma, gaussian, negative_binomial, poisson, robust
from .family import Family as Family
from .family import Fitting as Fitting
from .family import Row as Row

FamilyName: TypeAlias = Literal["binomial", "poisson", "negative_binomial", "gamma", "gaussian"]
LossName: TypeAlias = Literal["huber", "bisquare"]

FAMILIES = {
    "binomial": binomial.FAMILY,
    "poisson": poisson.FAMILY,
    "negative_binomial": negative_binomial.FAMILY,
    "gamma": gamma.FAMILY,
    "gaussian": gaussian.FAMILY,
    "barrier": barrier.FAMILY,
    **robust.FAMILIES,
}
