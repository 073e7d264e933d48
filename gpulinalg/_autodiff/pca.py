"""`pca`. A component moves by the resolvent of the covariance, so no rule divides by a gap that it need not."""

from functools import partial
from numbers import Integral

import numpy as np

from .._backend import Foreign, namespace
from .._backend.arrays import as_scalar, working_dtype
from .._backend.errors import NO_DATA
from .._backend.namespaces import NUMPY
from .._backend.noise import DOUBLE, precision_of
from .._backend.validation import check_matrix
from .._pca.pca import pca as plain_pca
from .._pca.request import Request, request_for
from .._pca.result import PCAResult
from .._sources import numbers_on_host
from .entrance import Plain, asked_for, checked, column_names, opened, stand_in
from .least_squares import product
from .operation import FACTOR, Arrays, Backward, Operation
from .solves import System, solved

_BY_COMPONENT = "components", "deviation", "explained_variance", "explained_variance_ratio", "singular_values"
_FIELDS = *_BY_COMPONENT, "mean", "scale"
_OTHERS, _OTHER_VARIANCES = FACTOR + "others", FACTOR + "other_variances"
# In roundings: variances this near are equal, and a loss that changes this little as two components turn is still.
_TIE = 64


def _reciprocal(xp: Foreign, values: Foreign, is_kept: Foreign) -> Foreign:
    return xp.where(is_kept, 1 / xp.where(is_kept, values, 1.0), 0.0)


def _outside(axes: Foreign, vectors: Foreign) -> Foreign:
    return vectors - (vectors @ axes.mT) @ axes


def _shifted_covariance(z: Foreign, axes: Foreign, shares: Foreign, largest: Foreign, *rest: Foreign) -> Foreign:
    """Outside the components, their own covariance less the whole one; within them, the `largest` variance.

    Theirs is diagonal, but a change that parts two equal variances need not keep it so.
    """
    outside, scores = _outside(axes, vectors := rest[-1]), axes @ z.mT
    shifted = ((scores * shares.mT) @ scores.mT) @ outside - ((outside @ z.mT) * shares.mT) @ z
    return _outside(axes, shifted) + largest * (vectors - outside)


def _resolved(xp: Foreign, _: Foreign, largest: Foreign, axes: Foreign, others: Foreign, *rest: Foreign) -> Foreign:
    """The inverse of that. Beyond all the components that the rows have, the covariance is zero."""
    inverse_gaps, beyond, vectors = rest
    outside = _outside(axes, vectors)
    along = outside @ others.mT
    found = (along * inverse_gaps) @ others + (vectors - outside) / largest
    return found if axes.shape[-2] + others.shape[-2] == axes.shape[-1] else found + beyond * (outside - along @ others)


def _turns(given: Backward, z: Foreign, shares: Foreign, axes: Foreign, variances: Foreign, g: Foreign) -> Foreign:
    """(..., k, p): the covariance's cotangent from that of the components is the sum of these rows times theirs."""
    xp, constant, eps = given.framework.xp, given.framework.constant, given.framework.xp.finfo(z.dtype).eps
    along, gaps, sizes = g @ axes.mT, variances - variances.mT, xp.maximum(variances, variances.mT)
    changes, lengths = along - along.mT, xp.sum(xp.abs(constant(g)), axis=-1, keepdims=True)
    is_rounding = (xp.abs(changes) <= _TIE * eps * (lengths + lengths.mT)) & (xp.abs(gaps) <= eps**0.5 * sizes)
    within = (0.5 * changes * _reciprocal(xp, gaps, (xp.abs(gaps) > _TIE * eps * sizes) & ~is_rounding)) @ axes

    own, others = constant(variances), given.outputs[_OTHER_VARIANCES][..., None, :]
    inverses = _reciprocal(xp, own - others, own - others > _TIE * eps * own), _reciprocal(xp, own, own > 0)
    largest = xp.where(own[..., :1, :] > 0, own[..., :1, :], 1.0)
    constants = [constant(shares), largest, constant(axes), given.outputs[_OTHERS], *inverses]
    return within + solved(
        given.framework,
        System(_shifted_covariance, partial(_resolved, xp)),
        [z, axes],
        constants,
        _outside(axes, g),
    )


