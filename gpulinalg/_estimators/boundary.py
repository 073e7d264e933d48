"""Where scikit-learn's conventions meet ours."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from numbers import Number
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted, validate_data

from .._backend import Foreign, HostArray, to_host
from .._backend.arrays import as_scalar, check_no_dates, is_foreign_array, location
from .._backend.devices import requested_device
from .._backend.rounding import lost_in_conversion
from .._backend.validation import check_matrix
from .._labels import (
    Labelled,
    Names,
    axis_of_names,
    check_columns_as_fitted,
    check_same_order,
    check_same_rows,
    class_labels,
    in_memory,
    is_container,
    is_displaced,
    labels_of,
    take_off,
)
from .._sources import Call, as_source, enter, is_plain, lies_off_host
from .._summaries import Kept

# What a fit leaves, besides the attributes that end in an underscore.
_PRIVATE_STATE = "_summary", "_deviation", "_columns", "_targets", "_dims", "_fitted_with"


def on_host(value: Foreign) -> Foreign:
    """Targets, labels or predictions as a NumPy array."""
    value = in_memory(value.values if isinstance(value, Labelled) else value)
    if np.ma.is_masked(value):
        raise ValueError("y has masked entries, which count as NaN; leave their rows out.")
    if is_foreign_array(value):
        return to_host(as_source(value, "y").read())
    return None if value is None else np.asarray(value)


def numbers_on_host(value: Labelled, name: str) -> Foreign:
    """The same for scikit-learn's casts to float, which would take dates."""
    check_no_dates(array := on_host(value), name)
    return array


def weights_for_score(weights: Labelled) -> Foreign:
    """In a unit whose sum cannot overflow."""
    if weights.values is None:
        return None
    values = np.asarray(numbers_on_host(weights, "sample_weight"), float)
    return values / (np.abs(values).max(initial=0) or 1)


class Data(NamedTuple):
    """A method's arguments, with their labels checked against one another."""

    X: Labelled
    y: Labelled
    weights: Labelled


def unlabelled(X: Foreign, y: Foreign = None, weights: Foreign = None, classes: bool = False) -> Data:
    """Unless it holds `classes`, y is numbers."""
    target = labels_of(y, "y") if classes else take_off(y, "y")
    data = Data(take_off(X, "X"), target, take_off(weights, "sample_weight"))
    check_same_rows(dict(zip(("X", "y", "sample_weight"), data, strict=True)))
    if classes and isinstance(getattr(y, "dtype", None), np.dtypes.StringDType):  # which scikit-learn cannot read
        return data._replace(y=target._replace(values=class_labels(y.astype(object))))
    if classes:
        return data._replace(y=target._replace(values=class_labels(y)) if is_container(y) else target)
    check_no_dates(target.values, "y")
    return data


