"""The keys that a regression takes beside its rows, checked."""

from collections.abc import Hashable

import numpy as np

from .._backend import Array, HostArray, cast, full, is_on_host, namespace
from .._backend.arrays import at_home, move
from .._labels import Keys, factorize
from .._sources import Call, Problem, Source

_MOST_KEYS = 9  # that anyone would list


def check_keys(problem: Problem, keys: Keys, name: str) -> None:
    if len(keys.codes) != (n := problem.x.shape[-2]):
        are_names = keys.labels.dtype.kind == "U" and len(keys.codes) == len(keys.labels) <= _MOST_KEYS
        remedy = "give one for each row" + ", or for several keys their columns and not their names" * are_names
        raise ValueError(f"X has {n} rows, but {name} has {len(keys.codes)} labels; {remedy}.")
    if not len(keys.labels):
        raise ValueError(f"{name} is missing in every row; give some rows a label.")
    if not problem.drop and keys.codes[row := keys.codes.argmin()] < 0:
        raise ValueError(f"{name}[{row}] is missing; pass missing='drop' to leave such rows out.")


def names_of(call: Call, argument: str) -> tuple[Hashable, ...]:
    """Of its key columns: their own, or their positions unless those tell them apart."""
    names = [keys.name for keys in call.key_lists[argument]]
    names = [j if name is None else name for j, name in enumerate(names)]
    return tuple(names if len(set(names)) == len(names) else range(len(names)))


def checked_columns(problem: Problem, argument: str) -> dict[str, Keys]:
    """By the names that a message gives them."""
    columns, names = problem.call.key_lists[argument], names_of(problem.call, argument)
    if not columns:
        raise ValueError(f"{argument} has no key columns; pass some, or leave it out.")
    shown = {argument + f"[{name!r}]" * (len(names) > 1): keys for name, keys in zip(names, columns, strict=True)}
    for name, keys in shown.items():
        check_keys(problem, keys, name)
    return shown


def without_rows(problem: Problem, left_out: HostArray) -> Problem:
    """With weight zero on these."""
    like = (problem.weights or problem.x).like
    with at_home(like):
        xp, mask = namespace(like), left_out.reshape(*[1] * (problem.x.ndim - 2), -1, 1)
        weights = cast(problem.weights.read(), xp.float64) if problem.weights else full((), 1, like)
        return problem._replace(weights=Source(xp.where(move(mask, xp, like.device), 0.0, weights)))


def with_clusters(problem: Problem) -> Problem:
    """With the `keys` that the estimator for clusters takes, if the call has any. They lie beside the design."""
    if "clusters" not in problem.call.key_lists:
        return problem
    columns = checked_columns(problem, "clusters")
    if len(columns) > 2:
        raise ValueError(f"clusters has {len(columns)} key columns; pass one or two.")
    for name, keys in columns.items():
        if len(keys.labels) < 2:
            raise ValueError(f"{name} has a single cluster, and clustered errors need two or more; use a finer key.")
    codes = [keys.codes for keys in columns.values()]
    if any(each.min() < 0 for each in codes):
        problem, codes = without_rows(problem, np.min(codes, axis=0) < 0), [np.maximum(each, 0) for each in codes]
    if len(codes) == 2 and len((pairs := factorize(codes[0] * (codes[1].max() + 1) + codes[1])).labels) < len(
        pairs.codes
    ):
        codes.append(pairs.codes)
    matrix = codes[0][:, None] if len(codes) == 1 else np.stack(codes, axis=1)
    return problem._replace(keys=Source(matrix if is_on_host(problem.x.like) else problem.call.where.put(matrix)))


def check_some_fit_has_clusters(counts: Array) -> None:
    """Among fits that do, one with a single cluster just has no errors."""
    if 0 not in counts.shape and int(namespace(counts).max(counts)) == 1:
        raise ValueError(
            "Each fit's rows are in a single cluster, and clustered errors need two or more; use a finer key."
        )
