"""Principal axes from the SVD of a triangle, which resolves whatever the data does."""

from .._backend import full, namespace
from .._backend.linalg import norms, svd
from .._backend.noise import EPS
from .._kernels.eigh.portable import with_fixed_signs
from .._sources import Reader
from .._summaries import triangle_of
from .request import Attempt, Method, Request, Spectrum


def _attempt(rows: Reader, request: Request) -> Attempt:
    xp, (factor, scales) = namespace(rows.like), rows.once(triangle_of, request.centre, 0.0)
    weight = factor.weight * scales.root_weight[:, 0] ** 2
    root = scales.root_weight * xp.sqrt(factor.weight[:, None] - request.ddof / scales.root_weight / scales.root_weight)
    size = norms(factor.r, -2)
    noise = request.precision.factor_noise(size, factor.sizes_before_centring())
    varies, scale = size > noise, None
    if request.standardize:
        scale = xp.where(varies, size * (scales.root_weight / root) * scales.x, 0.0)
        relative, unit = request.weighted(1 / size), root
    else:
        sizes = request.weighted(scales.x)
        common = scales._replace(x=sizes).in_common(~varies).x
        relative, unit = sizes / common, common[:, :1] * scales.root_weight
    relative = xp.where(varies, relative, 0.0)
    r = factor.r * relative[:, None, :]
    if r.shape[1] < request.wanted:  # null components still need directions
        r = xp.concat([r, full((r.shape[0], request.wanted - r.shape[1], r.shape[2]), 0, r)], axis=1)
    _, values, components = svd(r)
    noise = noise * relative
    values = xp.where(values > xp.maximum(norms(components * noise[:, None, :], -1), EPS * values[:, :1]), values, 0.0)
    total = xp.sum(r * r, axis=(1, 2))[:, None]
    values = values[:, : request.wanted]
    shares = xp.where(values > 0, values * values / total, 0.0)
    mean, components = factor.mean * scales.x, with_fixed_signs(components[:, : request.wanted, :])
    return Attempt(Spectrum(factor.count, weight, root[:, 0], mean, scale, values * unit, shares, components))


METHOD = Method("svd", _attempt)
