"""The rows whose targets are for a GPU. A rehearsal runs them on NumPy, and on the stand-in for CuPy."""

from functools import cache, partial
from importlib.util import find_spec

import numpy as np

import gpulinalg as gl
from gpulinalg._backend.arrays import to_numpy

from . import answers, curve_rows, glm_rows
from .case import Case, assert_near, row
from .field_rows import with_gaps

# cuSOLVER's batched eigh fails on millions of matrices, so the peers get them in pieces.
_PEER_MATRICES = 2**18


def with_torch(peers, *arrays):
    """Each peer as a call on these arrays as tensors; none if PyTorch is not installed for their device."""
    if not find_spec("torch"):
        return {}
    import torch

    if hasattr(arrays[0], "get") and not torch.cuda.is_available():
        return {}
    tensors = [torch.from_dlpack(array) for array in arrays]
    return {name: partial(peer, torch, *tensors) for name, peer in peers.items()}


def floor_and_cpu(call, *arrays):
    """A copy of half the input moves as many bytes as one read of it, so its time is the floor."""
    halves = [array.reshape(-1)[: array.size // 2] for array in arrays]
    on_host = cache(lambda: [to_numpy(array) for array in arrays])
    return {"floor": lambda: [half.copy() for half in halves], "our CPU path": lambda: call(*on_host())}


def many_small(members, n, p, dtype, bench):
    x, y = bench.regression(bench.few(members), n, p, dtype=dtype)
    torch_peers = {
        "PyTorch, hand-written": answers.normal_equations,
        "torch.linalg.lstsq": lambda torch, x, y: torch.linalg.lstsq(x, y[..., None]),
    }
    peers = {"CuPy, hand-written": lambda: answers.normal_equations(bench.xp, x, y)} | with_torch(torch_peers, x, y)
    return Case(lambda: gl.lstsq(x, y), answers.check_batched_solution(x, y), peers, floor_and_cpu(gl.lstsq, x, y))


for dtype in ("float32", "float64"):
    build = partial(many_small, 1_000_000, 64, 8, dtype)
    row(f"G1-{dtype}", f"lstsq, 1,000,000 x 64 x 8 {dtype}", faster=5, within_floor=1.5)(build)
row("G2", "lstsq, 50,000 x 256 x 32", faster=3)(partial(many_small, 50_000, 256, 32, "f8"))


def tall(method, from_host, bench):
    x, y = bench.regression(bench.long(10_000_000), 128, dtype="f4", mean=3)
    call, arrays = (gl.ols, (x, y)) if method == "ols" else (gl.pca, (x,))
    if not from_host:
        check = answers.check_tall_fit(x, y) if method == "ols" else answers.check_tall_variances(x)
        return Case(lambda: call(*arrays), check, {"X.T @ X": lambda: x.T @ x}, floor_and_cpu(call, *arrays))
    on_host, name = [to_numpy(array) for array in arrays], "coef" if method == "ols" else "explained_variance"
    return Case(
        lambda: call(*on_host, device=bench.device),
        lambda fit: assert_near(getattr(fit, name), getattr(call(*arrays), name), 1e-5),
        {"cupy.asarray(X)": lambda: bench.xp.asarray(on_host[0])},
    )


for method in ("ols", "pca"):
    row(f"G3-{method}", f"{method}, 10,000,000 x 128 float32", within=1.25)(partial(tall, method, False))


@row("G4", "pca, 4,000,000 x 32 x 3 float32", faster=10, within_floor=3)
def many_small_pca(bench):
    x = bench.normal(bench.few(4_000_000), 32, 3, dtype="f4")

    def in_pieces(xp, x):
        return [answers.covariance_pca(xp, x[i : i + _PEER_MATRICES]) for i in range(0, len(x), _PEER_MATRICES)]

    peers = {"CuPy, hand-written": lambda: in_pieces(bench.xp, x)} | with_torch({"PyTorch, hand-written": in_pieces}, x)
    return Case(lambda: gl.pca(x), answers.check_batched_variances(x), peers, floor_and_cpu(gl.pca, x))


@row("G5-scores", "influence_scores, 100,000 x 10,000 float32", within=1.3)
def scores(bench):
    a = bench.normal(bench.long(100_000), bench.long(10_000), dtype="f4")
    others = floor_and_cpu(gl.influence_scores, a)

    def check(found):
        sums = abs(a).sum(1, dtype=float)
        assert_near(found.rows, sums / sums.sum(), 1e-6)

    return Case(lambda: gl.influence_scores(a), check, {"floor": others.pop("floor")}, others)


@row("G5-cur", "cur(A, 100), 100,000 x 10,000 float32", within=15)
def greedy_cur(bench):
    a = answers.slowly_decaying(bench, bench.long(100_000), bench.long(10_000), "f4")
    picks = 10 if bench.tiny else 100  # a rehearsal makes each pick on the emulator
    b = bench.normal(a.shape[1], picks, dtype="f4")

    def check(fit):
        assert_near(
            fit.relative_error,
            answers.projection_error(bench.xp, a, fit.column_indices, fit.row_indices),
            1e-3,
        )

    others = floor_and_cpu(lambda a: gl.cur(a, picks), a)
    return Case(lambda: gl.cur(a, picks), check, {"A @ 100 columns": lambda: a @ b}, others)


for method in ("ols", "pca"):
    row(f"G6-{method}", f"G3's {method} from a NumPy array", within=1.3)(partial(tall, method, True))


def against_the_cpu(call, *arrays, field="stderr"):
    """At ten times the size of a CPU row, whose own check holds that path to an independent answer."""
    on_host = [to_numpy(array) for array in arrays]

    def check(fit):
        assert_near(*(np.nan_to_num(to_numpy(getattr(each, field))) for each in (fit, call(*on_host))), 1e-8)

    return Case(lambda: call(*arrays), check, {"the CPU": lambda: call(*on_host)})


@row("G7-targets", "ols, 200 x 6, 2,000,000 targets, 20% NaN", faster=10)
def targets_with_gaps(bench):
    y = bench.normal(200, bench.few(2_000_000))
    return against_the_cpu(partial(gl.ols, missing="drop"), bench.normal(200, 6), bench.without_a_fifth(y))


@row("G7-groups", "grouped_ols, 20,000,000 x 5, 200,000 groups", faster=10)
def groups(bench):
    n = bench.long(20_000_000)
    keys = np.random.default_rng(0).integers(0, n // 100, n)
    return against_the_cpu(lambda x, y: gl.grouped_ols(x, y, keys), *bench.regression(n, 5))


@row("G7-rolling", "rolling_ols, 2,520 x 5, 5,000 targets, window 252", faster=10)
def windows(bench):
    n = bench.long(2520)
    return against_the_cpu(partial(gl.rolling_ols, window=252), bench.normal(n, 5), bench.normal(n, bench.few(5000)))


@row("G7-effects", "ols, 20,000,000 x 5, effects of 1,000,000 and 20,000 levels, clustered", faster=10)
def fixed_effects(bench):
    n, rng = bench.long(20_000_000), np.random.default_rng(0)
    keys = [rng.integers(0, n // 20, n), rng.integers(0, max(n // 1000, 9), n)]
    return against_the_cpu(partial(gl.ols, absorb=keys, cov_type="cluster", clusters=keys[0]), *bench.regression(n, 5))


@row("G7-scan", "scan_ols, int8 5,000 x 1,000,000, 10 covariates", faster=10)
def scan(bench):
    n = 300 if bench.tiny else 5000
    x = bench.xp.asarray(np.random.default_rng(0).integers(0, 3, (n, bench.long(1_000_000)), dtype="i1"))
    return against_the_cpu(gl.scan_ols, x, bench.normal(n), bench.normal(n, 10))


@row("G7-panel", "rolling_ols, 10,000,000 x 3 in 10,000 interleaved groups, window 252", faster=10)
def panel(bench):
    n = bench.long(10_000_000)
    return against_the_cpu(
        partial(gl.rolling_ols, window=252, groups=np.arange(n) % max(n // 1000, 1)), *bench.regression(n, 3)
    )


@row("G7-bounded", "bounded_lstsq, 200 x 8, 1,000,000 targets", faster=10)
def bounded(bench):
    return against_the_cpu(
        gl.bounded_lstsq, bench.normal(200, 8), bench.normal(200, bench.long(1_000_000)), field="solution"
    )


@row("G7-ridge", "ridge_cv, 1,000 x 300, 100,000 targets, 10 alphas", faster=10)
def ridge(bench):
    x, y = bench.normal(1000, 300), bench.normal(1000, bench.long(100_000))
    return against_the_cpu(partial(gl.ridge_cv, alphas=np.logspace(0, 6, 10)), x, y + x[:, :1], field="scores")


@row("G7-field", "pca(X, 10, missing='fit'), 20,000 x 500, 20% gaps", faster=10)
def field(bench):
    x = with_gaps(bench, bench.long(20_000), 60 if bench.tiny else 500, np.ones(10))
    return against_the_cpu(partial(gl.pca, n_components=10, missing="fit"), x, field="explained_variance")


def many_curves(model, x, y, start):
    """The CPU and optimistix take as many fits as C22 has."""
    step = max(len(y) // 200_000, 1)
    on_host = tuple(map(to_numpy, x)) if isinstance(x, tuple) else to_numpy(x), to_numpy(y[::step])
    on_cpu, others = partial(gl.curve_fit, model, *on_host, start), curve_rows.by_optimistix(model, x, y[::step], start)

    def check(fit):
        assert_near(fit.stderr[::step], on_cpu().stderr, 1e-7)

    return Case(partial(gl.curve_fit, model, x, y, start), check, {"the CPU": on_cpu}, others, step)


@row("G8-decay", "curve_fit, C22 with 10,000,000 fits", faster=20)
def decays(bench):
    return many_curves(curve_rows.decay, *curve_rows.decays(bench, bench.few(10_000_000)))


@row("G8-spots", "curve_fit, C23 with 10,000,000 fits", faster=20)
def spots(bench):
    return many_curves(curve_rows.spot, *curve_rows.spots(bench, bench.few(10_000_000)))


@row("G8-logistic", "glm, C24 with 2,500,000 fits", faster=20)
def logistic(bench):
    """The CPU takes as many fits as C24 has."""
    x, y = glm_rows.outcomes(bench, bench.few(2_500_000), 200, 6)
    step = max(len(y) // 50_000, 1)
    on_cpu = partial(gl.glm, to_numpy(x[::step]), to_numpy(y[::step]), "binomial")

    def check(fit):
        assert_near(fit.stderr[::step], on_cpu().stderr, 1e-7)

    return Case(partial(gl.glm, x, y, "binomial"), check, {"the CPU": on_cpu}, {}, step)


@row("G9", "lstsq by SVD, 1,000,000 x 100")
def tall_svd(bench):
    """cuSOLVER's SVD has failed on a tenth of these rows, so ours takes that of their QR's triangle."""
    x, y = bench.regression(bench.long(1_000_000), 10 if bench.tiny else 100)
    expected = answers.normal_equations(bench.xp, x, y)[:, 0]
    others = floor_and_cpu(partial(gl.lstsq, solver="svd"), x, y)
    return Case(
        lambda: gl.lstsq(x, y, solver="svd"), lambda fit: assert_near(fit.solution, expected, 1e-10), {}, others
    )
