"""Nonlinear least squares of a user's function, for one curve or many."""

import math
import warnings
from collections.abc import Callable, Hashable

import numpy as np

from .._backend import Foreign, all_to_host, namespace
from .._backend.arrays import working_dtype
from .._backend.errors import (
    TracingWarning,
    UnusableValueError,
)
from .._backend.namespaces import NUMPY
from .._backend.validation import Missing, check_count, check_missing, check_option, check_positive, common_batch
from .._codegen.derivatives import is_linear_in_each
from .._kernels.curves import Box, Fitted, Settings
from .._kernels.curves.losses import LOSSES, LossName
from .._labels import take_off
from .._sources import Call, Source, enter
from .fitting import Job, fit_all, with_counts, without_members
from .inputs import Layout, check_shapes, predictors, start_and_bounds
from .model import Form, Signature, Trace, is_faithful, traced
from .prediction import stored_model
from .reports import check_long_integers, raise_for_bad_point, warn_of
from .result import CurveResult

_MOST_STEPS = 5000  # twice what the hardest of NIST's starts takes
# How far from its minimum a fit may stop, in standard errors. Slow convergence can leave fifty times that. Float32
# results and finite differences have the second.
_TOLERANCE, _COARSE_TOLERANCE = 2e-8, 1e-6
_CHECKED_POINTS = 256  # on which a trace is compared with its model
_LEAST_SLOW_POINTS = 2**16  # from which a model that is not compiled costs more than a second


def _settings(
    loss: LossName, loss_scale: float, dispersion: float | None, min_nobs: int | None, max_iter: int | None
) -> Settings:
    check_option(loss, "loss", LOSSES)
    return Settings(
        check_positive(loss_scale, "loss_scale"),
        (1.0 if loss == "poisson" else math.nan) if dispersion is None else check_positive(dispersion, "dispersion"),
        _TOLERANCE,
        1 if min_nobs is None else check_count(min_nobs, "min_nobs"),
        _MOST_STEPS if max_iter is None else check_count(max_iter, "max_iter"),
    )


def _checked_trace(call: Call, model: Callable[..., Foreign], form: Form, box: Box) -> Trace | str:
    columns, n = [each for name, each in call.inputs.items() if name not in ("y", "weights")], call.first.shape[-1]
    trace = traced(model, len(columns), form.is_tuple, box.start.shape[-1], n)
    if isinstance(trace, str) or 0 in (*call.first.shape, box.start.size):
        return trace
    count, xp = n if trace.arrays or form.grid else min(n, _CHECKED_POINTS), call.where.xp
    rows = (each[(*[0] * (each.ndim - 1), slice(count))] if each.ndim else each for each in columns)
    x = all_to_host(*(xp.broadcast_to(call.where.put(each.read(), xp.float64), (count,)) for each in rows))
    is_same = is_faithful(trace, model, form, x, box.start[(0,) * (box.start.ndim - 1)])
    return trace if is_same else "it does not work entry by entry"


def _fitted(call: Call, job: Job, trace: Trace | str, box: Box, batch: tuple[int, ...], missing: Missing) -> Fitted:
    data, weights = [each for name, each in call.inputs.items() if name != "weights"], call.inputs.get("weights")
    is_single = working_dtype(NUMPY, *(each.like for each in data)) == np.float32
    if is_single or isinstance(trace, str):
        job = job._replace(settings=job.settings._replace(tolerance=_COARSE_TOLERANCE), is_single=is_single)
    if isinstance(trace, Trace):
        job, data = job._replace(model=trace.model), [*data, *map(Source, trace.arrays)]
        box = with_counts(box._replace(nonlinearity=1.0 - np.array(is_linear_in_each(trace.model.program))), job.loss)
    elif math.prod(batch) * call.first.shape[-1] >= _LEAST_SLOW_POINTS:
        message = f"The model is not compiled, and is many times slower, since {trace}. Use np.where and NumPy's "
        warnings.warn(f"{message}other entrywise functions alone.", TracingWarning, stacklevel=3)
    if not math.prod(batch):
        return without_members(box.start.shape[-1], np.float32 if is_single else np.float64)
    check_long_integers(call, job.drop)
    try:
        return call.run(fit_all, job, call.where, data if weights is None else [*data, weights], box, batch)
    except UnusableValueError:
        raise_for_bad_point(call, missing)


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
    settings, drop = _settings(loss, loss_scale, dispersion, min_nobs, max_iter), check_missing(missing) == "drop"
    (names, box), (columns, form) = start_and_bounds(p0, bounds, signature, layout), predictors(x, layout)
    batch = common_batch(y=layout.shape[:-1], **{"p0 and bounds": box.start.shape[:-1]})
    values = {
        "y": layout.y.values,
        **columns,
        "weights": None if weights is None else layout.by_point(weights, "weights"),
    }
    with enter(device, values, progress=progress) as call:
        call.require_real()
        check_shapes({name: source.shape for name, source in call.inputs.items() if name != "y"}, layout)
        trace, job = _checked_trace(call, model, form, box), Job(model, form, loss, settings, drop, weights is not None)
        warn_of(fitted := _fitted(call, job, trace, box, batch, missing), settings)
        arrays = Fitted._make(
            call.first.give(namespace(a).reshape(a, (*batch, *a.shape[1:]))) for a in fitted
        )._asdict()
        return CurveResult(
            _root=arrays.pop("root"),
            **arrays,
            param_names=names,
            loss=loss,
            device=call.where.name,
            _is_absolute=settings.dispersion > 0,
            _model=stored_model(model, trace, len(columns), form),
            _labels=layout.saved(),
        )
