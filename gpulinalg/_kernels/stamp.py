"""What tells one version of the compiled code from another."""

import hashlib
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def of_sources() -> str:
    """Compiled code takes in functions and constants from these layers, and Numba watches only a function's file."""
    sources = sorted([*_PACKAGE.glob("_backend/*.py"), *_PACKAGE.glob("_kernels/**/*.py")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


AT_IMPORT = of_sources()
