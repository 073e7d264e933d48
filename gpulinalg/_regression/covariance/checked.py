"""An estimator's sums, checked. The members whose sums lack their digits get more passes over their rows."""

from collections.abc import Callable
from functools import partial

from ..._backend import Array, Flag, concat_members, is_on_host, namespace, overwrite_members
from ..._backend.errors import RANK_DEFICIENT
from ..._backend.noise import DOUBLE
from ..._kernels import sandwich
from ..._kernels.sandwich import ScoreSums
from ..._kernels.statistics import Fits
from ..._sources import Reader
from ..method import Method
from ..row_pass import RowPass
from ..solvers import LADDERS
from .high_leverage import mended
from .meat_root import needs_root, with_roots


def _for_refits(method: Method) -> Method:
    """Float64 whatever the inputs, whose noise still decides the rank."""
    given = method.options.precision
    options = method.options._replace(keep_factor=False, keep_inverse=True, drop=False, min_nobs=1, double=True)
    precision = DOUBLE._replace(column_noise=given.column_noise, target_noise=given.target_noise)
    return Method(options, LADDERS["auto"]).for_inputs(precision)


def _wants_root(sums: ScoreSums, rows: RowPass) -> Array:
    """(members, k). Too few clusters make a meat singular, and two keys can make it indefinite, whatever its digits."""
    assert sums.meat is not None
    wanted, side = needs_root(sums.meat, rows), sums.meat.shape[2]
    return wanted if sums.clusters is None else wanted & (sums.clusters[:, :1] > side) & (sums.clusters.shape[1] == 1)


def _careful_sums(method: Method, fit: Callable[[Method, Reader], Fits], rows: RowPass, makes_roots: bool) -> ScoreSums:
    sums_of, rows = method.covariance.sandwich, rows.refined()
    assert sums_of is not None
    if method.covariance.takes_leverage:
        rows = mended(rows, partial(fit, _for_refits(method)))
    sums = sums_of(rows)
    if sums.meat is None or not makes_roots:
        return sums
    return sums._replace(meat=with_roots(sums_of, rows, sums.meat, _wants_root(sums, rows)))


def checked_sums(
    method: Method, fits: Fits, rows: RowPass, solver: str, fit: Callable[[Method, Reader], Fits]
) -> ScoreSums:
    """`fit` climbs a ladder.

    Where a later solver could do better, `with_errors` leaves the inaccurate members to that. A GPU is not waited for
    after a Cholesky factor to look at its meats, so there the tests check what they take of them.
    """
    sums_of = method.covariance.sandwich
    assert sums_of is not None
    xp, sums = namespace(rows.coef), sums_of(rows)
    makes_roots = sums.meat is not None and (is_on_host(rows.coef) or solver != "cholesky")
    if rows.least_share is not None and not makes_roots:
        return sums
    is_unsure: Flag = xp.any(_wants_root(sums, rows), axis=1) if makes_roots else False
    if rows.least_share is None:
        is_unsure = is_unsure | sandwich.is_inaccurate(fits, rows.factored, sums, None, rows.centre)
    is_unsure = is_unsure & (fits.status <= RANK_DEFICIENT) & (fits.nobs > fits.rank + int(rows.centre))
    (unsure,) = xp.nonzero(is_unsure)
    if unsure.shape[0]:
        parts = [_careful_sums(method, fit, part, makes_roots) for part in rows.select(unsure)]
        overwrite_members(sums, is_unsure, unsure, concat_members(parts))
    return sums
