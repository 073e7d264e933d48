"""Where scikit-learn's conventions meet ours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from numbers import Number

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .._backend import Foreign, HostArray, to_host
from .._backend.arrays import is_foreign_array, location
from .._backend.devices import requested_device
from .._backend.validation import check_matrix
from .._labels import check_same_columns, check_same_index, column_names, labels_to_numpy
from .._sources import Call, as_source, enter, is_plain, lies_off_host
from .._summaries import Kept

NO_TARGET = "no_validation"


def on_host(value: Foreign) -> Foreign:
    """Targets, labels or predictions as a NumPy array."""
    if np.ma.is_masked(value):
        raise ValueError("y has masked entries, which count as NaN; leave their rows out.")
    if is_foreign_array(value):
        return to_host(as_source(value, "y").read())
    return None if value is None else np.asarray(labels_to_numpy(value))


def checked(
    estimator: Foreign, X: Foreign, y: Foreign = NO_TARGET, *, reset: bool, fitting: bool = True, **options: Foreign
) -> Foreign:
    """`validate_data`. A fit finds bad values by itself, which saves a pass."""
    check_same_index({"X": X, "y": y})
    if reset:
        estimator._columns = column_names(X)
    elif not hasattr(estimator, "feature_names_in_"):  # scikit-learn checks only names that are strings
        check_same_columns(X, estimator._columns)
    if is_plain(X):  # scikit-learn would refuse the others, load them whole, or not name a column that it cannot use
        X = as_source(X, "X").read() if isinstance(X, np.ma.MaskedArray) else X
        y = on_host(y) if hasattr(y, "__dlpack__") else y
        formats = {"accept_sparse": "csr", "dtype": "numeric" if hasattr(X, "dtype") else np.float64}
        return validate_data(estimator, X, y, reset=reset, ensure_all_finite=not fitting, **formats, **options)
    if column_names(X) is None:
        check_matrix(as_source(X, "X"), "X", batched=False)
    return validate_data(estimator, X, y, reset=reset, skip_check_array=True)


def device_for(estimator: Foreign, X: Foreign) -> str | None:
    """Weights and targets follow X, since scikit-learn's tools make them on the host."""
    home = location(as_source(X, "X").like) if lies_off_host(X) else "cpu"
    return requested_device(estimator.device) or (home if home.startswith("cuda") else None)


def entered(estimator: Foreign, X: Foreign, weights: Foreign, **targets: Foreign) -> AbstractContextManager[Call]:
    if isinstance(weights, Number):
        weights = np.full(X.shape[0], weights)
    elif weights is not None and as_source(weights, "sample_weight").ndim != 1:
        raise ValueError(f"sample_weight has shape {np.shape(weights)}; pass one weight for each row.")
    return enter(device_for(estimator, X), {"X": X, **targets, "weights": weights})


def seed_of(random_state: Foreign) -> Foreign:
    return random_state.randint(2**31 - 1) if isinstance(random_state, np.random.RandomState) else random_state


@contextmanager
def all_or_nothing(estimator: Foreign, afresh: bool) -> Iterator[Foreign]:
    """Yields a copy to fit. The estimator changes only if that succeeds, and then in one step."""
    draft = copy(estimator)
    if afresh:
        draft.__dict__ = {
            k: v for k, v in vars(draft).items() if not k.endswith("_") and k not in ("_summary", "_deviation")
        }
    yield draft
    estimator.__dict__ = draft.__dict__


def apply(estimator: Foreign, X: Foreign, matrix: HostArray, **options: Foreign) -> Foreign:
    """`(X - before) @ matrix + after`, in the array type of X."""
    with enter(estimator.device or "auto", {"X": X}, single_read=True) as call:
        return call.apply(matrix, matrix, **options)


class Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Foreign:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_for_use(self, X: Foreign) -> Foreign:
        check_is_fitted(self)
        return checked(self, X, reset=False, fitting=False)


class Incremental(Estimator):
    """After `partial_fit`, the attributes named in `_results` are worked out when one is first read."""

    _results: tuple[str, ...] = ()
    _summary: Foreign  # a `Kept`; None after a fit that kept none

    def _finish(self) -> None:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Foreign:
        if name in self._results and vars(self).get("_summary") is not None and self._results[0] not in vars(self):
            self._finish()
        return object.__getattribute__(self, name)

    def _summary_so_far(self) -> Kept | None:
        """Also drops the results, which the next rows outdate."""
        if "_summary" in vars(self) and self._summary is None:
            raise ValueError(
                "The last fit kept no summary of its wide or very large data; use partial_fit from the start."
            )
        for name in self._results:
            self.__dict__.pop(name, None)
        return vars(self).get("_summary")


class ScoredByR2:
    def score(self: Foreign, X: Foreign, y: Foreign, sample_weight: Foreign = None) -> float:
        """The coefficient of determination of the predictions for `X` (n, p) against `y`, on any device."""
        check_same_index({"X": X, "y": y})
        return float(r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight)))
