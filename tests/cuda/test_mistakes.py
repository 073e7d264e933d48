"""Mistakes that NumPy forgives and a GPU does not, put into a copy of the package one at a time.

Each must fail a test on the stand-in. The first three failed on an H200.
"""

import shutil
from typing import NamedTuple

import pytest

from ..support import ROOT, run_python

pytestmark = [pytest.mark.stand_in, pytest.mark.slow]


class Mistake(NamedTuple):
    file: str
    right: str
    wrong: str
    test: str
    symptom: str


MISTAKES = {
    "a status compared with an array": Mistake(
        "_backend/errors.py",
        "def __array_ufunc__",
        "def _unused",
        "cuda/test_route.py::test_statuses_compare_with_device_arrays",
        "Unsupported type <enum 'Status'>",
    ),
    "drifting eigenvalues": Mistake(
        "_kernels/eigh/portable.py",
        "if is_cupy(scaled):",
        "if False:",
        "kernels/test_eigh.py::test_planted_spectrum",
        "Not equal to tolerance",
    ),
    "a tolerance below the GPU's rounding": Mistake(
        "_cur/tolerance.py",
        "max(tol, FACTOR_NOISE,",
        "max(tol, FACTOR_NOISE / 16,",
        "cur/test_cur.py::test_a_tolerance_of_zero_allows_for_the_rounding_of_a_gpu",
        "== (3, 3)",
    ),
    "a host array among the device's": Mistake(
        "_backend/linalg.py",
        "from_host(_POWERS_OF_TWO, magnitude)",
        "_POWERS_OF_TWO",
        "kernels/test_eigh.py::test_planted_spectrum",
        "Unsupported type <class 'numpy.ndarray'>",
    ),
    "trust in Cholesky to raise": Mistake(
        "_backend/linalg.py",
        "xp.all(matches & (diagonal(upper) > 0), axis=-1)",
        "xp.all(xp.isfinite(diagonal(upper)), axis=-1)",
        "backend/test_linalg.py",
        "Not equal to tolerance",
    ),
    "batch axes left to broadcast": Mistake(
        "_backend/linalg.py",
        "xp.broadcast_to(identity(upper.shape[-1], upper), upper.shape)",
        "identity(upper.shape[-1], upper)[None]",
        "kernels/test_dual.py::test_hard_members_are_left_and_spoil_no_other",
        "incompatible batch count",
    ),
    "a GPU that is not entered": Mistake(
        "_backend/cuda.py",
        "with explained, _full_precision.held(), cupy.cuda.Device(index) as device:",
        "for device in [cupy.cuda.Device(index)]:",
        "cuda/test_route.py::test_data_on_a_gpu_that_is_not_current",
        "different from the current device",
    ),
    "a copy that is not waited for": Mistake(
        "_backend/cuda.py",
        "    finally:\n        copier.synchronize()",
        "    finally:\n        pass",
        "cuda/test_route.py::test_host_data_larger_than_the_gpus_memory",
        "UnusableValueError",
    ),
    "host data copied whole": Mistake(
        "_backend/placement.py",
        "max(_GPU_LOAD_ENTRIES if",
        "max(2**40 if",
        "cuda/test_route.py::test_host_data_larger_than_the_gpus_memory",
        "ran out of memory",
    ),
    "CuPy's sparse product": Mistake(
        "_kernels/gram/sparse.py",
        "    n, p = matrix.shape\n",
        "    return (matrix.T @ matrix).toarray()\n",
        "sources/test_sparse.py::test_a_column_with_a_large_mean_survives_implicit_centring",
        "too ill-conditioned for this solver",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_mistake_is_caught(name, tmp_path):
    file, right, wrong, test, symptom = MISTAKES[name]
    package = shutil.copytree(ROOT / "gpulinalg", tmp_path / "gpulinalg", ignore=shutil.ignore_patterns("__pycache__"))
    text = (package / file).read_text()
    assert text.count(right) == 1, f"the mistake no longer fits {file}"
    (package / file).write_text(text.replace(right, wrong))
    report = run_python(f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import gpulinalg, pytest
code = pytest.main(["-qx", "--tb=line", "-p", "no:cacheprovider", "-m", "stand_in", {f"tests/{test}"!r}])
assert code == pytest.ExitCode.TESTS_FAILED
""")
    assert symptom in report
