"""Rows and columns are paired by position. These checks refuse labels that say otherwise."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from .._backend import Foreign
from .exits import as_index
from .labelled import Axis, Labelled, Names
from .saved import Saved, SavedAxis, in_memory

_Difference: TypeAlias = Literal["order", "labels"] | None
_Named: TypeAlias = tuple[str, Labelled, Axis]


def _difference(a: Foreign, b: Foreign) -> _Difference:
    """Between two indexes. A difference in length is left to the check of shapes."""
    if a is b or a is None or b is None:
        return None
    for lazy, other in ((a, b), (b, a)):
        if hasattr(type(lazy), "matches") and lazy.matches(other):
            return None
    a, b = in_memory(a), in_memory(b)
    if len(a) != len(b):
        return None
    if isinstance(a, tuple) or isinstance(b, tuple):
        return None if tuple(a) == tuple(b) else "order" if set(a) == set(b) else "labels"
    if a.equals(b):
        return None
    if a.nlevels != b.nlevels or not (a.isin(b).all() and b.isin(a).all()):
        return "labels"
    return None if a.astype(object).equals(b.astype(object)) else "order"  # only their dtypes may differ


def _only_counts(axis: Axis) -> bool:
    """Whether it may be the numbering that a frame gets by default, which says nothing about another library's."""
    return axis.dim is None and bool(in_memory(axis.index).dtype.kind == "i")


def _remedy(first: _Named, other: _Named, difference: _Difference) -> str:
    (first_name, _, first_axis), (name, given, axis) = first, other
    if difference == "labels" or not in_memory(axis.index).is_unique or "dask" in (first[1].library, given.library):
        unlabelled = f"{name}.values" if axis.dim is None else f"{name}.drop_vars({axis.index.name or axis.dim!r})"
        return f"give both the same labels in the same order, or pass {unlabelled} to pair them by position"
    if first_axis.dim is None:
        wanted = f"{first_name}.index"
    else:
        wanted = f"{first_name}[{first_axis.index.name or first_axis.dim!r}].values"
    if axis.dim is None:
        return f"align them with {name}.loc[{wanted}]"
    if axis.index.name in (None, axis.dim):
        return f"align them with {name}.loc[{{{axis.dim!r}: {wanted.removesuffix('.values')}.values}}]"
    return f"sort both by {axis.index.name!r}"


def _check_pair(first: _Named, other: _Named) -> None:
    (first_name, first_given, first_axis), (name, given, axis) = first, other
    difference = _difference(first_axis.index, axis.index)
    if difference == "labels" and first_given.library != given.library and any(map(_only_counts, (first_axis, axis))):
        return
    if difference:
        what = "index differs" if axis.dim is None else f"coordinate {axis.dim!r} differs"
        how = " in its order" if difference == "order" else ""
        raise ValueError(f"{name}'s {what} from {first_name}'s{how}; {_remedy(first, other, difference)}.")


def _is_chosen(dim: Foreign) -> bool:
    return dim is not None and not str(dim).startswith("dim_")  # xarray's default names say nothing


def _check_places(name: str, given: Labelled, first_name: str, first: Labelled) -> None:
    """A dimension that both have must play the same part in both."""
    for place, axis in enumerate(first.axes[: first.row + 1]):
        if (
            _is_chosen(axis.dim)
            and axis.dim in given.dims
            and given.dims.index(axis.dim) - given.row != place - first.row
        ):
            raise ValueError(
                f"{first_name} has the dimensions {first.dims} and {name} has {given.dims}, which do not line up; "
                "transpose one, or name the dimension of the rows with dim=."
            )


def check_same_rows(inputs: Mapping[str, Labelled]) -> None:
    """Of a call's inputs: their rows, their batch axes, and the columns of targets and weights."""
    labelled = {name: each for name, each in inputs.items() if each.axes}
    firsts: dict[int, _Named] = {}
    for name, given in labelled.items():
        _check_places(name, given, *next(iter(labelled.items())))
        for place, axis in enumerate(given.axes[: given.row + 1], start=-given.row):
            if axis.index is not None:
                _check_pair(firsts.setdefault(place, (name, given, axis)), (name, given, axis))
    if {"y", "weights"} <= labelled.keys():
        y, weights = labelled["y"], labelled["weights"]
        for target, axis in zip(y.columns, weights.columns, strict=False):
            if axis.dim is not None and axis.dim == target.dim:
                _check_pair(("y", y, target), ("weights", weights, axis))
            elif _difference(target.index, axis.index) == "order":
                raise ValueError("weights has y's columns in another order; select them in y's order.")


def _index_like(axis: Axis, fitted: SavedAxis) -> Foreign:
    if not fitted["levels"] or axis.index is None:
        return None
    if type(axis.index) is not tuple:
        return as_index(fitted)
    level = fitted["levels"][0]  # names from Polars or Arrow, whose users may not have pandas
    return None if "codes" in level else tuple(level["values"])


def check_same_order(name: str, given: Sequence[Axis], fitted: Sequence[SavedAxis], strict: bool) -> None:
    """Against some axes of a fit. Unless `strict`, other labels pass, and only the same in another order do not."""
    for axis, known in zip(given, fitted, strict=False):
        difference = _difference(axis.index, _index_like(axis, known))
        if difference == "order" or (difference and strict):
            what = "labels" if axis.dim is None else f"labels along {axis.dim!r}"
            how = "are in another order than the fit's" if difference == "order" else "differ from the fit's"
            raise ValueError(f"{name}'s {what} {how}; select those of the fit, in that order.")


def check_columns_as_fitted(name: str, given: Labelled, names: Names | None, fitted: Saved | None = None) -> None:
    if names is not None and given.column_names not in (None, tuple(names)):
        raise ValueError(
            f"{name} has the columns {given.column_names}, but the fit had {names}; select those, in that order."
        )
    if fitted is None or given.library != "xarray":
        return
    for place, axes in ((slice(given.row), fitted["batch"]), (slice(given.row + 1, None), fitted["columns"])):
        dims = [axis["dim"] for axis in axes]
        misplaced = any(_is_chosen(dim) and dim in given.dims and dim not in given.dims[place] for dim in dims)
        reordered = set(dims) == set(given.dims[place]) and dims != list(given.dims[place])
        if misplaced or reordered or (len(axes) > 1 and fitted["dim"] is not None and dims != list(given.dims[place])):
            raise ValueError(f"{name} has the dimensions {given.dims}; it needs {tuple(dims)} where the fit had them.")
        if len(given.axes[place]) == len(axes):
            check_same_order(name, given.axes[place], axes, strict=True)
