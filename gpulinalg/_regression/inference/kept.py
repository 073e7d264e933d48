"""What a result keeps of its covariance, and contrasts in the basis of that."""

import math
from typing import NamedTuple

from ..._backend import Array, Foreign, as_float64, full, is_on_host, namespace, take
from ..._backend.linalg import row_squares
from ..._backend.noise import NULL_SHARE_RANGE
from ..._backend.placement import Placement
from ..._kernels.statistics.rules import noise_if_perfect
from ..._kernels.unit_rows import unit_rows
from ..fields import RegressionFields
from .meat import Meat


class Estimates(NamedTuple):
    """A result on the device that computes, as members with k fits each.

    A contrast's variance is `(unit * length) ** 2 * row @ meat @ row`, by its row and length from `whitened`.
    """

    coef: Array  # (members, k, p + 1), with the intercept last; all arrays are float64
    inverse: Array  # (members, p + 1, p + 1)
    meat: Meat | None  # by default the identity
    unit: Array  # (members, k)
    noise: Array  # (members, k): for a perfect fit, the residual that rounding can leave; otherwise NaN
    has_deficient: bool
    may_wait: bool  # to look at values: for all but a GPU's fastest route, as in `checked_sums`

    @classmethod
    def of(cls, fit: RegressionFields, where: Placement) -> "Estimates":
        if (kept := fit._covariance) is None:
            raise ValueError("This fit has not kept its covariance; fit it again with keep_covariance=True.")
        xp, count, side = where.xp, math.prod(fit.status.shape), fit.coef.shape[-1] + 1
        members = math.prod(kept["inverse"].shape[:-2]) if kept else 1
        k = count // members if members else 0

        def put(array: Foreign, *shape: int) -> Array:
            return xp.reshape(where.put(array), (members, *shape))

        coef = as_float64(xp.concat([put(fit.coef, k, side - 1), put(fit.intercept, k, 1)], axis=2))
        may_wait = is_on_host(coef) or fit.device == "cpu" or fit.solver != "cholesky"
        if not kept:
            nothing = full((1, k), xp.nan, coef)
            inverse = xp.broadcast_to(full((), xp.nan, coef), (1, side, side))
            return cls(coef, inverse, None, nothing, nothing, False, may_wait)
        norm, noise, meat = put(kept.get("deviation", kept["residual_norm"]), k), put(kept["residual_noise"], k), None
        noise = noise_if_perfect(
            norm, as_float64(noise), xp.isfinite(put(fit.rsquared, k)) | (not fit._is_least_squares)
        )
        if "meat" in kept:
            meat = Meat.of(put(kept["meat"], k, side, side), may_wait, fit.n_clusters is not None)
            correction = kept["correction"]
            unit = put(kept["meat_unit"], k) * put(correction, math.prod(correction.shape) // max(members, 1))
        elif "deviation" in kept:
            unit = norm
        else:
            freedom = as_float64(put(fit.df_resid, k))
            unit = norm * (xp.sqrt(freedom) / freedom)  # which is NaN without any
        return cls(coef, put(kept["inverse"], side, side), meat, unit, noise, kept["has_deficient"], may_wait)

    @property
    def has_errors(self) -> Array:
        """(members, k)."""
        xp = namespace(self.unit)
        return xp.isfinite(self.unit if self.meat is None else self.unit * self.meat.matrix[:, :, 0, 0])

    def of_sets(self, sets: Array, k: int) -> "Estimates":
        """Of some sets of k consecutive fits, such as the targets of one group. Each set is one member, or k."""
        xp, per_member = namespace(self.coef), self.coef.shape[1]
        fits = xp.reshape(sets[:, None] * k + xp.arange(k, device=sets.device), (-1,))
        width = max(min(per_member, k), 1)

        def picked(array: Array) -> Array:
            rest = array.shape[2:]
            return xp.reshape(take(xp.reshape(array, (-1, *rest)), fits), (-1, width, *rest))

        meat = self.meat
        if meat is not None:
            roots = meat.roots and meat.roots._replace(root=picked(meat.roots.root), exists=picked(meat.roots.exists))
            meat = Meat(picked(meat.matrix), roots)
        inverse = take(self.inverse, fits[::width] // per_member)
        return self._replace(
            coef=picked(self.coef), inverse=inverse, meat=meat, unit=picked(self.unit), noise=picked(self.noise)
        )

    def whitened(self, contrasts: Array, checked: bool = True) -> tuple[Array, Array]:
        """Of (members or 1, q, p + 1): rows of length 1, and their lengths, which are NaN unless they are estimable."""
        xp, inverse, on_intercept = namespace(contrasts), self.inverse, contrasts[:, :, -1:]
        through_mean = on_intercept * inverse[:, -1:, :]
        centred = contrasts[:, :, :-1] - through_mean[:, :, :-1]
        rows, lengths = unit_rows(xp.concat([centred @ inverse[:, :-1, :-1], through_mean[:, :, -1:]], axis=2))
        if checked and self.has_deficient:
            lengths = xp.where(self._is_estimable(centred, through_mean), lengths, xp.nan)
        return rows, lengths

    def _is_estimable(self, centred: Array, through_mean: Array) -> Array:
        """(members, q), by the SVD solver's test of a coefficient: in units of each column's noise."""
        xp, (least, most), noise = namespace(centred), NULL_SHARE_RANGE, self.inverse[:, None, :-1, -1]
        directions, inverse_values = unit_rows((self.inverse[:, :-1, :-1] * noise.mT).mT)
        tolerance = xp.minimum(xp.maximum(xp.max(inverse_values, axis=1, keepdims=True) ** 2, least), most)[:, :, None]
        shares = row_squares(directions.mT)[:, None, :]
        # Columns that are identified, or constant, are judged apart: their units could hide the others' faults.
        is_free, is_constant = (1 - shares > tolerance) & (shares > 0), (shares == 0) & (noise > 0)
        scaled = xp.where(is_free, centred / noise, 0.0)
        outside = unit_rows(xp.where(is_free, scaled - (scaled @ directions.mT) @ directions, 0.0))[1]
        of_mean = xp.abs(through_mean[:, :, -1]) * centred.shape[2] ** 0.5  # what the columns' noise adds to it
        is_inside = outside <= xp.maximum(xp.sqrt(tolerance[:, :, 0]) * unit_rows(scaled)[1], of_mean)
        return is_inside & ~xp.any(is_constant & (xp.abs(centred) > noise * of_mean[:, :, None]), axis=2)
