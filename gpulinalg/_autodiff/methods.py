"""What a result does with later inputs, in the framework's own operations."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._backend import Foreign, pytrees
from .._backend.results import Result
from .._backend.transforms import is_transformed
from .._backend.validation import check_flag, common_batch
from .._cur.result import CURResult, indices_of_rows
from .._pca.fields import PCAFields
from .._pca.projection import scaled_axes
from .._regression.fields import RegressionFields
from .._regression.prediction import check_targets
from .._regression.result import RegressionResult
from .._sources import enter_to_apply
from .entrance import framework_of, opened, stand_in
from .least_squares import product
from .operation import Arrays, Framework, Operation


def _in_common_dtype(xp: Foreign, arrays: Arrays, *names: str) -> Arrays:
    """That of these, where half precision counts as float32."""
    own = [arrays[name].dtype for name in names if xp.isdtype(arrays[name].dtype, "real floating")]
    dtype = xp.result_type(xp.float32, *own)
    return {name: xp.astype(each, dtype, copy=False) for name, each in arrays.items()}


def _affine(framework: Framework, name: str, x: Foreign, matrix: Foreign, before: Foreign, after: Foreign) -> Foreign:
    """`(x - before) @ matrix + after`. A row or a fit that is NaN gives NaN, but not to the others' gradients."""
    xp = framework.xp
    with enter_to_apply({name: stand_in(x)}) as call:
        call.check_applies(matrix.shape[-2])
        common_batch(**{name: call.first.shape[:-2], "the fit": tuple(matrix.shape[:-2])})
        x = xp.reshape(x, call.first.shape)
    x = x if before is None else x - before
    has_gap = xp.isnan(xp.sum(framework.constant(x), axis=-1, keepdims=True))
    is_lost = has_gap | xp.any(xp.isnan(matrix), axis=-2, keepdims=True)
    with framework.in_full_precision(x):
        found = product(xp, xp.where(has_gap, 0.0, x), xp.where(xp.isnan(matrix), 0.0, matrix))
    return xp.where(is_lost, xp.nan, found if after is None else found + after)


def _predicted(fit: RegressionFields, values: Arrays, keys: Foreign) -> tuple[Foreign, Foreign, Arrays]:
    if fit.groups is not None or fit.rolling or fit.fixed_effects is not None or any(each is not None for each in keys):
        raise NotImplementedError(
            "Predictions with groups, windows or absorb cannot be differentiated, batched or compiled."
        )
    framework, arrays = opened({"coef": fit.coef, "intercept": fit.intercept, **values})
    arrays = _in_common_dtype(framework.xp, arrays, "coef", *values)
    coef, intercept = (
        (arrays["coef"], arrays["intercept"])
        if fit.multi_target
        else (arrays["coef"][..., None, :], arrays["intercept"][..., None])
    )
    found = _affine(framework, "X", arrays["X"], coef.mT, None, intercept[..., None, :])
    return framework.xp, found if fit.multi_target else found[..., 0], arrays


def predict(self: RegressionFields, X: Foreign, groups: Foreign, absorb: Foreign) -> Foreign:
    return _predicted(self, {"X": X}, (groups, absorb))[1]


def residuals(self: RegressionFields, X: Foreign, y: Foreign, groups: Foreign, absorb: Foreign) -> Foreign:
    xp, values, arrays = _predicted(self, {"X": X, "y": y}, (groups, absorb))
    check_targets(self, tuple(arrays["y"].shape), tuple(values.shape))
    return xp.where(xp.isnan(difference := arrays["y"] - values), xp.nan, difference)


