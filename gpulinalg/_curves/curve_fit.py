"""Nonlinear least squares of a user's function, for one curve or many."""

import math
import warnings
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from .._backend import Foreign, namespace, to_host
from .._backend.arrays import at_home, working_dtype
from .._backend.errors import (
    FAILED,
    NO_DATA,
    OK,
    RANK_DEFICIENT,
    ConvergenceWarning,
    RankWarning,
    TracingWarning,
    UndefinedWarning,
    UnusableValueError,
)
from .._backend.validation import Missing, check_count, check_missing, check_non_negative, check_option, common_batch
from .._kernels.curves import Fitted, Settings
from .._kernels.curves.losses import LOSSES, LossName
from .._labels import take_off
from .._sources import Call, Source, as_source, enter, numbers_on_host
from .._sources.bad_values import Shown, raise_for_bad_value
from .fitting import Job, fit_all, without_members
from .inputs import Layout, check_broadcasts, predictors, start_and_bounds
from .model import Signature, Trace, traced
from .prediction import stored_model
from .result import CurveResult

_MOST_STEPS = 5000  # twice what the hardest of NIST's starts takes
# How far from its minimum a fit may stop, in standard errors. Slow convergence can leave fifty times that. Float32
# results and finite differences have the second.
_TOLERANCE, _COARSE_TOLERANCE = 2e-8, 1e-6
_LEAST_SLOW_POINTS = 2**16  # from which a model that is not compiled costs more than a second


def _positive(value: Foreign, name: str) -> float:
    if not (number := check_non_negative(value, name)):
        raise ValueError(f"{name} is 0; it must be positive.")
    return number


def _raise_for_bad_value(call: Call, missing: Missing) -> None:
    """Each input is shown with its own axes."""
    ndim = max(each.ndim for each in call.inputs.values())

    def shown(name: str, source: Source) -> Shown:
        return Shown(
            name, source[(None,) * (ndim - source.ndim) + (..., None)], slice(ndim - source.ndim, -1), None, True
        )

    given = {name: shown(name, source) for name, source in call.inputs.items()}
    weights = given.pop("weights", None)
    raise_for_bad_value(call.where, list(given.values()), weights, missing)
    y = call.first.on_host()
    place = np.unravel_index(np.nanargmin(y), y.shape)
    raise ValueError(
        f"y[{', '.join(map(str, place))}] is {y[place]}; loss='poisson' needs counts, which are not negative."
    )


def _warn_of(fitted: Fitted, settings: Settings) -> None:
    xp, status, total = namespace(fitted.status), fitted.status, fitted.status.shape[0]
    with at_home(status):
        lacks_errors = xp.any(xp.isnan(fitted.stderr), axis=1)
        if not xp.any(lacks_errors | (status != OK)):
            return
        is_failed, is_lost, ran_out = (
            status == FAILED,
            xp.isnan(fitted.residual_ss),
            fitted.iterations >= settings.max_iter,
        )
        masks = [is_failed & is_lost, is_failed & ran_out, is_failed & ~(is_lost | ran_out), status == RANK_DEFICIENT]
        masks += [(status == OK) & lacks_errors, status == NO_DATA]
        *counts, without_data = to_host(xp.count_nonzero(xp.stack(masks), axis=1)).tolist()
    causes = [
        (ConvergenceWarning, "are NaN, since the model or a derivative is not finite at p0; start elsewhere"),
        (
            ConvergenceWarning,
            f"had not ended after {settings.max_iter} steps; start nearer, set bounds, or raise max_iter",
        ),
        (
            ConvergenceWarning,
            "stalled short of a minimum, as at a kink or at the edge of the model's domain; set bounds",
        ),
        (
            RankWarning,
            "do not determine every parameter, as on blank data or a plateau; start nearer, or fix some by bounds",
        ),
        (UndefinedWarning, "have too few points for standard errors, or too few within loss_scale; pass dispersion"),
    ]
    notes: dict[type[Warning], list[str]] = {}
    for count, (category, cause) in zip(counts, causes, strict=True):
        if count:
            notes.setdefault(category, []).append(f"{count} of {total} fits {cause}.")
    if without_data == total:
        notes[UndefinedWarning] = [
            f"No fit has {settings.min_nobs} points (min_nobs) in use, so all are NaN, with status NO_DATA."
        ]
    for category, lines in notes.items():
        warnings.warn(" ".join(lines), category, stacklevel=3)


