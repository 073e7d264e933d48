"""The statuses, errors and warnings that users see."""

from collections.abc import Callable
from enum import IntEnum
from operator import eq, ge, gt, le, lt, ne

from .array_types import Foreign


def _as_int(compare: Callable[[int, Foreign], Foreign]) -> Callable[[int, Foreign], Foreign]:
    return lambda status, other: compare(int(status), other)


class Status(IntEnum):
    """What became of one problem in a call.

    Attributes
    ----------
    OK
        Solved.
    RANK_DEFICIENT
        The solution is not unique; an unbounded regression gives the one of least norm.
    NO_DATA
        Too few rows were left. The result is NaN.
    FAILED
        The solver that was asked for could not do it, or an iteration did not end. The result is NaN, except that
        `pca` and `curve_fit` give their last step.
    SEPARATED
        A `glm` has no estimate, since its likelihood grows without end along some direction. The result is NaN.

    Examples
    --------
    >>> gl.Status(gl.lstsq([[1.0], [2.0]], [2.0, 4.0]).status).name
    'OK'
    """

    OK = 0
    RANK_DEFICIENT = 1
    NO_DATA = 2
    FAILED = 3
    SEPARATED = 4

    def __array_ufunc__(self, ufunc: Foreign, method: str, *inputs: Foreign, **options: Foreign) -> Foreign:
        # CuPy refuses subclasses of int, so `result.status == Status.OK` would raise on a GPU.
        return getattr(ufunc, method)(*(int(a) if isinstance(a, Status) else a for a in inputs), **options)

    # Dask leaves a comparison to any operand that has the method above.
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_as_int, (eq, ne, lt, le, gt, ge))
    __hash__ = int.__hash__


# The same as plain numbers, which every array library takes.
OK, RANK_DEFICIENT, NO_DATA, FAILED, SEPARATED = map(int, Status)
TRY_NEXT = SEPARATED + 1  # a solver's word for a problem that it leaves to the next; users never see it


class DeviceUnavailableError(RuntimeError):
    """A device was asked for by name and cannot be used. The message says why.

    Examples
    --------
    >>> try:
    ...     gl.pca([[0.0], [1.0]], device="cuda:99")
    ... except gl.DeviceUnavailableError:
    ...     print("no such GPU")
    no such GPU
    """


class RankWarning(UserWarning):
    """Some problems in a call were rank-deficient or failed. Their ``status`` says which.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gl.RankWarning):
    ...     int(gl.lstsq([[1.0, 1.0], [2.0, 2.0]], [2.0, 4.0]).rank)
    1
    """


class ConvergenceWarning(UserWarning):
    """A call fell short of its accuracy, in an iteration or by the rounding of its input. The message says why.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=gl.ConvergenceWarning):
    ...     gl.pca(np.diag(np.arange(30.0)), 2, solver="randomized").solver
    'randomized'
    """


class SeparationWarning(UserWarning):
    """Some fits of a `glm` have no estimate, as when a column tells the outcomes apart. Their ``status`` says which.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gl.SeparationWarning):
    ...     gl.Status(gl.glm([1.0, 2.0, 3.0, 4.0], [0, 0, 1, 1], "binomial").status).name
    'SEPARATED'
    """


class UndefinedWarning(UserWarning):
    """Some results are NaN, though no fit failed: the data does not define them. The message says why.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gl.UndefinedWarning):
    ...     gl.ols([0.0, 1.0], [1.0, 3.0]).stderr  # two points leave no residual
    array([nan])
    """


class GapWarning(UserWarning):
    """`pca` with ``missing="drop"`` left out more than half of the rows.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gl.GapWarning):
    ...     int(gl.pca([[0.0], [1.0], [np.nan], [np.nan], [np.nan]], missing="drop").nobs)
    2
    """


class GridWarning(UserWarning):
    """Cross-validation chose an end of its penalties, so a better one may lie beyond them.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=gl.GridWarning):
    ...     float(gl.ridge_cv([0.0, 1.0, 2.0, 3.0], [0.0, 1.0, 2.0, 3.0], [1, 2, 3]).alpha)
    1.0
    """


class TracingWarning(UserWarning):
    """The model of a large `curve_fit` cannot be compiled, so the call is slow. The message says what it does.

    Examples
    --------
    >>> import math, warnings
    >>> with warnings.catch_warnings(action="ignore", category=gl.TracingWarning):
    ...     gl.curve_fit(lambda x, k: x * math.exp(k), [1.0, 2.0], [1.0, 2.0], [1.0]).params.round(6) + 0
    array([0.])
    """


class TooFewRowsError(ValueError):
    """Whoever holds the input adds what left so few."""


class UnusableValueError(Exception):
    """A summary shows a NaN, an infinity or a negative weight. Whoever holds the input finds its place."""
