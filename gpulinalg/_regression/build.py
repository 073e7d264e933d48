"""From a regression's statistics to its result."""

from typing import TypeVar

from .._backend import Array, Foreign, namespace
from .._backend.arrays import move
from .._labels import Saved
from .._sources import Problem
from .fields import KeptCovariance
from .method import Method
from .result import RegressionResult
from .row_keys import check_some_fit_has_clusters, names_of

Result = TypeVar("Result", bound=RegressionResult)


def build_result(
    problem: Problem,
    method: Method,
    arrays: dict[str, Array],
    leading: tuple[int, ...],
    solver: str,
    labels: Saved | None,
    has_deficient: bool,
    kind: type[Result] = RegressionResult,  # type: ignore[assignment]
    **extras: Foreign,
) -> Result:
    """From `statistics`, whose members hold either all k targets or, k in a row, one each. Labels go back on."""
    call, xp = problem.call, problem.call.where.xp
    shape = leading if problem.single_target else (*leading, problem.k)

    def per_fit(values: Array) -> Foreign:
        if values.shape[1] != arrays["coef"].shape[1]:
            values = xp.repeat(values, arrays["coef"].shape[1], axis=1)
        return call.first.give(xp.reshape(values, shape + values.shape[2:]))

    home, is_kept = call.first.like, KeptCovariance.__optional_keys__.__contains__
    kept: Foreign = {name: move(arrays[name], namespace(home), home.device) for name in filter(is_kept, arrays)}
    if "n_clusters" in arrays:
        check_some_fit_has_clusters(arrays["n_clusters"])
    return kind(
        **{name: per_fit(values) for name, values in arrays.items() if not is_kept(name)},
        cluster_names=names_of(call, "clusters") if "clusters" in call.key_lists else None,
        _covariance=kept | {"has_deficient": has_deficient} if kept else kept if method.options.alpha else None,
        fit_intercept=method.options.centre,
        multi_target=not problem.single_target,
        cov_type=method.covariance.name,
        feature_names=call.columns,
        solver=solver,
        device=call.where.name,
        _labels=labels,
        _is_weighted="weights" in call.inputs,
        **extras,
    )