def curve_fit(
    model: Callable[..., Foreign],
    x: Foreign,
    y: Foreign,
    p0: Foreign,
    *,
    bounds: Foreign = (-math.inf, math.inf),
    weights: Foreign = None,
    dispersion: float | None = None,
    loss: LossName = "squared",
    loss_scale: float = 1,
    missing: Missing = "raise",
    min_nobs: int | None = None,
    max_iter: int | None = None,
    dim: Hashable = None,
    device: str | None = None,
    progress: bool = False,
) -> CurveResult:
    """Fit a nonlinear model to one curve, or to each of a batch.

    Parameters
    ----------
    model : callable
        ``model(x, *params)``, as for SciPy's `curve_fit`. One that works entry by entry is compiled, with exact
        derivatives. Any other is called on NumPy arrays, and its derivatives are finite differences.
    x : array, (n,) or (..., n); or a tuple of such arrays
    y : array, (..., n)
    p0 : array, (p,) or (..., p); or a tuple or dict with an entry for each parameter
        The start. Such an entry is a number, or an array with one for each fit. It is moved into its bounds.
    bounds : (lower, upper)
        Each is a number, or is given as `p0` is. Equal bounds fix a parameter.
    weights : array, (n,) or (..., n), optional
        Inverse variances. A zero leaves the point out.
    dispersion : float, optional
        The variance of a point of weight 1, so 1 takes the weights as absolute. The default estimates it from each
        fit's residuals, except that it is 1 for "poisson".
    loss : {"squared", "huber", "soft_l1", "cauchy", "poisson"}
        The middle three resist outliers. "poisson" is the likelihood of counts whose mean is the model.
    loss_scale : float
        For those three, the size of a residual at which a point starts to count as an outlier, in the units of `y`.
    missing : {"raise", "drop"}
        With "drop", each fit leaves out its own points that hold NaN or masked entries.
    min_nobs : int, optional
        A fit with fewer points is NaN, with status ``NO_DATA``. The default is 1.
    max_iter : int, optional
        The most steps for one fit. The default is 5,000.
    dim : str, optional
        For a DataArray `y`, the dimension of the points; by default the last. The others are the batch, and the other
        DataArrays line up with them by name.
    device : {"cpu", "cuda", "cuda:N", "auto"}, optional
        By default the enclosing `use_device`, else ``GPULINALG_DEVICE``, else where the data is.
    progress : bool
        Show a bar.

    Returns
    -------
    CurveResult
        In the array type of `y`.

    Warns
    -----
    ConvergenceWarning
        Once, with the counts and causes, if any fit failed.
    RankWarning
        If the data of any fit do not determine its parameters.
    UndefinedWarning
        If a fit that is ``OK`` has no standard errors, or if no fit has enough points.
    TracingWarning
        If the model of a large call cannot be compiled.

    Examples
    --------
    >>> def decay(t, amplitude, rate):
    ...     return amplitude * np.exp(-rate * t)
    >>> t = np.arange(5.0)
    >>> y = [decay(t, 2.0, 0.5), decay(t, 3.0, 0.25)]
    >>> gl.curve_fit(decay, t, y, p0=[1.0, 1.0]).params.round(9)
    array([[2.  , 0.5 ],
           [3.  , 0.25]])
    """
    signature, layout = Signature.of(model), Layout(take_off(y, "y"), dim)
    check_option(loss, "loss", LOSSES)
    settings = Settings(
        _positive(loss_scale, "loss_scale"),
        (1.0 if loss == "poisson" else math.nan) if dispersion is None else _positive(dispersion, "dispersion"),
        _TOLERANCE,
        1 if min_nobs is None else check_count(min_nobs, "min_nobs"),
        _MOST_STEPS if max_iter is None else check_count(max_iter, "max_iter"),
    )
    if not (shape := as_source(layout.y.values, "y").shape):
        raise ValueError("y is one number; pass an array whose last axis is the points.")
    (names, box), (columns, is_tuple) = start_and_bounds(p0, bounds, signature, layout), predictors(x, layout, shape)
    values = {
        "y": layout.y.values,
        **columns,
        "weights": None if weights is None else layout.by_point(weights, "weights"),
    }
    trace = traced(model, len(columns), is_tuple, len(names))
    if isinstance(trace, Trace) and any(each.shape != shape[-1:] for each in trace.arrays):
        trace = "it computes with an array of another length than the points'"
    with enter(device, values, progress=progress) as call:
        call.require_real()
        for name, source in call.inputs.items():
            check_broadcasts(name, source.shape, shape)
        batch = common_batch(y=shape[:-1], **{"p0 and bounds": box.start.shape[:-1]})
        sources = [call.inputs[name] for name in ("y", *columns)]
        dtype = working_dtype(namespace(np.empty(0)), *(each.like for each in sources))
        if dtype == np.float32 or isinstance(trace, str):
            settings = settings._replace(tolerance=_COARSE_TOLERANCE)
        job = Job(
            model,
            is_tuple,
            None,
            loss,
            settings,
            check_missing(missing) == "drop",
            weights is not None,
            dtype == np.float32,
        )
        if isinstance(trace, Trace):
            job, sources = job._replace(model=trace.model), sources + list(map(Source, trace.arrays))
        else:
            if all(math.prod(each.shape[:-1]) == 1 for each in sources[1:]) and layout.dims is None:
                as_given = partial(numbers_on_host, name="x")
                job = job._replace(
                    shared_x=tuple(map(as_given, x)) if is_tuple and isinstance(x, tuple) else as_given(x)
                )
            if math.prod(batch) * shape[-1] >= _LEAST_SLOW_POINTS:
                message = f"The model is not compiled, and is many times slower, since {trace}. Use np.where and "
                warnings.warn(f"{message}NumPy's other entrywise functions alone.", TracingWarning, stacklevel=2)
        sources += [call.inputs["weights"]] if job.has_weights else []
        try:
            fitted = (
                call.run(fit_all, job, call.where, sources, box, batch)
                if math.prod(batch)
                else without_members(len(names), dtype)
            )
        except UnusableValueError:
            _raise_for_bad_value(call, missing)
        _warn_of(fitted, settings)
        arrays = {
            name: call.first.give(namespace(a).reshape(a, (*batch, *a.shape[1:])))
            for name, a in fitted._asdict().items()
        }
        known = {"param_names": names, "loss": loss, "device": call.where.name, "_labels": layout.saved()}
        known |= {"_model": stored_model(model, trace, len(columns), is_tuple), "_is_absolute": settings.dispersion > 0}
        return CurveResult(_root=arrays.pop("root"), **arrays, **known)
