"""The definition of the steps before and after the sandwich's pass over the rows."""

from ..._backend import Array, cast, namespace, nan_unless
from ..._backend.errors import OK, RANK_DEFICIENT, TRY_NEXT
from ..._backend.noise import DOUBLE
from ..factored import Factored
from ..statistics import Fits


def spread_and_doubt(factored: Factored, centre: bool, goal: float | None) -> tuple[Array, Array | None]:
    xp, spread, error, doubt = namespace(factored.rank), factored.spread(centre), factored.inverse_error, None
    if goal and error is not None:  # below the goal for coefficients, QR would gain no more than a digit
        doubt = xp.where(error > DOUBLE.coef_error, error / goal, 0.0)[:, None, None]
    return xp.where(spread > 0, spread, 1.0), doubt


def with_errors(
    fits: Fits, factored: Factored, variances: Array, spread: Array, doubt: Array | None, centre: bool
) -> Fits:
    xp, status = namespace(variances), fits.status
    relative = xp.sqrt(xp.maximum(variances, 0.0))
    if doubt is not None:
        # An error in the inverse gives each row's residual a share in every term, however small its true one.
        usual = (fits.residual_norm / xp.sqrt(cast(fits.nobs, xp.float64))[:, None])[:, :, None]
        sure = xp.all(relative[:, :, : relative.shape[2] - (not centre)] >= doubt * usual, axis=(1, 2))
        status = xp.where((status == OK) & ~sure & (doubt[:, 0, 0] > 0), TRY_NEXT, status)
    errors = factored.in_callers_units(relative * spread)
    if factored.has_residuals is not None:
        errors = nan_unless(factored.has_residuals, errors)
    if factored.scales is not None:
        errors = errors * factored.scales.y[:, :, None]
    return fits._replace(status=status, sandwich=cast(nan_unless(status <= RANK_DEFICIENT, errors), fits.coef.dtype))
