"""Recording what a user's function does with NumPy's entrywise functions, by calling it on stand-ins."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType
from typing import NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._backend import Foreign, HostArray
from .._backend.arrays import to_numpy
from .programs import COMPARISONS, LOGIC, OPERATORS, Step

_LARGEST_MULTIPLIED_POWER = 16


class NotTraceableError(Exception):
    """Its message says what the function did."""


def _is_flag(value: Foreign) -> bool:
    return value.is_flag if isinstance(value, Expression) else np.asarray(to_numpy(value)).dtype == bool


class Recording:
    """Equal steps are recorded once. The function's own numbers become inputs, so new ones need no new compile."""

    def __init__(self, columns: int = 0) -> None:
        self.places: dict[Step, int] = {}
        self.constants: list[float] = []
        self.arrays: list[HostArray] = []  # the function's own, which follow so many `columns` of x
        self._columns = columns

    def step(self, name: str, *operands: Foreign) -> "Expression":
        """Of expressions; or a literal's number, or an input's position."""
        key = (name, *(each.place if isinstance(each, Expression) else each for each in operands))
        is_array = name == "x" or any(getattr(each, "is_array", False) for each in operands)
        return Expression(self, self.places.setdefault(key, len(self.places)), name in COMPARISONS | LOGIC, is_array)

    def literal(self, value: float) -> "Expression":
        return self.step("literal", float(value))

    def taken_in(self, value: Foreign) -> "Expression":
        if isinstance(value, np.ndarray) and value.dtype == object and value.size == 1:  # as `asarray` makes of one
            value = value.item()
        if isinstance(value, Expression):
            return value
        array = np.asanyarray(to_numpy(value))
        if array.dtype.kind not in "biuf" or array.ndim > 1 or np.ma.is_masked(array):
            raise NotTraceableError(
                f"it computes with a {type(value).__name__} of {array.dtype} and shape {array.shape}"
            )
        if array.size == 1:
            self.constants.append(float(array.item()))
            return self.step("constant", len(self.constants) - 1)
        self.arrays.append(np.array(array, float))
        return self.step("x", self._columns + len(self.arrays) - 1)

    def number(self, value: Foreign) -> "Expression":
        found = self.taken_in(value)
        return self.step("where", found, self.literal(1), self.literal(0)) if found.is_flag else found

    def flag(self, value: Foreign) -> "Expression":
        found = self.taken_in(value)
        return found if found.is_flag else self.step("not_equal", found, self.literal(0))

    def apply(self, name: str, *operands: Foreign) -> "Expression":
        if name == "where":
            return self.step(name, self.flag(operands[0]), *map(self.number, operands[1:]))
        if all(map(_is_flag, operands)):  # as in NumPy
            name = {"add": "logical_or", "multiply": "logical_and"}.get(name, name)
        return self.step(name, *map(self.flag if name in LOGIC else self.number, operands))


def _power(a: Foreign, b: Foreign) -> Foreign:
    """`pow` takes many times as long as a product or `exp`."""
    if isinstance(a, int | float) and a > 0:
        return np.exp(b * math.log(a))
    recording = _recording_of(a, b)
    exponent = float(b) if isinstance(b, int | float | np.integer | np.floating) else math.nan
    if not (0 < abs(exponent) <= _LARGEST_MULTIPLIED_POWER and (2 * exponent).is_integer()):
        return recording.apply("pow", a, b)
    factors = [recording.number(a)] * int(abs(exponent)) + [recording.apply("sqrt", a)] * bool(exponent % 1)
    product = reduce(operator.mul, factors)
    return product.copy() if exponent > 0 else recording.literal(1) / product


def _select(conditions: Foreign, choices: Foreign, default: Foreign = 0) -> Foreign:
    pairs = zip(conditions[::-1], choices[::-1], strict=True)
    return reduce(lambda rest, pair: np.where(pair[0], pair[1], rest), pairs, default)


def _clip(a: Foreign, least: Foreign = None, most: Foreign = None) -> Foreign:
    a = a if least is None else np.maximum(a, least)
    return a if most is None else np.minimum(a, most)


