"""Checks of arguments, with messages that name the cause and the remedy."""

import sys
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral, Rational, Real
from typing import Literal, Protocol, TypeAlias, get_args

import numpy as np

from .array_types import Array, Foreign
from .arrays import as_scalar, is_complex

# Such a matrix takes 5 GB, a factorisation holds several, and cuSOLVER's eigensolver fails beyond it.
_LARGEST_WORKSPACE_SIDE = 25_000

Missing: TypeAlias = Literal["raise", "drop"]
MissingOrFit: TypeAlias = Literal["raise", "drop", "fit"]


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


def check_option(value: object, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}.")


def check_missing(missing: Missing) -> Missing:
    check_option(missing, "missing", get_args(Missing))
    return missing


def check_flag(value: object, name: str) -> bool:
    if not isinstance(value := as_scalar(value, name), bool | np.bool_):
        raise TypeError(f"{name} is {value!r}; pass True or False.")
    return bool(value)


def check_count(value: object, name: str, most: float = sys.float_info.max, limit: str = "", least: int = 1) -> int:
    """A whole number from `least` to `most`; `limit` says what `most` is."""
    value = as_scalar(value, name)
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, Integral):
        raise TypeError(f"{name} is {value!r}; pass a whole number.")
    count = int(value)
    if not least <= count <= most:
        bound = f"at least {least}" if count < least else f"at most {most}"
        allowed = f"from {least} to {most}, {limit}" if limit else bound
        raise ValueError(f"{name} is {count}; it must be {allowed}.")
    return count


def is_number(value: object) -> bool:
    """Python counts truth values as integers, and NumPy its durations."""
    return isinstance(value, Real | Decimal) and not isinstance(value, bool | np.timedelta64)


def check_non_negative(value: Foreign, name: str) -> float:
    if not is_number(value := as_scalar(value, name)):
        raise TypeError(f"{name} is {value!r}; pass a number.")
    exact: Foreign = value if isinstance(value, Rational) else float(value)  # `float` raises for a huge integer
    if not 0 <= exact <= sys.float_info.max:
        raise ValueError(f"{name} is {value}; it must be finite and not negative.")
    return float(value)


def check_positive(value: Foreign, name: str) -> float:
    if not (number := check_non_negative(value, name)):
        raise ValueError(f"{name} is 0; it must be positive.")
    return number


def check_real(like: Array, name: str) -> None:
    if is_complex(like):
        raise TypeError(f"{name} is complex, which only lstsq takes; pass its real part or magnitude.")


def generator(rng: Foreign, fresh: bool = False) -> np.random.Generator:
    """Without a seed, sketches repeat and samples are `fresh`."""
    try:
        return np.random.default_rng(0 if rng is None and not fresh else as_scalar(rng, "rng"))
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng is {rng!r}; pass a non-negative seed or a numpy.random.Generator.") from error


def check_matrix(array: Shaped, name: str, *, batched: bool = True, may_be_empty: bool = False) -> None:
    if len(array.shape) < 2:
        raise ValueError(
            f"{name} has shape {array.shape}, but needs an axis of rows and one of columns; "
            f"use np.reshape({name}, (-1, 1)) for one column or np.reshape({name}, (1, -1)) for one row."
        )
    if len(array.shape) > 2 and not batched:
        raise ValueError(f"{name} has shape {array.shape}; pass one matrix at a time.")
    if 0 in array.shape[-2:] and not may_be_empty:
        raise ValueError(f"{name} has shape {array.shape}; it needs at least one row and one column.")


def common_batch(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    if len(distinct := set(shapes.values())) == 1:
        return distinct.pop()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{shape} in {name}" for name, shape in shapes.items())
        raise ValueError(f"The batch axes are {listed}; each must have equal lengths, or length 1.") from None


def check_workspace(side: int, what: str, alternative: str) -> None:
    if side > _LARGEST_WORKSPACE_SIDE:
        raise ValueError(
            f"{what} needs a dense {side:,} x {side:,} matrix, above the limit of {_LARGEST_WORKSPACE_SIDE:,} "
            f"a side; {alternative}."
        )
