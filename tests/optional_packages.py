"""A pytest plugin: where an optional package is missing, only the tests that use it skip. In CI it stops the run.

Test modules import these packages plainly. Such an import gives a `Missing`, from which a module can still build its
tables of cases. The package under test and other libraries get the usual ImportError.
"""

import builtins
import os
import re
from importlib.util import find_spec

import pytest

OPTIONAL = (
    "array_api_strict",
    "dask",
    "distributed",
    "eofs",
    "formulaic",
    "h5py",
    "jax",
    "mpmath",
    "patsy",
    "polars",
    "pyarrow",
    "pyfixest",
    "statsmodels",
    "torch",
    "xarray",
    "zarr",
)
_ABSENT = [name for name in OPTIONAL if not find_spec(name)]
_real_import = builtins.__import__
_collecting = True


class Missing:
    """A package that cannot be imported, or anything made from it. A test that uses it skips."""

    def __init__(self, package):
        self._package = package

    def _use(self, *_, **__):
        if not _collecting:
            pytest.skip(f"needs {self._package}")
        return self

    def __getattr__(self, name):
        self._use()
        if name.startswith("_"):  # pytest probes every global and parameter for its own hooks
            raise AttributeError(name)
        return self

    def __iter__(self):
        return iter([self._use()])

    def __repr__(self):
        return f"missing {self._package}"

    __call__ = __getitem__ = __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = _use


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    try:
        return _real_import(name, globals, locals, fromlist, level)
    except ImportError:
        package, importer = name.partition(".")[0], (globals or {}).get("__package__") or ""
        if level or package not in OPTIONAL or importer.partition(".")[0] != __package__:
            raise
        return Missing(package)._use()


if _ABSENT:  # already here, since the conftest of a folder that is named to pytest loads before any hook runs
    builtins.__import__ = _import


def pytest_configure():
    if _ABSENT and os.environ.get("CI"):
        raise pytest.UsageError(f"CI skips no test, so it needs {', '.join(_ABSENT)}. ci/install.sh installs them.")


def pytest_collection_finish():
    global _collecting
    _collecting = False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test may also meet the missing package in a call such as `to_xarray`, or in a process that it starts."""
    try:
        return (yield)
    except (ImportError, AssertionError) as error:
        for package in set(re.findall(r"No module named '(\w+)", str(error))).intersection(_ABSENT):
            pytest.skip(f"needs {package}")
        raise
