"""The axes of a PCA's arrays, with the input's labels."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from .._backend import Foreign, HostArray
from .._labels import (
    NOTHING,
    Backend,
    Names,
    Saved,
    SavedAxis,
    as_dataset,
    as_frame,
    axes_or_positions,
    axis_of_names,
    column_axes,
)


class Layout(NamedTuple):
    batch: list[SavedAxis]
    components: SavedAxis
    features: list[SavedAxis]
    coords: dict[Hashable, Foreign]

    @classmethod
    def of(cls, shape: tuple[int, ...], names: Names | None, labels: Saved | None) -> "Layout":
        """For components of this shape."""
        labels, (*batch, count, p) = labels or NOTHING, shape
        members, components = (
            axes_or_positions(labels["batch"], batch, "batch"),
            axis_of_names(range(count), "component"),
        )
        return cls(members, components, column_axes(names, labels["columns"], p), labels["coords"])

    def frame(self, backend: Backend, data: Mapping[str, HostArray] | HostArray) -> Foreign:
        """Of statistics by their names, or of an array like the components."""
        return as_frame(
            backend, [*self.batch, self.components], data, () if isinstance(data, Mapping) else self.features
        )

    def dataset(self, axes: Mapping[str, list[SavedAxis]], arrays: Mapping[str, Foreign]) -> Foreign:
        """Of the arrays that are not None and have axes here, besides those of the batch."""
        variables = {
            name: ([*self.batch, *own], arrays[name]) for name, own in axes.items() if arrays[name] is not None
        }
        return as_dataset(variables, self.coords)
