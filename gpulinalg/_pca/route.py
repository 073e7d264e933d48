"""Every PCA: each data set climbs a ladder of methods, to the first that resolves the components asked for."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

from .._backend.array_types import Array
from .._backend.errors import NO_DATA, OK
from .._backend.namespaces import cast, full, namespace
from .._backend.records import concat_members, map_fields, nan_unless, overwrite_members
from .._backend.validation import check_workspace
from .._sources.reader import Reader
from .._sources.source import Source
from . import covariance, iteration, row_products, svd
from .request import Components, Method, Request, Spectrum
from .result import Axes

SolverName: TypeAlias = Literal["auto", "covariance", "gram", "svd", "randomized"]

# Past this side an exact eigendecomposition takes minutes, and iteration is faster if few components are
# wanted: at most one in this many.
_LARGE_SIDE, _FEW = 8192, 20


class Ladder(NamedTuple):
    methods: tuple[Method, ...]
    workspace: Callable[[int, int], int] | None = min  # the side of its dense matrix, from n and p
    one_at_a_time: bool = False


TALL = Ladder((covariance.ONE_PASS, covariance.SCALED_IF_LONG, svd.METHOD))
_WIDE = Ladder((row_products.IF_RESOLVED, svd.METHOD), one_at_a_time=True)
LADDERS = {
    "auto": TALL,
    "covariance": Ladder((covariance.ONE_PASS, covariance.SCALED), lambda n, p: p),
    "gram": Ladder((row_products.METHOD, svd.METHOD), lambda n, p: n, one_at_a_time=True),
    "svd": Ladder((svd.METHOD,)),
    "randomized": Ladder((iteration.METHOD, svd.METHOD), None, one_at_a_time=True),
}


class Found(NamedTuple):
    spectrum: Spectrum
    solver: str  # the most careful that ran
    all_weighty: bool  # known to have weights that sum to more than 1
    shortfall: str = ""


def ladder_for(solver: SolverName, x: Source, n_components: Components) -> Ladder:
    (n, p), ladder = x.shape[-2:], LADDERS[solver]
    if (
        ladder is TALL
        and x.ndim == 2
        and isinstance(n_components, Integral)
        and min(n, p) > max(_LARGE_SIDE, _FEW * n_components)
    ):
        ladder = LADDERS["randomized"]
    elif ladder is TALL and p > n:
        ladder = _WIDE if x.ndim == 2 and not x.is_spread else LADDERS["svd"]
    if ladder.workspace:
        name = solver if ladder is TALL else ladder.methods[0].name
        check_workspace(
            ladder.workspace(n, p), f"solver={name!r}", "ask for a count of components with solver='randomized'"
        )
    elif not isinstance(n_components, Integral | None):
        raise ValueError(f"n_components is {n_components!r}; solver='randomized' needs a count.")
    return ladder


def find_spectrum(rows: Reader, methods: tuple[Method, ...], request: Request, is_first: bool = True) -> Found:
    method, xp = methods[0], namespace(rows.like)
    if (attempt := method.attempt(rows, request)) is None:
        return find_spectrum(rows, methods[1:], request, False)
    spectrum, accurate, shortfall = attempt
    if accurate is None or len(methods) == 1 or xp.all(accurate):
        return Found(spectrum, method.name, is_first and len(methods) > 1, shortfall)
    (indices,) = xp.nonzero(~accurate)
    above = [find_spectrum(part, methods[1:], request, False) for part in rows.select(indices)]
    spectrum = map_fields(lambda array: xp.asarray(array, copy=True), spectrum)  # some are views of the summary
    overwrite_members(spectrum, ~accurate, indices, concat_members([found.spectrum for found in above]))
    return Found(spectrum, most_careful(found.solver for found in above), False)


def most_careful(names: Iterable[str]) -> str:
    return max(names, key=lambda name: name == svd.METHOD.name)


def principal_axes(found: Found, request: Request, like: Array) -> Axes:
    """The kept components in the dtype of `like`, with NaN for members of too little weight."""
    xp, spectrum, kept = namespace(like), found.spectrum, request.keep(found.spectrum.shares)
    values = spectrum.singular_values[:, :kept]
    deviation = values / xp.sqrt(spectrum.weight - 1)[:, None]
    status, enough = full(spectrum.weight.shape, OK, like, xp.int8), None
    if not found.all_weighty:
        enough = spectrum.weight > 1
        status = xp.where(enough, status, NO_DATA)

    def finish(array: Array) -> Array:
        return cast(array if enough is None else nan_unless(enough, array), like.dtype)

    return Axes(
        components=finish(spectrum.components[:, :kept, :]),
        deviation=finish(deviation),
        explained_variance=finish(deviation * deviation),
        explained_variance_ratio=finish(spectrum.shares[:, :kept]),
        singular_values=finish(values),
        mean=finish(spectrum.mean),
        scale=None if spectrum.scale is None else finish(xp.where(spectrum.scale > 0, spectrum.scale, 1.0)),
        status=status,
    )
