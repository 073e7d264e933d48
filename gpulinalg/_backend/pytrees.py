"""Results as trees of arrays, so that they can pass in and out of the transforms of JAX and PyTorch."""

import sys
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cache, partial

from .array_types import Foreign

# Beside those that are plain text, flags or counts, such fields hold no numbers to compute with. The second are arrays.
_NAMES, _LABELS = (
    ("feature_names", "cluster_names", "column_names", "param_names", "has_deficient", "_is_weighted"),
    ("_labels", "groups", "effect_labels", "_model"),
)


@dataclass(frozen=True)
class _Labels:
    """Equal only if it holds the very same object, since that may have arrays in it."""

    identity: int
    value: Foreign

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Labels) and self.identity == other.identity

    def __hash__(self) -> int:
        return self.identity


def _split(values: dict[Foreign, Foreign], fixed: Container[str], leaves: list[Foreign]) -> Foreign:
    """Gives all else, with `...` for each leaf. It goes by names, since a transform's leaves may be any object."""

    def layout_of(name: str, value: Foreign) -> Foreign:
        if value is None or name in fixed:
            return None, value
        if fixed is not _NAMES and name in _LABELS:
            return _Labels(id(value), value)
        if isinstance(value, dict):
            return _split(value, _NAMES, leaves)
        leaves.append(value)
        return ...

    return dict, tuple((name, layout_of(name, value)) for name, value in values.items())


def _joined(layout: Foreign, leaves: Iterator[Foreign]) -> Foreign:
    if layout is ...:
        return next(leaves)
    if isinstance(layout, _Labels):
        return layout.value
    return {key: _joined(each, leaves) for key, each in layout[1]} if layout[0] is dict else layout[1]


def flatten(result: Foreign) -> tuple[list[Foreign], Foreign]:
    """Its arrays and floats, and a hashable layout."""
    leaves: list[Foreign] = []
    fixed = {*_NAMES, *(field.name for field in fields(result) if field.type in (str, bool, int))}
    return leaves, _split({field.name: getattr(result, field.name) for field in fields(result)}, fixed, leaves)


def unflatten(kind: type, layout: Foreign, leaves: Iterable[Foreign]) -> Foreign:
    return kind(**_joined(layout, iter(leaves)))


@cache
def _register_with_jax(kind: type) -> None:
    sys.modules["jax.tree_util"].register_pytree_node(kind, flatten, partial(unflatten, kind))


@cache
def _register_with_torch(kind: type) -> None:
    sys.modules["torch.utils._pytree"].register_pytree_node(
        kind, flatten, lambda leaves, layout: unflatten(kind, layout, leaves)
    )


def register(kind: type) -> None:
    """With whichever of them has been imported."""
    for module, add in ("jax.tree_util", _register_with_jax), ("torch.utils._pytree", _register_with_torch):
        if hasattr(sys.modules.get(module), "register_pytree_node"):
            add(kind)
