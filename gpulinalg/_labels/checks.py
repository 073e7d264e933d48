"""Rows and columns are paired by position. These checks refuse labels that say otherwise."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from .._backend import Foreign
from .differences import Difference, are_same_times, comparable, difference, is_default, is_displaced
from .exits import as_index
from .labelled import Axis, Labelled, Names, in_memory
from .saved import Saved, SavedAxis, saved_coords

BY_ROW = "weights", "offset"  # inputs that have a number for each row, or for each row of each target


class _Side(NamedTuple):
    """One axis of one argument."""

    name: str
    given: Labelled
    axis: Axis

    @property
    def label(self) -> Hashable:
        """The coordinate that a DataArray's index comes from."""
        return self.axis.index.name or self.axis.dim


def _say_nothing(first: _Side, other: _Side) -> bool:
    """Whether two sets of labels that differ need not be of the same things, or are only written differently."""
    sides = first, other
    a, b = indexes = [in_memory(side.axis.index) for side in sides]
    of_frames = [index for side, index in zip(sides, indexes, strict=True) if side.axis.dim is None]
    if not of_frames:  # a coordinate that is no dimension's own is comparable only with its namesake
        return first.label != other.label and any(side.label != side.axis.dim for side in sides)
    if len(of_frames) == 2:
        return "dask" in (first.given.library, other.given.library) and is_default(a) and is_default(b)
    if are_same_times(a, b) or are_same_times(b, a):
        return True
    return is_default(a) or is_default(b) or (of_frames[0].dtype.kind == "i" and a.dtype.kind != b.dtype.kind)


def _remedy(first: _Side, other: _Side, how: Difference) -> str:
    name, axis, libraries = other.name, other.axis, {first.given.library, other.given.library}
    if how == "labels" or not in_memory(axis.index).is_unique or "dask" in libraries:
        by_position = f"{name}.values" if axis.dim is None else f"{name}.drop_vars({other.label!r})"
        by_position = f"{name}.set_axis({first.name}.index)" if libraries == {"pandas"} else by_position
        return f"give both the same labels in the same order, or pass {by_position} to pair them by position"
    wanted = f"{first.name}.index" if first.axis.dim is None else f"{first.name}[{first.label!r}].values"
    if axis.dim is None:
        return f"align them with {name}.loc[{wanted}]"
    if other.label == axis.dim:
        return f"align them with {name}.loc[{{{axis.dim!r}: {wanted.removesuffix('.values')}.values}}]"
    return f"sort both by {other.label!r}"


def _check_pair(first: _Side, other: _Side) -> None:
    how = difference(first.axis.index, other.axis.index)
    if how == "order" or (how and not _say_nothing(first, other)):
        what = "index differs" if other.axis.dim is None else f"coordinate {other.label!r} differs"
        order = " in its order" * (how == "order")
        raise ValueError(f"{other.name}'s {what} from {first.name}'s{order}; {_remedy(first, other, how)}.")


def _is_chosen(dim: Foreign) -> bool:
    return dim is not None and not str(dim).startswith("dim_")  # xarray's default names say nothing


def _by_place(given: Labelled) -> dict[int, Axis]:
    """The rows are at 0, with the batch axes before them."""
    return dict(enumerate(given.axes, start=-given.row))


def _check_places(first_name: str, first: Labelled, name: str, given: Labelled) -> None:
    """A dimension that both have must play the same part in both."""
    places = {axis.dim: min(place, 1) for place, axis in _by_place(first).items() if _is_chosen(axis.dim)}
    if any(places.get(axis.dim, min(place, 1)) != min(place, 1) for place, axis in _by_place(given).items()):
        raise ValueError(
            f"{first_name} has the dimensions {first.dims} and {name} has {given.dims}, which do not line up; "
            "transpose one, or name the dimension of the rows with dim=."
        )


def check_same_coords(name: str, given: Labelled, others: Mapping[Hashable, Foreign], whose: str) -> None:
    """Where a dimension has no index, other coordinates tell its entries apart, as on a curved grid.

    `others` are as in `Saved`.
    """
    for label, (dims, values, _) in others.items():
        if values is None or given.coords is None or label not in given.coords:
            continue
        own = given.coords[label].variable
        if set(own.dims) == set(dims) and not set(dims) <= set(given.coords.indexes):
            own = own.transpose(*dims).to_base_variable()
            if own.shape == values.shape and not own.equals(type(own)(dims, values)):
                raise ValueError(
                    f"{name}'s coordinate {label!r} differs from {whose}'s; give both the same labels in the same "
                    f"order, or pass {name}.drop_vars({label!r}) to pair them by position."
                )