def _check_names(estimator: Foreign, X: Foreign, given: Labelled, columns: int, reset: bool) -> None:
    """scikit-learn's own checks where it can read the names, so that its messages and warnings hold."""
    if (given.library == "pandas" and given.columns) or not given.library:
        validate_data(estimator, X if given.library else given.values, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = columns
        if (names := given.column_names) and all(isinstance(name, str) for name in names):
            estimator.feature_names_in_ = np.array(names, object)
    elif columns != estimator.n_features_in_:
        expected = f"{type(estimator).__name__} is expecting {estimator.n_features_in_} features as input"
        raise ValueError(f"X has {columns} features, but {expected}.")


def check_targets(estimator: Foreign, y: Labelled) -> None:
    if names := estimator._targets:
        check_same_order("y", y.columns, [axis_of_names(names, "target")], is_displaced)


def _checked(
    estimator: Foreign,
    X: Foreign,
    data: Data,
    *,
    reset: bool,
    fitting: bool = True,
    finite: bool | str = False,
    **options: Foreign,
) -> Data:
    """`validate_data`, with `options` for a target if it has one. A fit finds bad values itself, which saves a pass."""
    given, y, has_target = data.X, data.y, fitting and estimator.__sklearn_tags__().target_tags.required
    if has_target and y.values is None:
        validate_data(estimator, given.values, None)  # which raises
    # scikit-learn would refuse the others, load them whole, or not name a column that it cannot use.
    if is_plain(given):
        x = given.values
        check_no_dates(x, "X")
        x = as_source(x, "X").read() if isinstance(x, np.ma.MaskedArray) else x
        formats: dict[str, Foreign] = {
            "accept_sparse": "csr",
            "dtype": "numeric" if hasattr(x, "dtype") else np.float64,
        }
        formats |= {"reset": reset, "ensure_all_finite": finite}
        if has_target and not y.library and (is_plain(y) or lies_off_host(y.values)):
            target = on_host(y) if hasattr(y.values, "__dlpack__") else y.values
            x, target = validate_data(estimator, x, target, **formats, **options)
            y = Labelled(target, rounding=lost_in_conversion(y.values, target))
        else:
            x = validate_data(estimator, x, **formats, ensure_min_samples=options.get("ensure_min_samples", 1))
        given = Labelled(x, rounding=lost_in_conversion(given.values, x))
    else:
        source = as_source(given, "X")
        source = source.as_column() if source.ndim == 1 and given.library else source
        check_matrix(source, "X", batched=False, may_be_empty=True)
        given = given._replace(values=source.data if source.is_distributed else given.values)  # with its chunks' sizes
        _check_names(estimator, X, given, source.shape[1], reset)
    if reset:
        estimator._columns, estimator._targets, estimator._dims = given.column_names, y.column_names, given.dims
    else:
        check_columns_as_fitted("X", given, estimator._columns, fitted_dims=estimator._dims or ())
        if given.dims[::-1] == (dims := estimator._dims) != given.dims:
            raise ValueError(f"X has the dimensions {given.dims}, but the fit had {dims}; pass X.T.")
        check_targets(estimator, y)
        if fitting and estimator._columns is None and all(isinstance(name, str) for name in given.column_names or [0]):
            estimator._columns = given.column_names  # of the first chunk that has any
    return Data(given, y, data.weights)


def device_for(estimator: Foreign, X: Labelled) -> str | None:
    """Weights and targets follow X, since scikit-learn's tools make them on the host."""
    home = location(as_source(X, "X").like) if lies_off_host(X.values) else "cpu"
    return requested_device(estimator.device) or (home if home.startswith("cuda") else None)


def entered(estimator: Foreign, data: Data) -> AbstractContextManager[Call]:
    weights = as_scalar(data.weights.values, "sample_weight")
    if isinstance(weights, Number):
        weights = np.full(np.shape(data.X.values)[0], weights)
    elif weights is not None and len(shape := as_source(weights, "sample_weight").shape) != 1:
        raise ValueError(f"sample_weight has shape {shape}; pass one weight for each row.")
    targets = {} if data.y.values is None else {"y": data.y}
    return enter(device_for(estimator, data.X), {"X": data.X, **targets, "weights": weights})


def seed_of(random_state: Foreign) -> Foreign:
    return random_state.randint(2**31 - 1) if isinstance(random_state, np.random.RandomState) else random_state


def entered_to_apply(estimator: Foreign, X: Foreign) -> AbstractContextManager[Call]:
    return enter(estimator.device or "auto", {"X": X}, flat_is_column=True, single_read=True)


def apply(estimator: Foreign, X: Foreign, matrix: HostArray, **options: Foreign) -> Foreign:
    """`(X - before) @ matrix + after`, in the array type of X."""
    with entered_to_apply(estimator, X) as call:
        return call.apply(matrix, matrix, **options)


class Estimator(BaseEstimator):
    # Labels of the last fit, which 0.1.0 did not store.
    _targets: Names | None = None
    _dims: Names = ()

    def __sklearn_tags__(self) -> Foreign:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _checked_for_use(self, X: Foreign, finite: bool | str = True) -> Labelled:
        self._check_fitted()
        return _checked(self, X, unlabelled(X), reset=False, fitting=False, finite=finite).X

    @contextmanager
    def _fitting(
        self, X: Foreign, y: Foreign = None, weights: Foreign = None, *, afresh: bool = True, **options: Foreign
    ) -> Iterator[tuple[Self, Data]]:
        """Yields a copy to fit, and its checked data. The estimator changes only if that succeeds, and in one step."""
        draft, data = copy(self), unlabelled(X, y, weights, classes=isinstance(self, ClassifierMixin))
        if afresh:
            draft.__dict__ = {k: v for k, v in vars(draft).items() if not k.endswith("_") and k not in _PRIVATE_STATE}
        yield draft, _checked(draft, X, data, reset="_summary" not in vars(draft), **options)
        self.__dict__ = draft.__dict__


class Incremental(Estimator):
    """After `partial_fit`, the attributes named in `_results` are worked out when one is first read."""

    _results: tuple[str, ...] = ()
    _summary: Foreign  # a `Kept`; None after a fit that kept none
    _settings: tuple[str, ...] = ()  # the parameters that results depend on
    _fitted_with: dict[str, Foreign]  # their values at the last fit, which `set_params` leaves alone

    def _finish(self) -> None:
        raise NotImplementedError

    def _note_settings(self) -> None:
        self._fitted_with = {name: as_scalar(getattr(self, name), name) for name in self._settings}

    def __setstate__(self, state: dict[str, Foreign]) -> None:
        super().__setstate__(state)
        if "_summary" in state and "_fitted_with" not in state:  # stored by 0.1.0
            self._note_settings()

    def __getattr__(self, name: str) -> Foreign:
        if name in self._results and vars(self).get("_summary") is not None and self._results[0] not in vars(self):
            try:
                self._finish()
            except ValueError as error:  # too few rows so far
                raise NotFittedError(f"{type(self).__name__} is not fitted yet: {error}") from error
        return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._results[0])

    def _check_fitted(self) -> None:
        """With the reason, if rows have been seen but are too few."""
        if "_summary" in vars(self):
            getattr(self, self._results[0])
        check_is_fitted(self)

    def _summary_so_far(self) -> Kept | None:
        """Also drops the results, which the next rows outdate."""
        if "_summary" in vars(self) and self._summary is None:
            raise ValueError(
                "The last fit kept no summary of its wide, sparse or very large data; use partial_fit from the start."
            )
        for name in self._results:
            self.__dict__.pop(name, None)
        return vars(self).get("_summary")


class Regressor(RegressorMixin):
    def score(self: Foreign, X: Foreign, y: Foreign, sample_weight: Foreign = None) -> float:
        """The coefficient of determination of the predictions for `X` (n, p) against `y`, on any device."""
        _, y, weights = unlabelled(X, y, sample_weight)
        check_targets(self, y)
        y, weights = numbers_on_host(y, "y"), weights_for_score(weights)
        return float(r2_score(y, on_host(self.predict(X)), sample_weight=weights))


class LinearModel(MultiOutputMixin, Regressor):
    def predict(self: Foreign, X: Foreign) -> Foreign:
        """Predict (m,) or (m, k) from `X` (m, p), in its array type."""
        X = self._checked_for_use(X)
        coef = np.atleast_2d(self.coef_).T
        return apply(self, X, coef, after=np.asarray(self.intercept_), squeeze=self.coef_.ndim == 1)
