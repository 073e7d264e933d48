"""A model that cannot be traced: it is called on NumPy arrays, and its derivatives are finite differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._backend import Foreign, HostArray, take_members
from .._backend.arrays import to_numpy
from .._backend.interrupts import check_wanted
from .._backend.noise import EPS
from .._kernels.curves import Box
from .model import Form

# A step is too long if the slope changes by the first share over it, which costs the derivative that share squared.
# It is too short if rounding is the second share of the difference.
_MOST_BEND, _MOST_NOISE = 1e-4, 1e-9
_RESIZE, _MOST_RESIZES = 30.0, 8
_LINEAR_SPAN = 0.01  # of a parameter's size: a step over which any curvature shows
_ALIKE = 1e-12  # values that a model gives for a batch and for one member of it


class Function:
    """It is given all members at once, as long as that gives what it does for them one at a time."""

    def __init__(self, model: Callable[..., Foreign], form: Form) -> None:
        self._model, self._form, self._broadcasts, self.eps = model, form, True, EPS

    def _called(self, x: list[HostArray], params: Foreign, shape: tuple[int, ...]) -> HostArray:
        values = np.asarray(to_numpy(self._model(self._form.packed(x), *params)))
        if values.dtype.kind not in "biuf":
            raise TypeError(f"The model gives {values.dtype}; return real numbers, such as a magnitude or a real part.")
        if values.shape != shape:
            raise ValueError(
                f"The model gives the shape {values.shape}; return one value for each point, {shape[-1:]}. "
                "If it takes several predictors, pass them as a tuple."
            )
        self.eps = max(self.eps, float(np.finfo(values.dtype).eps)) if values.dtype.kind == "f" else self.eps
        return values.astype(float)

    def _of_member(self, x: list[HostArray], params: HostArray, n: int, member: int) -> HostArray:
        check_wanted()
        try:
            return self._called([each if each.ndim == 1 else each[member] for each in x], params[member], (n,))
        except ArithmeticError:  # which NumPy's arithmetic would give as a value
            return np.full(n, np.nan)
        except Exception as error:
            error.add_note(
                "The model was given NumPy arrays of all the points. In place of `if` on those, use np.where."
            )
            raise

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


class _Along:
    """One parameter's changes from a point. `box` is of all of them."""

    def __init__(
        self, function: Function, x: list[HostArray], params: HostArray, value: HostArray, box: Box, j: int
    ) -> None:
        self._function, self._x, self._params, self._value, self._j = function, x, params, value, j
        self._box = own = Box._make(each[:, j] for each in box)
        self.size = np.maximum(abs(params[:, j]), np.where(own.start == 0, 1, abs(own.start)))
        self.longest = np.minimum(self.size, (own.upper - own.lower) / 4)

    def _at(self, some: HostArray, change: HostArray) -> HostArray:
        moved = self._params[some]
        moved[:, self._j] += change
        return self._function([each if each.ndim == 1 else each[some] for each in self._x], moved, self._value.shape[1])

    def slope(self, some: HostArray, step: HostArray) -> _Slope:
        """For some members, from two more points, on one side where a bound is in the way."""
        own, value = self._params[some, self._j], self._value[some]
        a = own + np.where(own - step >= self._box.lower[some], -step, 2 * step) - own
        b = own + np.where(own + step <= self._box.upper[some], step, -2 * step) - own
        to_a, to_b = ((self._at(some, each) - value) / each[:, None] for each in (a, b))
        derivative = (to_a * b[:, None] - to_b * a[:, None]) / (b - a)[:, None]
        sizes = derivative, to_a - to_b, self._function.eps * value
        size, bend, rounding = (np.linalg.norm(np.where(np.isfinite(value), each, 0), axis=1) for each in sizes)
        return _Slope(derivative, bend / size, rounding / step / size)

    def derivative(self) -> HostArray:
        """The step follows the model's own scale, which the parameter's size need not tell."""
        eps, derivative = self._function.eps, np.zeros(self._value.shape)
        step, (some,) = np.minimum(eps ** (1 / 3) * self.size, self.longest), np.nonzero(self.longest > 0)
        most_bend, most_noise = _MOST_BEND * (eps / EPS) ** (1 / 3), _MOST_NOISE * (eps / EPS) ** (2 / 3)
        for _ in range(_MOST_RESIZES):
            if not len(some):
                break
            derivative[some], bend, noise = self.slope(some, step[some])
            is_bent = ~(bend <= np.maximum(most_bend, _RESIZE * noise)) & derivative[some].any(axis=1)
            is_long = is_bent | (bend == np.inf)
            may_grow = ~(bend > np.maximum(most_bend / _RESIZE, _RESIZE * noise)) & (
                step[some] * _RESIZE <= self.longest[some]
            )
            step[some] *= np.where(is_long, 1 / _RESIZE, _RESIZE)
            some = some[is_long | (may_grow & (noise > most_noise))]
        return derivative

    def nonlinearity(self) -> HostArray:
        _, bend, noise = self.slope(np.arange(len(self.size)), _LINEAR_SPAN * self.longest)
        return np.where(bend <= _RESIZE * noise, 0.0, 1.0)


def with_nonlinearity(function: Function, x: list[HostArray], box: Box, n: int) -> Box:
    value = function(x, box.start, n)
    along = (_Along(function, x, box.start, value, box, j) for j in range(box.start.shape[1]))
    return box._replace(nonlinearity=np.stack([each.nonlinearity() for each in along], axis=1))


def evaluate(
    function: Function, box: Box, n: int, places: HostArray, params: HostArray, x: list[HostArray]
) -> list[HostArray]:
    """The values, and the derivative by each parameter."""
    value, own = function(x, params, n), take_members(box, places)
    return [value, *(_Along(function, x, params, value, own, j).derivative() for j in range(params.shape[1]))]
