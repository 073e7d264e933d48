"""Where scikit-learn's conventions meet ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .._backend.arrays import as_array, location, require_real, working_dtype
from .._backend.deferred import is_dask, is_sparse, is_stored
from .._backend.devices import requested_device
from .._backend.frames import check_same_columns, check_same_index, column_names, labels_to_numpy
from .._backend.namespaces import Array, to_host
from .._backend.placement import place
from .._backend.validation import check_columns, check_matrix
from .._sources.rowwise import affine

NO_TARGET: Any = "no_validation"


def _is_for_our_checks(X: Any) -> bool:
    """scikit-learn would refuse these, load them whole, or not name a column that it cannot use."""
    on_device = hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray)
    sparse_on_device = is_sparse(X) and hasattr(getattr(X, "data", None), "__cuda_array_interface__")
    return on_device or sparse_on_device or is_dask(X) or is_stored(X) or column_names(X) is not None


def on_host(value: Any) -> Array:
    """Targets, labels or predictions as a NumPy array."""
    if np.ma.is_masked(value):
        raise ValueError("y has masked entries, which count as NaN; leave their rows out.")
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return to_host(as_array(value, "y"))
    return None if value is None else np.asarray(labels_to_numpy(value))


def checked(estimator: Any, X: Any, y: Any = NO_TARGET, *, reset: bool, fitting: bool = True, **options: Any) -> Any:
    """`validate_data`. A fit finds bad values by itself, which saves a pass."""
    check_same_index(X=X, y=y)
    if reset:
        estimator._columns = column_names(X)
    elif not hasattr(estimator, "feature_names_in_"):  # scikit-learn checks only names that are strings
        check_same_columns(X, estimator._columns)
    if not _is_for_our_checks(X):
        X = as_array(X, "X") if isinstance(X, np.ma.MaskedArray) else X
        y = on_host(y) if hasattr(y, "__dlpack__") else y
        formats = {"accept_sparse": "csr", "dtype": "numeric" if hasattr(X, "dtype") else np.float64}
        return validate_data(estimator, X, y, reset=reset, ensure_all_finite=not fitting, **formats, **options)
    if column_names(X) is None:
        check_matrix(as_array(X, "X"), "X", batched=False)
    return validate_data(estimator, X, y, reset=reset, skip_check_array=True)


def checked_weights(sample_weight: Any, X: Any) -> Any:
    if isinstance(sample_weight, Number):
        return np.full(X.shape[0], sample_weight)
    if sample_weight is not None and as_array(sample_weight, "sample_weight").ndim != 1:
        raise ValueError(f"sample_weight has shape {np.shape(sample_weight)}; pass one weight for each row.")
    return sample_weight


def device_for(estimator: Any, X: Any) -> str | None:
    """Weights and targets follow X, since scikit-learn's tools make them on the host."""
    home = location(as_array(X, "X")) if hasattr(X, "__dlpack__") or is_sparse(X) else "cpu"
    return requested_device(estimator.device) or (home if home.startswith("cuda") else None)


def seed_of(random_state: Any) -> Any:
    return random_state.randint(2**31 - 1) if isinstance(random_state, np.random.RandomState) else random_state


@contextmanager
def all_or_nothing(estimator: Any, afresh: bool) -> Iterator[Any]:
    """Yields a copy to fit. The estimator changes only if that succeeds, and then in one step."""
    draft = copy(estimator)
    if afresh:
        draft.__dict__ = {
            k: v for k, v in vars(draft).items() if not k.endswith("_") and k not in ("_summary", "_deviation")
        }
    yield draft
    estimator.__dict__ = draft.__dict__


def apply(
    estimator: Any, X: Any, matrix: Array, before: Array = None, after: Array = None, squeeze: bool = False
) -> Array:
    """`(X - before) @ matrix + after`, in the array type of X."""
    with place(estimator.device or "auto", single_read=True, X=X) as (where, (x,)):
        require_real(X=x)
        check_columns(x, "X", matrix.shape[0])
        dtype = working_dtype(where.xp, x, matrix)
        result = affine(where, x, "X", *(None if a is None else where.put(a, dtype) for a in (matrix, before, after)))
        return where.give(result[..., 0] if squeeze else result)


class Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_for_use(self, X: Any) -> Any:
        check_is_fitted(self)
        return checked(self, X, reset=False, fitting=False)


class Incremental(Estimator):
    """After `partial_fit`, the attributes named in `_results` are worked out when one is first read."""

    _results: tuple[str, ...] = ()
    _summary: Any  # the stored `RunningSummary`; None after a fit that kept none

    def _finish(self) -> None:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name in self._results and vars(self).get("_summary") is not None and self._results[0] not in vars(self):
            self._finish()
        return object.__getattribute__(self, name)

    def _summary_so_far(self) -> dict[str, Any] | None:
        """Also drops the results, which the next rows outdate."""
        if "_summary" in vars(self) and self._summary is None:
            raise ValueError(
                "The last fit kept no summary of its wide or very large data; use partial_fit from the start."
            )
        for name in self._results:
            self.__dict__.pop(name, None)
        return vars(self).get("_summary")


class ScoredByR2:
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of the predictions for `X` (n, p) against `y`, on any device."""
        check_same_index(X=X, y=y)
        return float(r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight)))
