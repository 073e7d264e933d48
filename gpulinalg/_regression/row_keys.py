"""The keys that a regression takes beside its rows, checked."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from operator import or_

from .._backend import Array, cast, full, is_on_host, namespace, to_host
from .._backend.arrays import at_home, move
from .._kernels import ordering
from .._labels import DeviceKeys, Keys, factorize, ranks_of
from .._sources import Call, Problem, Source

_MOST_KEYS = 9  # that anyone would list


def check_keys(problem: Problem, keys: Keys, name: str) -> None:
    if keys.rows != (n := problem.x.shape[-2]):
        are_names = keys.labels.dtype.kind == "U" and keys.rows == len(keys.labels) <= _MOST_KEYS
        remedy = "give one for each row" + ", and pass the columns themselves, not a list of their names" * are_names
        raise ValueError(f"X has {n} rows, but {name} has {keys.rows} labels; {remedy}.")
    if keys.has_nulls and not len(keys.labels):
        raise ValueError(f"{name} is missing in every row; give some rows a label.")
    if keys.has_nulls and not problem.drop:
        row = int(namespace(keys.ranks).argmin(keys.ranks))
        raise ValueError(f"{name}[{row}] is missing; pass missing='drop' to leave such rows out.")


def order_of_rows(keys: Keys, put: Callable[[Array], Array]) -> Array:
    """By label, after those that have none. Keys on the host are sorted where `put` puts their codes."""
    return keys.order if isinstance(keys, DeviceKeys) else ordering.order_of(put(keys.codes), keys.counts)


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


def together(arrays: Sequence[Array]) -> list[Array]:
    """On a device, if any of them is."""
    like = next((each for each in arrays if not is_on_host(each)), arrays[0])
    return [move(each, namespace(like), like.device) for each in arrays]


def without_nulls(problem: Problem, columns: Iterable[Keys]) -> Problem:
    """With weight zero on the rows that have a null key."""
    if not (nulls := [keys.ranks < 0 for keys in columns if keys.has_nulls]):
        return problem
    like, left_out = (problem.weights or problem.x).like, reduce(or_, together(nulls))
    mask = left_out[(None,) * (problem.x.ndim - 2) + (..., None)]
    with at_home(like):
        xp = namespace(like)
        weights = cast(problem.weights.read(), xp.float64) if problem.weights else full((), 1, like)
        return problem._replace(weights=Source(xp.where(move(mask, xp, like.device), 0.0, weights)))


def _pairs(first: Array, second: Array) -> list[Array]:
    """A key for each pair of those, unless the host can see that every row has its own."""
    if not is_on_host(first):
        return [ranks_of(first * first.shape[0] + second)]
    pairs = factorize(first * (to_host(second).max() + 1) + second)
    return [pairs.codes] * (len(pairs.labels) < pairs.rows)


def with_clusters(problem: Problem) -> Problem:
    """With the `keys` that the estimator for clusters takes, if the call has any. They lie beside the design."""
    if "clusters" not in problem.call.key_lists:
        return problem
    columns = checked_columns(problem, "clusters")
    if len(columns) > 2:
        raise ValueError(f"clusters has {len(columns)} key columns; pass one or two.")
    for name, keys in columns.items():
        if not keys.has_several:
            raise ValueError(
                f"{name} has a single cluster, and clustered errors need two or more; use smaller clusters."
            )
    ranks = together([keys.ranks + (keys.ranks < 0) if keys.has_nulls else keys.ranks for keys in columns.values()])
    matrix = ranks[0][:, None] if len(ranks) == 1 else namespace(ranks[0]).stack([*ranks, *_pairs(*ranks)], axis=1)
    problem = without_nulls(problem, columns.values())
    return problem._replace(keys=Source(matrix if is_on_host(problem.x.like) else problem.call.where.put(matrix)))


def check_some_fit_has_clusters(counts: Array) -> None:
    """Among fits that do, one with a single cluster just has no errors."""
    if 0 not in counts.shape and int(namespace(counts).max(counts)) == 1:
        raise ValueError(
            "Each fit's rows are in a single cluster, and clustered errors need two or more; use smaller clusters."
        )
