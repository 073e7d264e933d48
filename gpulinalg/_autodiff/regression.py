"""`lstsq` and `ols`."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import Foreign, namespace, to_host
from .._backend.errors import RANK_DEFICIENT
from .._backend.transforms import is_transformed
from .._labels import each_beside
from .._regression import lstsq as plain_lstsq
from .._regression.method import KEEP_FACTOR
from .._regression.ols import ols as plain_ols
from .._regression.penalties import check_by_fit
from .._regression.result import RegressionResult
from .entrance import Plain, asked_for, checked, column_names, for_each_member, opened, stand_in, with_axes
from .factors import LACKS_RANK, ROOT, design_factors
from .least_squares import Solution, gradients
from .operation import FACTOR, Arrays, Backward, Framework, Operation

_OF_OLS = (
    "coef",
    "intercept",
    "stderr",
    "intercept_stderr",
    "rsquared",
    "residual_ss",
    "nobs",
    "df_resid",
    "rank",
    "status",
)
_WITH_RCOND = {"": "with rcond, which truncates singular values; leave it out, or use ols with alpha"}


def as_columns(framework: Framework, arrays: Arrays, is_raw: bool = False) -> tuple[Arrays, Foreign]:
    """A design, its targets and any weights, each with the axes of its batch and two more; and their `Problem`."""
    problem = checked(arrays, is_raw)
    sources = filter(None, (problem.x, problem.y, problem.weights))
    return {
        name: framework.xp.reshape(arrays[name], each.shape) for name, each in zip(arrays, sources, strict=True)
    }, problem


def _solution(given: Backward, is_solved: Foreign, x: Foreign, **parts: Foreign) -> Solution:
    root, lacks = given.outputs[ROOT], given.outputs[LACKS_RANK][..., None, :]
    return Solution(**parts, x=given.framework.xp.where(is_solved, x, 0.0), root=root, lacks_rank=lacks)


def cotangent_of(given: Backward, name: str, is_solved: Foreign) -> Foreign:
    """Of an output that is (..., k), as a row; or None."""
    return (
        None
        if name not in given.cotangents
        else given.framework.xp.where(is_solved, given.cotangents[name][..., None, :], 0.0)
    )


def _lstsq_rule(plain: Plain, given: Backward) -> Arrays:
    xp, x = given.framework.xp, given.outputs["solution"]
    is_solved = given.outputs["status"][..., None, None] <= RANK_DEFICIENT
    fit = _solution(
        given,
        is_solved,
        x,
        **given.inputs,
        weights=None,
        penalty=xp.zeros_like(x[..., :1, :1]),
        centre=False,
        may_lack_rank=plain.may_lack_rank,
    )
    of_x = xp.where(is_solved, given.cotangents.get("solution", xp.zeros_like(x)), 0.0)
    return gradients(given.framework, fit, of_x, None, cotangent_of(given, "residual_ss", is_solved), given.wanted)


def as_lstsq_result(plain: Plain, found: Arrays, is_single: bool, options: Arrays) -> plain_lstsq.LstsqResult:
    arrays = {name: found[name][..., 0] if is_single else found[name] for name in ("solution", "residual_ss")}
    return plain.result(
        plain_lstsq.LstsqResult, asked_for(options), **arrays, rank=found["rank"], status=found["status"]
    )


def lstsq(a: Foreign, b: Foreign, rcond: float | None, solver: Foreign, device: str | None) -> plain_lstsq.LstsqResult:
    framework, arrays = opened({"a": a, "b": b})
    inputs, problem = as_columns(framework, arrays, is_raw=True)

    def forward(given: Arrays, with_factors: bool) -> Arrays:
        design, is_real = given["a"], "complex" not in str(given["a"].dtype) + str(given["b"].dtype)
        keeps = with_factors and is_real and design.shape[-2] >= design.shape[-1]
        fit, inverse = plain(given, given["b"], rcond, solver, device, keeps)
        found = {name: getattr(fit, name) for name in ("solution", "residual_ss", "rank", "status")}
        if with_factors and is_real:
            penalty = namespace(design).zeros((1,) * (design.ndim - 1))
            found |= design_factors(design, None, penalty, False, fit.rank[..., None], inverse, fit.solution.dtype)
        return found

    plain, refusals = Plain(plain_lstsq.with_inverse, inputs), _WITH_RCOND if rcond else {}
    if any("complex" in str(each.dtype) for each in inputs.values()):
        refusals = {"": "for complex numbers; solve for their real and imaginary parts as one real problem"}
    found = framework.run(
        Operation("lstsq", forward, partial(_lstsq_rule, plain), ("solution", "residual_ss"), refusals), inputs
    )
    plain.own = plain.own and plain.own[0]
    return as_lstsq_result(plain, found, problem.single_target, {"solver": solver, "device": device})


def _weights_in_use(xp: Foreign, x: Foreign, y: Foreign, weights: Foreign, drop: bool) -> Foreign:
    """With zeros for the rows that have gaps. None stays, unless it must not."""
    if not drop:
        return weights
    has_gap = xp.any(xp.isnan(x), axis=-1, keepdims=True) | xp.isnan(y)
    return xp.astype(~has_gap, x.dtype) if weights is None else xp.where(has_gap | xp.isnan(weights), 0.0, weights)


def _ols_rule(plain: Plain, centre: bool, drop: bool, alpha: float, given: Backward) -> Arrays:
    xp, x, y, coef = given.framework.xp, given.inputs["X"], given.inputs["y"], given.outputs["coef"].mT
    weights = _weights_in_use(xp, x, y, given.inputs.get("weights"), drop)
    is_solved, is_complete = given.outputs["status"][..., None, :] <= RANK_DEFICIENT, None
    if weights is not None:  # since a row of no weight may hold anything
        is_complete = xp.all(is_finite := xp.isfinite(x), axis=-1, keepdims=True) & xp.isfinite(y)
        x, y = xp.where(is_finite, x, 0.0), xp.where(xp.isfinite(y), y, 0.0)
    elif centre:
        weights = xp.ones_like(x[..., :1])
    penalty = given.inputs.get("alpha", xp.full_like(coef[..., :1, :1], alpha))
    fit = _solution(
        given,
        is_solved,
        coef,
        a=x,
        b=y,
        weights=weights,
        penalty=penalty,
        centre=centre,
        may_lack_rank=plain.may_lack_rank,
    )
    of_coef = (
        xp.where(is_solved, given.cotangents["coef"].mT, 0.0) if "coef" in given.cotangents else xp.zeros_like(coef)
    )
    of_intercept, of_squares = (cotangent_of(given, name, is_solved) for name in ("intercept", "residual_ss"))
    names = {"X": "a", "y": "b", "weights": "weights", "alpha": "penalty"}
    found = gradients(
        given.framework,
        fit,
        of_coef,
        of_intercept if centre else None,
        of_squares,
        [names[each] for each in given.wanted],
    )
    if "weights" in found:
        found["weights"] = xp.where(is_complete & ~xp.isnan(given.inputs["weights"]), found["weights"], 0.0)
    return {name: found[names[name]] for name in given.wanted}


def _ols_forward(plain: Plain, is_single: bool, options: Arrays, given: Arrays, with_factors: bool) -> Arrays:
    x, y, weights, xp = given["X"], given["y"], given.get("weights"), namespace(given["X"])
    penalty: Foreign = (
        given["alpha"][..., 0, :] if "alpha" in given else xp.full((1,) * (x.ndim - 1), float(options["alpha"]))
    )
    alpha = float(penalty.reshape(())) if penalty.size == 1 else penalty[..., 0] if is_single else penalty
    keeps = (
        KEEP_FACTOR if with_factors and penalty.size == 1 and x.shape[-2] >= x.shape[-1] else options["keep_covariance"]
    )
    own = {
        "weights": weights[..., 0] if is_single and weights is not None else weights,
        "alpha": alpha if "alpha" in given else options["alpha"],
        "keep_covariance": keeps,
    }
    y = for_each_member(y, penalty.shape[:-1])
    fit = plain(given, y[..., 0] if is_single else y, **options | own)
    names = [*_OF_OLS, *["n_clusters"] * (options["clusters"] is not None)]
    found = {
        name: xp.expand_dims(xp.asarray(getattr(fit, name)), x.ndim - 2) if is_single else getattr(fit, name)
        for name in names
        if getattr(fit, name) is not None
    }
    if with_factors:
        weights = (
            _weights_in_use(xp, x.astype(float, copy=False), y, weights, True)
            if options["missing"] == "drop"
            else weights
        )
        inverse = (fit._covariance or {}).get("inverse") if keeps is KEEP_FACTOR else None
        found |= design_factors(x, weights, penalty, fit.fit_intercept, found["rank"], inverse, fit.coef.dtype)
    if plain.own and keeps is KEEP_FACTOR and alpha:  # which has no errors to keep
        plain.own = replace(plain.own, _covariance={})
    return found


def _has_cluster(options: Arrays, n: int) -> Foreign:
    """Which rows have, if `missing` leaves any out for the lack of one; otherwise None."""
    if is_transformed(*(given if isinstance(given := options["clusters"], list | tuple) else [given])):
        raise NotImplementedError(
            "clusters cannot be batched or traced; pass a NumPy array, made outside the function."
        )
    columns = each_beside(None, given, "clusters") if options["missing"] == "drop" else []
    known = [to_host(keys.ranks) >= 0 for keys in columns if keys.has_nulls and keys.rows == n]
    return np.all(known, axis=0) if known else None


def ols(X: Foreign, y: Foreign, weights: Foreign, **options: Foreign) -> RegressionResult:
    for name in filter(lambda name: options[name] is not None, ("absorb", "dim")):
        raise NotImplementedError(
            f"ols cannot be differentiated, batched or compiled with {name}; leave it out, or pass plain arrays."
        )
    is_number = isinstance(options["alpha"], int | float)
    framework, arrays = opened({"X": X, "y": y, "weights": weights, "alpha": None if is_number else options["alpha"]})
    xp, alphas = framework.xp, arrays.pop("alpha", None)
    inputs, problem = as_columns(framework, arrays)
    if options["clusters"] is not None and (is_known := _has_cluster(options, problem.x.shape[-2])) is not None:
        mask = framework.as_array(is_known[:, None], like := inputs["X"])
        inputs["weights"] = xp.where(mask, inputs.get("weights", xp.ones_like(like[..., :1])), 0.0)
    if alphas is not None:
        check_by_fit(problem, stand_in(alphas), None, "alpha")
        alphas = alphas[..., None] if problem.single_target else alphas
        inputs["alpha"] = with_axes(xp, alphas, problem.x.ndim - 1)[..., None, :]
    plain, centre = Plain(plain_ols, inputs), bool(options["fit_intercept"])
    rule = partial(_ols_rule, plain, centre, options["missing"] == "drop", options["alpha"] if is_number else 0.0)
    forward = partial(_ols_forward, plain, problem.single_target, options | ({} if is_number else {"alpha": 0.0}))
    operation = Operation(
        "ols", forward, rule, ("coef", "intercept", "residual_ss"), _WITH_RCOND if options["rcond"] else {}
    )
    found = {name: each for name, each in framework.run(operation, inputs).items() if not name.startswith(FACTOR)}
    if problem.single_target:
        found = {name: xp.squeeze(each, axis=problem.x.ndim - 2) for name, each in found.items()}
    about = {
        "fit_intercept": centre,
        "multi_target": not problem.single_target,
        "cov_type": options["cov_type"],
        "rolling": False,
        "_is_weighted": weights is not None or not is_number or bool(options["alpha"]),  # either leaves no likelihood
    }
    return plain.result(RegressionResult, asked_for(options) | about, **found, feature_names=column_names(framework, X))
