"""`python -m gpulinalg`: versions, the main kernels against their definitions, and each GPU against the CPU."""

import argparse
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import metadata

import numpy as np

from . import __version__
from ._backend import Array, Foreign, cuda, to_host
from ._backend.devices import available_devices, gpu_index
from ._backend.errors import DeviceUnavailableError
from ._backend.noise import precision_of
from ._backend.placement import Placement, placed
from ._kernels import Block, Options, eigh, gram, influence, normal_equations
from ._kernels.eigh import portable as portable_eigh
from ._kernels.gram import portable as portable_gram
from ._kernels.influence import portable as portable_influence
from ._kernels.normal_equations import portable as portable_normal_equations
from ._public_checks import comparisons

_DTYPES = "float32", "float64"
_PACKAGES = ("numpy", "scipy", "llvmlite", "array-api-compat", "scikit-learn", "cupy", "cupy-cuda12x", "cupy-cuda13x")
# Two right versions differ by a few roundings; a wrong one differs in the first digits.
_MOST_ROUNDINGS = 1000
# A robust fit converges only linearly, so two routes to it differ by what their last steps leave.
_LEFT_BY_STEPS = {"rlm": 1e-8}


def _comparisons(where: Placement, dtype: str) -> Iterator[tuple[str, Array, Array]]:
    """(kernel, the tuned result, the portable one), at sizes that the twins take and that fill no tile."""
    rng = np.random.default_rng(0)

    def block(members: int, n: int, p: int) -> Block:
        data = where.put((rng.normal(size=(members, n, p + 1)) + 1).astype(dtype))
        return Block(data[:, :, :p], data[:, :, p:], None)

    many, tall = block(2501, 45, 5), block(1, 9001, 41)
    options = Options(centre=True, precision=precision_of(many.x))
    fits = normal_equations.solve(many, options)[0], portable_normal_equations.solve(many, options)[0]
    yield "normal_equations", fits[0].coef, fits[1].coef
    for name, rows in [("gram, tall", tall), ("gram, batched", many)]:
        scatter = portable_gram.scatter(rows, centre=True).products
        yield name, gram.scatter(rows, centre=True).products, scatter
    matrices = scatter[:, :, :-1]
    yield "eigh", eigh.eigh(matrices, 1)[0], portable_eigh.eigh(matrices, 1)[0]
    sums = influence.magnitude_sums, portable_influence.magnitude_sums
    tuned, portable = (where.xp.concat(version(tall.x[0], True, 1.0)) for version in sums)
    yield "influence", tuned, portable


def _verdict(name: str, dtype: str, both: Callable[[], Sequence[Foreign]]) -> bool:
    """A call that raises is wrong too, and does not keep the others from being checked."""
    try:
        found, expected = map(to_host, both())
        gaps = np.isnan(expected) & np.isnan(found)
        difference = abs(np.where(gaps, 0, found - expected)).max() / np.nanmax(abs(expected))
        allowed = _MOST_ROUNDINGS * np.finfo(dtype).eps + _LEFT_BY_STEPS.get(name, 0.0)
        agrees, report = bool(difference < allowed), f"differs by {difference:.0e}"
    except Exception as error:
        agrees, report = False, f"raised {error!r}"
    print(f"  {name:<26}{dtype:<9}{report}  {'ok' if agrees else 'WRONG'}", flush=True)
    return agrees


def _check(device: str) -> bool:
    verdicts = []
    with placed(device, np.empty(0, "f8"), progress=False) as where:
        for dtype in _DTYPES:
            for name, tuned, portable in _comparisons(where, dtype):
                verdicts.append(_verdict(name, dtype, partial(tuple, [tuned, portable])))
            if where.on_gpu:
                verdicts += [_verdict(name, dtype, both) for name, both in comparisons(device, where.put, dtype)]
    return all(verdicts)


def main(arguments: Sequence[str] = ()) -> int:
    parser = argparse.ArgumentParser(prog="python -m gpulinalg", description="Check each device.")
    about = "instead, compile the CPU kernels for these dtypes, by default both, and keep them on disk"
    parser.add_argument("--compile", nargs="*", choices=_DTYPES, help=about)
    if (dtypes := parser.parse_args(arguments).compile) is not None:
        from ._compile import compile_all

        compile_all(dtypes or list(_DTYPES))
        return 0

    print(f"gpulinalg {__version__}, Python {platform.python_version()}, {platform.platform()}")
    found = (package for name in _PACKAGES for package in metadata.distributions(name=name))
    print(", ".join(f"{package.name} {package.version}" for package in found))
    try:
        for gpu in range(cuda.device_count()):
            cuda.require(gpu)
    except DeviceUnavailableError as error:
        print(f"Not checked: {error}")
    results = []
    for device in available_devices():
        index = gpu_index(device)
        print(device if index is None else f"{device}: {cuda.describe(index)}")
        results.append(_check(device))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