def _full_like(a: "Expression", value: Foreign, dtype: Foreign = None) -> "Expression":
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise NotTraceableError(f"it makes an array of {np.dtype(dtype)}")
    return Expression(a.recording, a.recording.number(value).place, False, a.is_array)


# NumPy's and SciPy's names for the steps, and then their functions that are made of those.
_SAME_NAMES = ["sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc"]
_STEPS = {name: name for name in [*OPERATORS, *COMPARISONS, *LOGIC, *_SAME_NAMES, "floor", "hypot", "where"]}
_STEPS |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_STEPS |= {"absolute": "abs", "fabs": "abs"}
_COMPOSED: dict[str, Callable[..., Foreign]] = {
    "positive": lambda a: a.copy(),
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "power": _power,
    "float_power": _power,
    "exp2": lambda a: np.exp(a * math.log(2)),
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "sinc": lambda a: np.where(a == 0, 1, np.sin(angle := math.pi * a) / angle),
    "expit": lambda a: 1 / (1 + np.exp(-a)),
    "ndtr": lambda a: a.recording.apply("erfc", a / -math.sqrt(2)) / 2,
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "maximum": lambda a, b: np.where((a < b) | (b != b), b, a),
    "minimum": lambda a, b: np.where((b < a) | (b != b), b, a),
    "sign": lambda a: np.where(a > 0, 1, np.where(a < 0, -1, 0 * a)),
    "heaviside": lambda a, at_zero: np.where(a == 0, at_zero, a > 0),
    "ceil": lambda a: -np.floor(-a),
    "clip": _clip,
    "select": _select,
    "polyval": lambda terms, a: reduce(lambda total, term: total * a + term, terms, np.zeros_like(a)),
    "full_like": _full_like,
    "zeros_like": partial(_full_like, value=0),
    "ones_like": partial(_full_like, value=1),
    "ravel": lambda a: a,
}
_OF_FLAGS = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}


def _recording_of(*operands: Foreign) -> Recording:
    return next(each.recording for each in operands if isinstance(each, Expression))


def _called(name: str, *operands: Foreign, **options: Foreign) -> Foreign:
    if name in _OF_FLAGS and all(map(_is_flag, operands)):
        name = _OF_FLAGS[name]
    if name in _COMPOSED:
        return _COMPOSED[name](*operands, **options)
    if name not in _STEPS or options or (name == "where" and len(operands) == 1):
        raise NotTraceableError(f"it calls {name}{' with options' * bool(options)}")
    return _recording_of(*operands).apply(_STEPS[name], *operands)


class Expression(NDArrayOperatorsMixin):
    """Stands for a parameter, for x, or for what was made of those. It has no shape and no values."""

    def __init__(self, recording: Recording, place: int, is_flag: bool, is_array: bool) -> None:
        self.recording, self.place, self.is_flag, self.is_array = recording, place, is_flag, is_array

    def __array_ufunc__(self, ufunc: Foreign, method: str, *operands: Foreign, **options: Foreign) -> Foreign:
        (out,) = options.pop("out", [None])
        if method != "__call__" or not (out is None or out is operands[0] is self):
            raise NotTraceableError(f"it calls {ufunc.__name__} on whole arrays, or writes into one")
        found = _called(ufunc.__name__, *operands, **options)
        if out is None or not self.is_array:
            return found
        self.place, self.is_flag = found.place, found.is_flag  # `+=` changes an array under all its names
        return self

    def __array_function__(self, function: Foreign, _: Foreign, operands: Foreign, options: Foreign) -> Foreign:
        return _called(function.__name__, *operands, **options)

    def __array_namespace__(self, api_version: str | None = None) -> ModuleType:
        return np

    def __getattr__(self, name: str) -> Foreign:
        """NumPy looks for its functions as methods of what an array of objects holds."""
        if name in _STEPS or name in _COMPOSED:
            return partial(_called, name, self)
        raise AttributeError(f"it takes an array's {name}")

    def copy(self) -> "Expression":
        return Expression(self.recording, self.place, self.is_flag, self.is_array)

    flatten = copy

    def __bool__(self) -> NoReturn:
        raise NotTraceableError("it branches on a value, with `if`, `min` or `max`")

    def __float__(self) -> NoReturn:
        raise NotTraceableError("it takes a plain number from a value, as the `math` module and `dtype=float` do")
