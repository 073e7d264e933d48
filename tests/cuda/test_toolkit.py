"""What the real CuPy and NVRTC packages can show without a GPU."""

import ast
import importlib
import inspect
import re

import numpy as np
import pytest

from gpulinalg._codegen import members
from gpulinalg._codegen.cuda_source import generate

from .. import stand_in
from ..emulator import KERNELS
from ..support import ROOT, run_python
from .nvrtc import STATIC_SHARED_BYTES, TARGETS, check_generated, resources

pytestmark = pytest.mark.toolkit

IN_BENCHMARKS = {
    "solve_normal_equations<float, 1, false>",
    "solve_normal_equations<double, 1, false>",
    "solve_normal_equations<double, 4, false>",
    "solve_normal_equations<float, 1, true>",
    "solve_normal_equations<double, 1, true>",
    "wide_sums<float, false>",
    "narrow_sums<float, 1, false>",
    "magnitude_sums<float>",
}


def test_the_benchmark_kernels_exist():
    assert {kernel.name for kernel in KERNELS} >= IN_BENCHMARKS


# Without tensor cores, the shuffles take several times as long to compile.
@pytest.mark.parametrize("target", [pytest.param(TARGETS[0], marks=pytest.mark.slow), *TARGETS[1:]])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_compiles_within_the_targets_limits(kernel, target):
    found = resources(kernel, target)
    assert found.shared_bytes <= STATIC_SHARED_BYTES
    assert found.spilled_bytes == 0 or kernel.name not in IN_BENCHMARKS


def _reverse_rows(rows, out):
    """Its entries do not fit in a thread's registers."""
    for member in members():
        row = [rows[member, j] for j in range(300)]
        for j, value in enumerate(reversed(row)):
            out[member, j] = value


def test_the_check_of_generated_kernels_sees_spills():
    kernel, _ = generate(_reverse_rows, (np.empty((1, 300)),) * 2, 1)
    with pytest.raises(AssertionError, match=r"spilled_bytes=[1-9]"):
        check_generated(kernel, TARGETS[-1])


def uses_of(roots):
    """(dotted name, keywords) for each use, in the package, of a name that starts at one of these."""
    for path in sorted((ROOT / "gpulinalg").rglob("*.py")):
        if path.name in ("for_jax.py", "for_torch.py"):  # whose xp is the framework's
            continue
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imported = {
            alias.name: f"{node.module}.{alias.name}"
            for node in nodes
            if isinstance(node, ast.ImportFrom) and not node.level
            for alias in node.names
        }
        keywords = {
            id(node.func): [k.arg for k in node.keywords if k.arg] for node in nodes if isinstance(node, ast.Call)
        }
        for node in nodes:
            if isinstance(node, ast.Attribute | ast.Name) and re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
                name = re.sub(r"^.*\.xp\.", "xp.", imported.get(name, name))
                if name.partition(".")[0] in roots:
                    yield name, keywords.get(id(node), [])


def resolve(name):
    root, *rest = name.split(".")
    found = importlib.import_module("array_api_compat.cupy" if root == "xp" else root)
    for part in rest:
        found = getattr(found, part) if hasattr(found, part) else importlib.import_module(f"{found.__name__}.{part}")
    return found


def accepts(function, keyword):
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a compiled class, whose docstring starts with its signature
        return re.search(rf"\b{keyword}\b", function.__doc__.partition("\n")[0]) is not None
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def test_every_cupy_name_and_keyword_exists():
    """Also those reached through `xp`, as the compat layer gives them for CuPy."""
    uses = list(uses_of({"cupy", "cupyx", "xp"}))
    assert ("cupy.cuda.Stream", ["non_blocking"]) in uses
    for name, keywords in uses:
        function = resolve(name)
        assert all(accepts(function, keyword) for keyword in keywords), (name, keywords)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("cupy.ndarray.get", []),
        ("cupy.ndarray.set", ["stream"]),
        ("cupy.ndarray.copy", ["order"]),
        ("cupy.cuda.Device.attributes", []),
        ("cupy.cuda.Stream.record", []),
        ("cupy.cuda.Stream.wait_event", []),
        ("cupy.cuda.Stream.synchronize", []),
        ("cupy.RawModule.get_function", []),
    ],
)
def test_every_method_that_we_call_on_cupys_objects_exists(name, keywords):
    method = resolve(name)
    assert all(accepts(method, keyword) for keyword in keywords)


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    def public_names(path, thing):
        for name in (name for name in dir(thing) if not name.startswith("_")):
            yield f"{path}.{name}"
            member = getattr(thing, name)
            if inspect.isclass(member) and member.__module__.startswith(stand_in.__name__):
                yield from public_names(f"{path}.{name}", member)

    offered = {
        name for path, module in stand_in.MODULES.items() if "compat" not in path for name in public_names(path, module)
    }
    assert "cupy.ndarray.mT" in offered
    on_other_formats = {"cupyx.scipy.sparse.csr_matrix.row"}
    set_by_init = {f"cupyx.scipy.sparse.csr_matrix.{name}" for name in ("data", "indices", "indptr")}
    for name in offered - on_other_formats - set_by_init:
        resolve(name)


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ("sys.modules['cupy'] = None", "needs CuPy"),
        ("import cupy", "no working NVIDIA driver"),
        (
            "import cupy; cupy.cuda.runtime.getDeviceCount = lambda: 1; sys.modules['cupy.cublas'] = None",
            "toolkit",
        ),
    ],
    ids=["no CuPy", "no driver", "no toolkit"],
)
def test_each_missing_piece_has_its_own_error_and_auto_uses_numpy(setup, cause):
    message = run_python(f"""
import os, sys
os.environ["CUDA_VISIBLE_DEVICES"] = ""
{setup}
import numpy as np, gpulinalg as gl
x = np.random.default_rng(0).random((2**18, 64), "f4")
assert gl.available_devices() == ["cpu"]
assert gl.pca(x, device="auto").device == "cpu"
try:
    gl.pca(x, device="cuda")
except gl.DeviceUnavailableError as error:
    print(error)
""")
    assert cause in message
    assert "pip install '.[cuda13]'" in message