def check_same_rows(inputs: Mapping[str, Labelled]) -> None:
    """Of a call's inputs: their rows, their batch axes, and the columns of targets and weights.

    Every pair is compared, since labels that say nothing of two others do not make those agree.
    """
    labelled = {name: each for name, each in inputs.items() if each.axes}
    for (first_name, first), (name, given) in combinations(labelled.items(), 2):
        _check_places(first_name, first, name, given)
        for ours, theirs in zip(first.axes[first.row :: -1], given.axes[given.row :: -1], strict=False):
            if tuple not in (type(ours.index), type(theirs.index)):  # a batch's rows may be a frame's columns
                _check_pair(_Side(first_name, first, ours), _Side(name, given, theirs))
        if given.coords is not None:
            shared = first.dims[: None if first_name == "y" and name in BY_ROW else first.row + 1]
            check_same_coords(name, given, saved_coords([first], shared), first_name)
    y_name = "b" if "b" in labelled else "y"
    for name in filter(labelled.__contains__, BY_ROW if y_name in labelled else ()):
        y, given = labelled[y_name], labelled[name]
        for target, axis in zip(y.columns, given.columns, strict=False):
            if axis.dim is not None and axis.dim == target.dim:
                _check_pair(_Side(y_name, y, target), _Side(name, given, axis))
            elif (how := difference(target.index, axis.index)) and (
                how == "order" or is_displaced(target.index, axis.index)
            ):
                raise ValueError(f"{name} has {y_name}'s columns in another order; select them in {y_name}'s order.")


def _index_like(axis: Axis, fitted: SavedAxis) -> Foreign:
    if not fitted["levels"] or axis.index is None:
        return None
    if type(axis.index) is not tuple:
        return as_index(fitted)
    level = fitted["levels"][0]  # names from Polars or Arrow, whose users may not have pandas
    return None if "codes" in level else tuple(level["values"])


def check_same_order(
    name: str,
    given: Sequence[Axis],
    fitted: Sequence[SavedAxis],
    only_if: Callable[[Foreign, Foreign], bool] | None = None,
) -> None:
    """Against some axes of a fit. Its labels in another order never pass, and other labels only by `only_if`."""
    for axis, known in zip(given, fitted, strict=False):
        how = difference(axis.index, index := _index_like(axis, known))
        if how == "order" or (how and (only_if is None or only_if(axis.index, index))):
            what = "labels" if axis.dim is None else f"labels along {axis.dim!r}"
            fault = "are in another order than the fit's" if how == "order" else "differ from the fit's"
            raise ValueError(f"{name}'s {what} {fault}; select those of the fit, in that order.")


def _are_positions(names: Names | None, others: Names | None) -> bool:
    """Whether these are the default labels, and the others not just the same ones reordered."""
    return names is not None and tuple(names) == tuple(range(len(names))) and set(names) != set(others or ())


def check_columns_as_fitted(
    name: str, given: Labelled, names: Names | None, fitted: Saved | None = None, fitted_dims: Sequence[Hashable] = ()
) -> None:
    """An estimator has `fitted_dims` and no `fitted`. As in scikit-learn, it takes a frame with default labels."""
    own, fitted_dims = given.column_names, [axis["dim"] for axis in fitted["columns"]] if fitted else fitted_dims
    if given.library == "xarray" or any(dim is not None for dim in fitted_dims):
        own = None if _are_positions(own, names) or _are_positions(names, own) else own
    elif fitted is None and _are_positions(own, names):
        own = None
    if names is not None and own not in (None, tuple(names)) and comparable(own) != comparable(names):
        remedy = "select those, in that order"
        if not given.columns:  # a series, whose name is that of its one column
            remedy = f"pass that one, or {name}.rename({names[0]!r})"
        if given.columns or len(names) == 1:  # otherwise the check of shapes has the better remedy
            raise ValueError(f"{name} has the columns {own}, but the fit had {names}; {remedy}.")
    if fitted is None or given.library != "xarray":
        return
    for place, axes in ((slice(given.row), fitted["batch"]), (slice(given.row + 1, None), fitted["columns"])):
        dims = [axis["dim"] for axis in axes]
        misplaced = any(_is_chosen(dim) and dim in given.dims and dim not in given.dims[place] for dim in dims)
        reordered = set(dims) == set(given.dims[place]) and dims != list(given.dims[place])
        if misplaced or reordered or (len(axes) > 1 and fitted["dim"] is not None and dims != list(given.dims[place])):
            raise ValueError(f"{name} has the dimensions {given.dims}; it needs {tuple(dims)} where the fit had them.")
        if len(given.axes[place]) == len(axes):
            check_same_order(name, given.axes[place], axes)
