"""A wide sparse design whose columns are in very different units.

Columns of like size form a band, whose row products lose nothing. They give an orthonormal basis of at most n
combinations of its columns. In those bases the design is dense but narrow, and has the same norm of coefficients.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..._backend import Array, Foreign, as_float64, block_entries, full, namespace, spans, to_host
from ..._backend.errors import FAILED, TRY_NEXT
from ..._backend.noise import DOUBLE, ROW_PRODUCT_NOISE, varies
from ..._kernels import Block, Options
from ..._kernels.eigh import eigh
from ..._sources import Loaded, Reader
from ..factored import Factored, Solution, Solver
from . import row_products, svd, triangular, wide_ridge
from .row_products import Products

_BAND_OCTAVES = 8  # so a band's squares differ by at most 65,536, which leaves their products 11 digits
# A basis vector from an eigenvalue at the noise is good to about this, which is then the noise of the dense design.
_BASIS_ERROR = 1e-9
_TEMPORARIES = 16  # the room for some basis vectors, each of p entries
# Up to this many entries, what cannot be solved here is left to the solvers that make all of it dense.
_MOST_DENSIFIED = 2**25


class _Band(NamedTuple):
    """Its basis is `factor[:, None] * (x.T @ duals)`."""

    factor: Array  # (p,), 0 outside it
    duals: Array  # (n, its rank)

    def combine(self, summary: Products, duals: Array, centre: bool) -> Array:
        return summary.matrix.transposed_times(duals, centre) * self.factor[:, None]


@dataclass(frozen=True, kw_only=True)
class _Reduced(Factored):
    bands: list[_Band]
    coef: Array  # (the sum of their ranks, k)


def _bands(summary: Products, options: Options) -> list[_Band]:
    xp, moments, bands = namespace(summary.y), summary.moments, []
    used = summary.sizes > 0
    if options.centre:
        noise = options.precision.squared_noise(moments.target_squares, moments.weight, moments.mean)
        used = varies(moments.target_squares, noise, moments.rounding)[0, :]
    levels = xp.floor(xp.log2(summary.sizes) / _BAND_OCTAVES)
    for level in set(to_host(levels[used & xp.isfinite(levels)]).tolist()):
        factor = as_float64(used & (levels == level)) * 2.0 ** (-_BAND_OCTAVES * level)
        products, trace = summary.matrix.row_products(factor, options.centre)
        values, vectors = (part[0, ...] for part in eigh(products[None, ...], products.shape[0]))
        rank = int(xp.count_nonzero(values > ROW_PRODUCT_NOISE * trace))
        bands.append(_Band(factor, vectors[:rank, :].T / xp.sqrt(values[:rank])))
    return bands


def factor(summary: Products, options: Options) -> _Reduced:
    xp, (n, p), bands = namespace(summary.y), summary.matrix.shape, _bands(summary, options)
    at_once, columns = _TEMPORARIES * block_entries(summary.y) // p, [full((n, 1), 0, summary.y)]
    for band in bands:
        bases = (
            band.combine(summary, band.duals[:, span], options.centre) for span in spans(band.duals.shape[1], at_once)
        )
        columns += [summary.matrix.times(basis, options.centre) for basis in bases]
    dense = Loaded(Block(xp.concat(columns, axis=1)[None, ...], summary.y[None, ...], None))
    plain = Options(alpha=options.alpha, rcond=max(options.rcond, _BASIS_ERROR), precision=DOUBLE)
    system = triangular.summarise(dense, plain)
    solver: Solver[triangular.System, Foreign] = wide_ridge.SOLVER if options.alpha and system.is_wide else svd.SOLVER
    factored: Foreign = solver.factor(system, plain)
    coef = solver.solve(dense, system, factored, plain).fit.coef[0, :, 1:].T  # the first column only pads
    known = row_products.status_and_rank(summary, int(factored.rank[0]), options)
    return _Reduced(*known, has_inverse=False, bands=bands, coef=coef)


def solve(rows: Reader, summary: Products, factored: _Reduced, options: Options) -> Solution:
    coef, start = full((rows.p, summary.y.shape[1]), 0, summary.y), 0
    for band in factored.bands:
        own = factored.coef[start : (start := start + band.duals.shape[1]), :]
        coef += band.combine(summary, band.duals @ own, options.centre)
    otherwise = TRY_NEXT if rows.n * rows.p <= _MOST_DENSIFIED else FAILED
    return row_products.checked(rows, summary, factored, options, coef, otherwise)


SOLVER = Solver("svd", row_products.summarise, factor, solve, row_products.suits)
