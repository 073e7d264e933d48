"""All the curves of one call, a load at a time, wherever they lie."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._backend import (
    Array,
    DType,
    Foreign,
    HostArray,
    concat_members,
    from_host,
    is_on_host,
    map_fields,
    namespace,
    to_host,
)
from .._backend.arrays import working_dtype
from .._backend.errors import UnusableValueError
from .._backend.noise import EPS
from .._backend.placement import Placement, with_progress
from .._kernels import curves as kernel
from .._kernels.curves import Box, Curves, Fitted, Model, Settings
from .._sources import Source
from .._sources.table import cut, tiles
from . import differences
from .model import Form

_LEAST_START = 1e-3  # of a count


class Job(NamedTuple):
    """All that is the same for every load. It can be sent to a worker."""

    model: Model | Callable[..., Foreign]  # the function itself, if it cannot be traced
    form: Form
    loss: str
    settings: Settings
    drop: bool
    has_weights: bool
    is_single: bool = False  # the results are float32


def _flat(array: Array, shape: tuple[int, ...], may_share: bool) -> Array:
    """(members, last axis), which is a view unless it is repeated along only some axes of the batch."""
    xp, is_shared = namespace(array), math.prod(array.shape[:-1]) == 1
    if is_shared:
        own = xp.broadcast_to(xp.reshape(array, array.shape[-1:]), shape[-1:])
        return own if may_share else xp.broadcast_to(own, (math.prod(shape[:-1]), shape[-1]))
    return xp.reshape(xp.broadcast_to(array, shape), (math.prod(shape[:-1]), shape[-1]))


def _screened(job: Job, curves: Curves) -> Curves:
    """A point with a gap gets the weight zero. Any other bad value in use raises."""
    xp, (x, y, weights) = namespace(curves.y), curves
    total = sum(xp.sum(each) for each in (*x, y, *[weights] * job.has_weights))
    for each in [weights] * job.has_weights + [y] * (job.loss == "poisson"):
        total = total + xp.sqrt(xp.min(each)) if each.shape[-1] else total
    if xp.isfinite(total):
        return curves
    weights = xp.ones(y.shape, dtype=xp.float64, device=y.device) * (weights if job.has_weights else 1.0)
    for each in (weights, y, *x) * job.drop:
        weights = xp.where(xp.isnan(each), 0.0, weights)
    is_good = xp.isfinite(weights) & (weights > 0) & ((y >= 0) | (job.loss != "poisson"))
    for each in y, *x:
        is_good = is_good & xp.isfinite(each)
    if not xp.all(is_good | (weights == 0)):
        raise UnusableValueError
    return Curves(x, y, weights)


def with_counts(box: Box, loss: str) -> Box:
    """On the host. A count has no likelihood under a mean of zero, so a linear parameter does not start from that."""
    if loss != "poisson":
        return box
    is_zero = (box.start == 0) & (box.nonlinearity == 0)
    return box._replace(start=np.where(is_zero, np.minimum(_LEAST_START, box.upper), box.start))


def _by_differences(job: Job, curves: Curves, box: Box) -> Fitted:
    assert callable(job.model)
    like, n, weights = curves.y, curves.y.shape[1], None if curves.weights is None else to_host(curves.weights)
    on_host, box = Curves(tuple(map(to_host, curves.x)), to_host(like), weights), map_fields(to_host, box)
    function = differences.Function(job.model, job.form)
    box = with_counts(differences.with_nonlinearity(function, list(on_host.x), box, n), job.loss)
    evaluate: Foreign = partial(differences.evaluate, function, box, n)
    tolerance = job.settings.tolerance * (function.eps / EPS) ** (1 / 4)  # for a model that gives float32
    found = kernel.by_definition(
        evaluate, on_host, box, job.loss, job.settings._replace(tolerance=tolerance, eps=function.eps), n
    )
    return map_fields(lambda each: from_host(each, like), found)


def _fit_load(job: Job, dtype: DType, arrays: list[Array]) -> Fitted:
    y, *others = arrays[: -len(Box._fields)]
    batch = tuple(map(max, zip(*(each.shape[:-1] for each in arrays), strict=True)))
    box = Box._make(_flat(each, (*batch, each.shape[-1]), False) for each in arrays[-len(Box._fields) :])
    others = [_flat(each, (*batch, y.shape[-1]), True) for each in others]
    weights = others.pop() if job.has_weights else None
    curves = _screened(job, Curves(tuple(others), _flat(y, (*batch, y.shape[-1]), False), weights))
    if isinstance(job.model, Model):
        return kernel.fit(job.model, curves, box, job.loss, job.settings, dtype)
    return kernel.rounded(_by_differences(job, curves, box), dtype)


def _loads(where: Placement, sources: list[Source], most: int) -> Iterator[list[Array]]:
    batch = tuple(map(max, zip(*(each.shape[:-1] for each in sources), strict=True)))
    dtypes = [working_dtype(where.xp, each.like) for each in sources]
    pieces = (
        [cut(each, index).read() for each in sources] for index in with_progress(tiles(batch, most), where.progress)
    )
    return where.load(list(zip(piece, dtypes, strict=True)) for piece in pieces)


def _fit_part(job: Job, where: Placement, _: slice, *sources: Source) -> list[Fitted]:
    """The results of data on the host go back there, since they may not fit on a GPU either."""
    y, dtype, p = sources[0], where.xp.float32 if job.is_single else where.xp.float64, sources[-1].shape[-1]
    entries = (y.shape[-1] + p * p) * (1 if kernel.is_compiled(job.model) else p + 1)
    fits = (_fit_load(job, dtype, arrays) for arrays in _loads(where, list(sources), y.load_length(where, 0, entries)))
    return [map_fields(to_host, each) if is_on_host(y.like) else each for each in fits]


def fit_all(job: Job, where: Placement, data: list[Source], box: Box, batch: tuple[int, ...]) -> Fitted:
    """`data` are y, the columns of x, and any weights. The members are flattened, and there is at least one."""

    def with_all_axes(source: Source) -> Source:
        return source[(None,) * (max(len(batch), 1) + 1 - source.ndim) + (...,)]

    sources = [with_all_axes(each) for each in (*data, *map(Source, box))]
    length = max(each.shape[0] for each in sources)
    lead = next(each for each in sorted(sources, key=lambda each: not each.is_distributed) if each.shape[0] == length)
    parts = lead.map_parts(where, partial(_fit_part, job), sources)
    fitted: Fitted = concat_members([each for part in parts for each in part])
    return fitted


def without_members(p: int, dtype: DType) -> Fitted:
    floats: list[HostArray] = [np.empty((0, *rest), dtype) for rest in [(p,), (p,), (p, p), ()]]
    return Fitted(np.empty(0, "i1"), *floats, *[np.empty(0, "i8")] * 3)