def _axes_of(
    fit: PCAFields, name: str, value: Foreign, whiten: bool, inverse: bool
) -> tuple[Framework, Foreign, Arrays]:
    if fit._doubt is not None and not inverse:
        raise NotImplementedError(
            "The transform of a pca with missing='fit' cannot be differentiated, batched or compiled."
        )
    own = {each: getattr(fit, each) for each in ("components", "mean", "deviation", "scale", "column_weights")}
    framework, arrays = opened({name: value, **own})
    xp, arrays = framework.xp, _in_common_dtype(framework.xp, arrays, name, "components")
    is_lost, deviation = xp.isnan(arrays["components"]), arrays["deviation"]
    axes = xp.where(is_lost, 0.0, arrays["components"])
    scale = xp.where(xp.isnan(arrays["scale"]), 1.0, arrays["scale"]) if "scale" in arrays else None
    axes, is_real = scaled_axes(axes, arrays.get("column_weights"), scale, deviation, inverse), deviation[..., None] > 0
    if check_flag(whiten, "whiten"):
        size = xp.where(is_real, deviation[..., None], 1.0)
        axes = xp.where(is_real, axes * size if inverse else axes / size, 0.0)
    return framework, xp.where(is_lost, xp.nan, axes), arrays


def transform(self: PCAFields, X: Foreign, whiten: bool) -> Foreign:
    framework, axes, arrays = _axes_of(self, "X", X, whiten, inverse=False)
    return _affine(framework, "X", arrays["X"], axes.mT, arrays["mean"][..., None, :], None)


def inverse_transform(self: PCAFields, Z: Foreign, whiten: bool) -> Foreign:
    framework, axes, arrays = _axes_of(self, "Z", Z, whiten, inverse=True)
    return _affine(framework, "Z", arrays["Z"], axes, None, arrays["mean"][..., None, :])


def reconstruct(self: CURResult, rows: Foreign) -> Foreign:
    """The value is that of the bases, and the gradient that of the three factors."""
    names = "C", "U", "R", "_left", "_right", *["_unit"] * (self.U.ndim > 2)
    framework, own = opened({name: getattr(self, name) for name in names})
    if rows is not None:
        rows = rows if framework.is_own(rows) and is_transformed(rows) else indices_of_rows(rows, own["C"].shape[-2])
        own |= {name: own[name][..., rows, :] for name in ("C", "_left")}
    with framework.in_full_precision(own["U"]):
        value, rough = own["_left"] @ own["_right"].mT, own["C"] @ own["U"] @ own["R"]
    value = value * (own["_unit"][..., None, None] if "_unit" in own else self._unit)
    return framework.constant(value) + (rough - framework.constant(rough))


@dataclass(eq=False)
class _Inference(Operation):
    def shapes(self, given: Arrays, with_factors: bool) -> Arrays:
        """A result is small, and one of ones shows them."""
        with warnings.catch_warnings(action="ignore"):
            found = self.forward({key: np.ones(each.shape, each.dtype) for key, each in given.items()}, False)
        return {key: np.asarray(each)[None][:0] for key, each in found.items()}


def answer(self: RegressionResult, name: str, function: Callable[[Foreign], Foreign], stacklevel: int) -> Foreign:
    """An array or a result that follows from a fit, and has no gradient."""
    (leaves, layout), outline = pytrees.flatten(self), list[Foreign]()
    framework = framework_of(leaves)[0]
    inputs = {str(i): each for i, each in enumerate(leaves) if framework.is_own(each)}
    others, kind = [None if str(i) in inputs else each for i, each in enumerate(leaves)], type(self)

    def forward(given: Arrays, _: bool) -> Arrays:
        fit = pytrees.unflatten(kind, layout, (given.get(str(i), each) for i, each in enumerate(others)))
        found = fit._answer(name, function)
        values, own = pytrees.flatten(found) if isinstance(found, Result) else ([found], None)
        outline[:] = type(found), own
        return {f"{name} ({i})" if own else name: each for i, each in enumerate(values)}

    found = framework.run(_Inference("a regression", forward), inputs)
    return (
        found[name]
        if outline[1] is None
        else pytrees.unflatten(outline[0], outline[1], (found[f"{name} ({i})"] for i in range(len(found))))
    )
