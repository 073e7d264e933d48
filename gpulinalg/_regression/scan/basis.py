"""What all columns of a scan share, worked out once on the host."""

from typing import NamedTuple

import numpy as np

from ..._backend import HostArray, to_host
from ..._backend.errors import UnusableValueError
from ..._backend.linalg import power_of_two_near
from ..._backend.noise import FACTOR_NOISE, Precision, counts_to_rank
from ..target_sets import TargetSet


class Basis(NamedTuple):
    """For targets that have the same rows. Weights and targets are scaled so that their squares are in range."""

    targets: HostArray
    used: HostArray  # the rows' numbers
    root: HostArray | None  # (n,), of the weights
    # (n, c + k), weighted: an orthonormal basis of the intercept and the covariates, and what it leaves of the targets.
    table: HostArray
    noise: HostArray  # (c,): how far the covariates' rounding may move a unit of each direction
    squares: HostArray  # (k,), of those residuals
    unit: HostArray  # (k,)

    @property
    def c(self) -> int:
        return len(self.noise)

    @property
    def weight(self) -> float:
        return float(len(self.used) if self.root is None else self.root @ self.root)


def _prepared(
    values: HostArray, root: HostArray, centre: bool, noise: HostArray | float
) -> tuple[HostArray, HostArray, HostArray]:
    """Of the rows in use: scaled, centred and weighted; each column's unit; and its noise."""
    if not np.isfinite(largest := abs(values).max(axis=0, initial=0)).all():
        raise UnusableValueError
    values = values / (unit := to_host(power_of_two_near(largest)))
    raw = np.linalg.norm(values * root[:, None], axis=0)
    if centre:
        values -= values[root.argmax()]  # which leaves a constant exactly zero
        values -= (root * root / (root @ root)) @ values
    values *= root[:, None]
    return values, unit, np.maximum(noise * raw, FACTOR_NOISE * np.linalg.norm(values, axis=0))


def basis_of(covariates: HostArray, y: HostArray, rows: TargetSet, centre: bool, precision: Precision) -> Basis | None:
    """None if there is no row in use. The precision's columns are the covariates."""
    n, (targets, weights) = len(y), rows
    if not len(used := np.arange(n) if weights is None else np.flatnonzero(weights)):
        return None
    root = np.ones(n) if weights is None else np.sqrt(weights) / power_of_two_near(np.sqrt(weights.max()))
    columns, _, noise = _prepared(covariates[used], root[used], centre, np.array(precision.column_noise))
    varies = np.linalg.norm(columns, axis=0) > noise
    vectors, values, _ = np.linalg.svd(columns[:, varies] / noise[varies], full_matrices=False)
    kept = to_host(counts_to_rank(values))
    basis = np.linalg.qr(np.c_[root[used, None][:, :centre], vectors[:, kept]]).Q
    reach = np.r_[np.zeros(int(centre)), 1 / values[kept]][: basis.shape[1]]

    residuals, unit, noise = _prepared(
        y[np.ix_(used, targets)].astype(float), root[used], centre, precision.target_noise
    )
    residuals -= basis @ (fitted := basis.T @ residuals)
    residuals -= basis @ (basis.T @ residuals)
    squares = np.vecdot(residuals.T, residuals.T)
    is_real = squares > noise**2 + (reach * reach) @ (fitted * fitted)  # otherwise a column would be fitted to rounding
    table = np.zeros((n, len(reach) + len(targets)))
    table[used, : len(reach)], table[used, len(reach) :] = basis, residuals * is_real
    return Basis(targets, used, None if weights is None else root, table, reach, squares * is_real, unit)
