"""The layers, the cost of importing, and every example in the docstrings and the docs."""

import ast
import doctest
import graphlib
import importlib.util
import inspect
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg import __main__ as self_check
from gpulinalg import _public_checks, plot
from gpulinalg._kernels import normal_equations

from .support import ROOT, run_python

# From the bottom up. Folders on one line do not import one another.
ORDER = [
    ["_backend"],
    ["_labels"],
    ["_codegen"],
    ["_kernels"],
    ["_sources"],
    ["_summaries"],
    ["_regression", "_pca", "_cur"],
    ["_rolling", "_scan", "_ridge", "_bounded", "_curves", "_glm"],
    ["_estimators"],
    ["_autodiff"],
]
LAYERS = {folder: height for height, folders in enumerate(ORDER) for folder in folders}
FOLDERS = sorted(path.parent.name for path in ROOT.glob("gpulinalg/*/__init__.py"))
ALGORITHMS = [name for name in FOLDERS if LAYERS["_sources"] < LAYERS[name] < LAYERS["_estimators"]]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("gpulinalg/**/*.py")
}
PUBLIC = [getattr(module, name) for module in (gl, plot) for name in module.__all__]


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", FOLDERS)
def test_imports_go_down_the_layers_and_backends_stay_at_the_bottom(layer):
    for path in (ROOT / "gpulinalg" / layer).rglob("*.py"):
        for top, other, *_ in (f"{name}.".split(".") for name in imports_of(path)):
            assert top != "gpulinalg" or other == layer or LAYERS[other] < LAYERS[layer], path
            assert top not in ("cupy", "cupyx", "llvmlite") or LAYERS[layer] <= LAYERS["_kernels"], path


def test_no_modules_import_one_another_in_a_circle():
    """Imports inside functions, and those for type checkers, count too."""
    graph = {
        module: {name if name in MODULES else name.rpartition(".")[0] for name in imports_of(path)}
        for module, path in MODULES.items()
    }
    assert "gpulinalg._regression.ols" in graph["gpulinalg"]
    graphlib.TopologicalSorter(graph).prepare()  # which raises with the circle


@pytest.mark.parametrize("layer", ALGORITHMS)
def test_no_algorithm_tests_for_a_library_or_a_kind_of_input(layer):
    for path in (ROOT / "gpulinalg" / layer).rglob("*.py"):
        imported = {name.rpartition(".")[2] for name in imports_of(path)}
        assert not imported & {"is_numpy", "is_cupy", "is_sparse", "Stored", "Sparse", "Partitioned", "kind_of"}, path
        assert "hasattr(" not in path.read_text(), path


def test_importing_and_small_calls_load_nothing_heavy():
    run_python("""
import sys, numpy as np, gpulinalg as gl
x = np.random.default_rng(0).normal(size=(569, 30))
gl.ols(x, x[:, 0]), gl.pca(x), gl.cur(x, 5), gl.lstsq(x.reshape(-1, 10, 3), x[:, :10].reshape(-1, 10))
assert not {"cupy", "llvmlite", "scipy", "sklearn", "dask", "matplotlib"} & set(sys.modules)
""")


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_docstring_examples(public):
    assert ">>>" in public.__doc__
    members = [
        member for name, member in vars(public).items() if not name.startswith("_") and inspect.isfunction(member)
    ]
    for documented in [public, *members]:
        names = {"gl": gl, "np": np, "plot": plot}
        test = doctest.DocTestParser().get_doctest(documented.__doc__, names, documented.__name__, None, 0)
        assert not doctest.DocTestRunner().run(test).failed
    plt.close("all")


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda page: page.name)
def test_snippets_print_what_is_shown_and_links_lead_somewhere(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    snippets = [code for code in re.findall(r"```python\n(.*?)```", text, re.S) if not code.startswith("# Needs")]
    if snippets:
        printed = run_python(f"import os; os.chdir({str(tmp_path)!r})\n" + "\n".join(snippets))
        assert printed.split() == "".join(re.findall(r"```text\n(.*?)```", text, re.S)).split()


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`([\w.]+)", (ROOT / "docs" / "api.md").read_text()))
    assert listed >= {*gl.__all__, *(f"plot.{name}" for name in plot.__all__)}


def test_self_check_passes_and_can_fail(monkeypatch, capsys):
    assert self_check.main() == 0
    monkeypatch.setattr(
        self_check.eigh, "eigh", lambda matrices, count: self_check.portable_eigh.eigh(-matrices, count)
    )
    assert self_check.main() == 1
    assert "WRONG" in capsys.readouterr().out


def test_the_self_check_has_every_call_that_computes():
    computing = {name for name in gl.__all__ if name.islower() or hasattr(getattr(gl, name), "fit")}
    assert {title.partition(",")[0] for title in _public_checks.CALLS} == computing - {
        "available_devices",
        "use_device",
    }


@pytest.mark.stand_in
def test_the_self_check_finds_a_gpu_that_is_wrong_or_raises(monkeypatch, capsys):
    monkeypatch.setattr(self_check, "_comparisons", lambda *_: [])
    monkeypatch.setattr(_public_checks, "CALLS", dict(list(_public_checks.CALLS.items())[:3]))
    assert self_check.main() == 0
    monkeypatch.setattr("gpulinalg._kernels.careful.solve", None)
    fused = normal_equations.cuda.solve
    monkeypatch.setattr(normal_equations.cuda, "solve", lambda block, given: fused(block, given._replace(alpha=1.0)))
    assert self_check.main() == 1
    report = capsys.readouterr().out
    assert re.search(r"lstsq, a batch +float64 +differs by \S+ +WRONG", report)
    assert re.search(r"ols, small +float64 +raised .* WRONG", report)