def _rule(options: Arrays, given: Backward) -> Arrays:
    xp, x, has_data = given.framework.xp, given.inputs["X"], given.outputs["status"] != NO_DATA

    def usable(arrays: Arrays, name: str, otherwise: float = 0.0) -> Foreign:
        """(..., k, any), or for the mean and the scale (..., 1, p)."""
        values = (
            arrays[name]
            if name == "components"
            else arrays[name][..., None]
            if name in _BY_COMPONENT
            else arrays[name][..., None, :]
        )
        return xp.where(has_data[..., None, None], values, otherwise)

    out, bars = (
        partial(usable, given.outputs),
        {name: usable(given.cotangents, name) for name in given.cotangents if name in _FIELDS},
    )
    weights = given.inputs["weights"][..., None] if "weights" in given.inputs else xp.ones_like(x[..., :1])
    if "weights" in given.inputs or options["missing"] == "drop":
        weights = xp.where(
            xp.all(is_finite := xp.isfinite(x), axis=-1, keepdims=True) & ~xp.isnan(weights), weights, 0.0
        )
        x = xp.where(is_finite, x, 0.0)
    total = xp.sum(weights, axis=-2, keepdims=True)
    shares = weights * _reciprocal(xp, total - options["ddof"], has_data[..., None, None])
    scale = out("scale", 1.0) if options["standardize"] else 1.0
    factor = given.framework.as_array(options["column_weights"], x) if options["column_weights"] is not None else 1.0
    factor = (xp.astype(factor, x.dtype) if options["column_weights"] is not None else factor) / scale
    centred, axes, variances = x - out("mean"), out("components"), out("explained_variance")
    z = centred * factor

    of_variances = bars.get("explained_variance", xp.zeros_like(variances))
    for name in {"deviation", "singular_values"} & bars.keys():
        of_variances = of_variances + 0.5 * bars[name] * out(name) * _reciprocal(xp, variances, variances > 0)
    of_z = 0.0
    if "explained_variance_ratio" in bars:
        whole = xp.sum(shares * z * z, axis=(-2, -1), keepdims=True)
        of_ratios = bars["explained_variance_ratio"] * _reciprocal(xp, whole, whole > 0)
        of_variances = of_variances + of_ratios
        of_z = -2 * xp.sum(of_ratios * out("explained_variance_ratio"), axis=-2, keepdims=True) * z
    rows = of_variances * axes + (
        _turns(given, z, shares, axes, variances, bars["components"]) if "components" in bars else 0.0
    )
    of_z = shares * (product(xp, z, xp.concat([rows, axes], axis=-2).mT) @ xp.concat([axes, rows], axis=-2) + of_z)

    found = of_z * factor
    if options["standardize"]:
        of_scale = bars.get("scale", 0.0) - xp.sum(of_z * z, axis=-2, keepdims=True) / scale
        found = found + of_scale / scale * shares * centred
    if options["center"] and "mean" in bars:
        found = found + bars["mean"] * weights * _reciprocal(xp, total, has_data[..., None, None])
    return {"X": found}


def _without_members(x: Foreign, request: Request, with_factors: bool) -> Arrays:
    (*batch, n, p), k, dtype = x.shape, request.wanted, working_dtype(NUMPY, x)
    shapes = dict.fromkeys(_BY_COMPONENT, (k,)) | {"components": (k, p), "mean": (p,)}
    shapes |= {"scale": (p,)} if request.standardize else {}
    shapes |= {_OTHERS: (min(n, p) - k, p), _OTHER_VARIANCES: (min(n, p) - k,)} if with_factors else {}
    return {name: np.empty((*batch, *shape), dtype) for name, shape in shapes.items()} | {
        "status": np.empty(batch, "i1"),
        "nobs": np.empty(batch, "i8"),
    }


def _forward(plain: Plain, request: Request, options: Arrays, given: Arrays, with_factors: bool) -> Arrays:
    """A rule needs all the components, which the one decomposition gives."""
    x, xp, options = given["X"], namespace(given["X"]), options | {"weights": given.get("weights")}
    if not isinstance(request.n_components, Integral | None) and x.ndim > 2:
        raise ValueError(
            f"n_components is {request.n_components!r}, which needs the values of X to fix the result's shape; for a "
            "batch, or under jit or vmap, pass a count, such as the n_components of an earlier fit."
        )
    if options["missing"] == "fit" and not plain.is_own(x):
        raise NotImplementedError(
            "pca cannot be batched or compiled with missing='fit'; call it outside the transform."
        )
    if 0 in x.shape:
        return _without_members(
            np.broadcast_arrays(x, given.get("weights", x[..., 0])[..., None])[0], request, with_factors
        )
    if with_factors := with_factors and options["missing"] != "fit":
        options["solver"] = "auto" if options["solver"] == "randomized" else options["solver"]
    fit = plain(given, None if with_factors else request.n_components, **options)
    found = {
        name: xp.asarray(getattr(fit, name)) for name in (*_FIELDS, "status", "nobs") if getattr(fit, name) is not None
    }
    if not with_factors:
        return found
    count = request._replace(precision=precision_of(fit.mean)).keep(
        xp.reshape(fit.explained_variance_ratio, (-1, fit.n_components))
    )
    others = {_OTHERS: fit.components[..., count:, :], _OTHER_VARIANCES: fit.explained_variance[..., count:]}
    found |= {name: xp.where(xp.isnan(each), 0.0, each) for name, each in others.items()}
    return found | {name: found[name][(*[slice(None)] * (x.ndim - 2), slice(count))] for name in _BY_COMPONENT}


def pca(X: Foreign, n_components: Foreign, weights: Foreign, **options: Foreign) -> PCAResult:
    framework, inputs = opened({"X": X, "weights": weights})
    check_matrix(stand_in(inputs["X"]), "X")
    if (rows := checked(inputs).weights) is not None:
        inputs["weights"] = framework.xp.reshape(inputs["weights"], rows.shape[:-1])
    if options["column_weights"] is not None:
        options["column_weights"] = numbers_on_host(options["column_weights"], "column_weights").copy()
    request = request_for(
        as_scalar(n_components, "n_components"), options["standardize"], options["center"], options["ddof"], None
    )
    request = request.for_data(inputs["X"].shape[-2], inputs["X"].shape[-1], DOUBLE)
    plain, refusals = Plain(plain_pca, inputs), {"weights": "in weights; detach them, or use jax.lax.stop_gradient"}
    if options["missing"] == "fit":
        refusals[""] = "with missing='fit'; fill the gaps first, or pass missing='drop'"
    found = framework.run(
        Operation("pca", partial(_forward, plain, request, options), partial(_rule, options), _FIELDS, refusals),
        inputs,
    )
    arrays = {name: each for name, each in found.items() if not name.startswith(FACTOR)}
    arrays |= {"n_components": found["components"].shape[-2], "feature_names": column_names(framework, X)}
    return plain.result(PCAResult, asked_for(options) | {"column_weights": options["column_weights"]}, **arrays)
