"""A model that cannot be traced: it is called on NumPy arrays, and its derivatives are finite differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray
from .._backend.arrays import to_numpy
from .._backend.interrupts import check_wanted
from .._backend.noise import EPS
from .._kernels.curves import Box

# A step is too long if the slope changes by the first share over it, which costs the derivative that share squared.
# It is too short if rounding is the second share of the difference.
_MOST_BEND, _MOST_NOISE = 1e-4, 1e-9
_RESIZE, _MOST_RESIZES = 30.0, 8
_ALIKE = 1e-12  # values that a model gives for a batch and for one member of it


class Function:
    """It is given all members at once, as long as that gives what it does for them one at a time."""

    def __init__(self, model: Callable[..., Foreign], is_tuple: bool, shared_x: Foreign = None) -> None:
        self._model, self._is_tuple, self._shared_x = model, is_tuple, shared_x
        self._broadcasts, self.eps = True, EPS

    def _called(self, x: list[HostArray], params: Foreign, shape: tuple[int, ...]) -> HostArray:
        given = self._shared_x if self._shared_x is not None else tuple(x) if self._is_tuple else x[0]
        values = np.asarray(to_numpy(self._model(given, *params)))
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The model gives {values.dtype}; return real numbers, such as a magnitude or a real part.")
        if values.shape not in (shape, ()):
            raise ValueError(
                f"The model gives the shape {values.shape}; return one value for each point, {shape[-1:]}."
            )
        self.eps = max(self.eps, float(np.finfo(values.dtype).eps)) if values.dtype.kind == "f" else self.eps
        return np.broadcast_to(values, shape).astype(float)

    def _of_member(self, x: list[HostArray], params: HostArray, n: int, member: int) -> HostArray:
        check_wanted()
        try:
            return self._called([each if each.ndim == 1 else each[member] for each in x], params[member], (n,))
        except ArithmeticError:  # which NumPy's arithmetic would give as a value
            return np.full(n, np.nan)

    def __call__(self, x: list[HostArray], params: HostArray, n: int) -> HostArray:
        """(members, n), for (members, p)."""
        members, checked = len(params), sorted({0, len(params) // 2, len(params) - 1})
        if self._broadcasts and members > len(checked):
            alone = np.array([self._of_member(x, params, n, member) for member in checked])
            try:
                together = self._called(x, params.T.copy()[:, :, None], (members, n))
            except Exception:  # as from `if`, or from the `math` module
                together = None
            if together is not None and np.allclose(together[checked], alone, _ALIKE, 0, equal_nan=True):
                return together
            self._broadcasts = False
        return np.array([self._of_member(x, params, n, member) for member in range(members)])


class _Slope(NamedTuple):
    derivative: HostArray  # (members, n)
    bend: HostArray  # (members,), relative to it, like the next
    noise: HostArray


def _slope(
    at: Callable[[HostArray], HostArray], value: HostArray, own: HostArray, step: HostArray, box: Box, eps: float
) -> _Slope:
    """From two more points, on one side where a bound is in the way."""
    a = (own + np.where(own - step >= box.lower, -step, 2 * step) - own)[:, None]
    b = (own + np.where(own + step <= box.upper, step, -2 * step) - own)[:, None]
    to_a, to_b = ((at(own + each[:, 0]) - value) / each for each in (a, b))
    derivative = (to_a * b - to_b * a) / (b - a)
    size, bend, rounding = (
        np.linalg.norm(np.where(np.isfinite(value), each, 0), axis=1) for each in (derivative, to_a - to_b, eps * value)
    )
    return _Slope(derivative, bend / size, rounding / step / size)


def _derivative(
    function: Function, x: list[HostArray], params: HostArray, value: HostArray, box: Box, j: int
) -> HostArray:
    """`box` is of this parameter. The step follows the model's own scale, which the parameter's size need not tell."""
    size = np.maximum(abs(params[:, j]), np.where(box.start == 0, 1, abs(box.start)))
    longest, derivative = np.minimum(size, (box.upper - box.lower) / 4), np.zeros(value.shape)
    step, (some,) = np.minimum(function.eps ** (1 / 3) * size, longest), np.nonzero(longest > 0)
    coarseness = (function.eps / EPS) ** (1 / 3)

    def at(changed: HostArray) -> HostArray:
        moved = params[some]
        moved[:, j] = changed
        return function([each if each.ndim == 1 else each[some] for each in x], moved, value.shape[1])

    for _ in range(_MOST_RESIZES):
        if not len(some):
            break
        own = Box._make(each[some] for each in box)
        derivative[some], bend, noise = _slope(at, value[some], params[some, j], step[some], own, function.eps)
        is_long = ~(bend <= np.maximum(_MOST_BEND * coarseness, _RESIZE * noise)) & derivative[some].any(axis=1) | (
            bend == np.inf
        )
        is_short = (
            ~is_long
            & (noise > _MOST_NOISE * coarseness**2)
            & ~(bend > np.maximum(_MOST_BEND * coarseness / _RESIZE, _RESIZE * noise))
        )
        is_short &= step[some] * _RESIZE <= longest[some]
        step[some] *= np.where(is_long, 1 / _RESIZE, _RESIZE)
        some = some[is_long | is_short]
    return derivative


def evaluate(
    function: Function, box: Box, n: int, places: HostArray, params: HostArray, x: list[HostArray]
) -> list[HostArray]:
    """The values, and the derivative by each parameter."""
    value, boxes = function(x, params, n), (Box._make(each[places, j] for each in box) for j in range(params.shape[1]))
    return [value, *(_derivative(function, x, params, value, own, j) for j, own in enumerate(boxes))]
