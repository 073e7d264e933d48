"""Robust errors of a GLM, which are those of its last least-squares problem."""

from functools import partial

from .._backend import Array, add, identity, namespace, nan_unless
from .._backend.errors import RANK_DEFICIENT
from .._backend.linalg import scaled_cholesky
from .._kernels.glm import Estimates, Point
from .._kernels.sandwich import ScoreSums
from .._kernels.statistics import Fits
from .._regression.covariance.estimator import Sandwich
from .._regression.fitting import fit_stack, join
from .._regression.method import Method
from .._regression.no_regressors import without_zero_column
from .._regression.row_pass import RowPass, Scores
from .._sources import Reader
from .ladder import Job, figures_in
from .passes import Passes


def _curvature_products(scores: Scores) -> Array:
    assert scores.block.curvature is not None
    return (scores.basis * (scores.block.curvature[:, :, None] - 1)).mT @ scores.basis


def _with_signed_bread(sandwich: Sandwich, rows: RowPass) -> ScoreSums:
    """For rows whose observed information is negative, as no weight can be. That of the weights is 1 in their basis."""
    xp, excess = namespace(rows.coef), rows.fold(_curvature_products, add)
    _, root, exists = scaled_cholesky(
        excess + identity(excess.shape[1], excess), xp.all(xp.isfinite(excess), axis=(1, 2))
    )
    return sandwich(rows._replace(bread=nan_unless(exists, root @ root.mT)))


def sandwich_fits(job: Job, method: Method, rows: Reader, estimates: Estimates) -> Fits:
    """Of the least-squares problem at the estimates. Its weights are the observed information, as in statsmodels."""
    params, figures = nan_unless(estimates.status <= RANK_DEFICIENT, estimates.params), figures_in(estimates)
    point = Point(estimates.shift, params, params, figures.origin, figures.origin, figures.nuisance, figures.dispersion)
    covariance = method.covariance
    if covariance.sandwich and not job.model.is_concave:
        method = method._replace(
            covariance=covariance._replace(sandwich=partial(_with_signed_bread, covariance.sandwich))
        )
    parts, done = [], 0
    for part in rows.split() or [rows]:
        own = Point._make(None if each is None else each[done : done + part.members, ...] for each in point)
        working = Passes(job.model, job.settings, part).working(
            "sandwich", own, with_curvature=not job.model.is_concave
        )
        parts.append(fit_stack(method, working))
        done += part.members
    return (join(parts) if rows.p else without_zero_column(join(parts))).fits
