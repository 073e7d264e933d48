"""What the methods with no p x p matrix know of one member's columns."""

from .._backend import Array, as_float64, namespace
from .._backend.noise import varies
from .._kernels.eigh.portable import with_fixed_signs
from .._sources import Reader
from .._summaries import moments_of
from .request import Request, Spectrum


class Columns:
    """Each column's mean, and the factor that it is multiplied by once centred."""

    def __init__(self, rows: Reader, request: Request) -> None:
        xp, moments = namespace(rows.like), moments_of(rows)
        squares, rounding = moments.target_squares[0, :], moments.rounding[0, :]
        self.moments, self.mean = moments, moments.mean[0, :]
        noise = request.precision.squared_noise(moments.target_squares, moments.weight, moments.mean)[0, :]
        varying = varies(squares, noise, rounding)
        self.scale = xp.where(varying, xp.sqrt(squares / (moments.weight - 1)), 0.0) if request.standardize else None
        self.factor = as_float64(varying) if self.scale is None else xp.where(varying, 1 / self.scale, 0.0)
        self.total = float(xp.sum(squares * self.factor**2))
        self.noise = float(xp.sum(noise * self.factor**2))
        self.usable = bool(xp.isfinite(xp.sum(noise)) & (moments.weight[0] > 1) & xp.any(moments.in_range()))

    def spectrum(self, values: Array, components: Array) -> Spectrum:
        scale, shares = None if self.scale is None else self.scale[None, :], values[None, :] / (self.total or 1.0)
        singular_values, signed = namespace(values).sqrt(values)[None, :], with_fixed_signs(components.T[None, ...])
        return Spectrum(self.moments.weight, self.mean[None, :], scale, singular_values, shares, signed)
