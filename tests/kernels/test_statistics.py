"""The statistics kernel, against its formulas written out, and SciPy."""

import mpmath
import numpy as np
import pytest
import scipy.stats

from gpulinalg._backend import map_fields
from gpulinalg._kernels import BY_TARGET, statistics
from gpulinalg._kernels.dispatch import use_cuda_twin

from ..support import assert_close, assert_equal, host


def scale_of(residual_norm, nobs, freedom):
    return residual_norm * 1e-9 / freedom


@pytest.mark.parametrize("length", [1, 130, 5000])
def test_tally(on, rng, length):
    status = rng.integers(0, 6, length, "i1")
    assert_equal(statistics.tally(on(status)), np.bincount(status, minlength=6))


@pytest.mark.parametrize(("dtype", "rtol"), [("f8", 1e-15), ("f4", 1e-6)])
@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("robust", [False, True])
def test_statistics(on, rng, robust, centre, dtype, rtol):
    """Member 0 has no freedom, member 1 a constant target, and member 2 a perfect fit with a term that is rounding."""

    def drawn(*shape):
        return rng.uniform(1, 2, (4, *shape)).astype(dtype)

    coef, residual, total, unit_stderr, noise = drawn(2, 3), drawn(2), drawn(2) + 9, drawn(4), drawn(2) * 1e-6
    total[1], residual[2], coef[2, :, 1] = 0, 1e-7, 1e-8
    nobs, sandwich = np.array([3, 9, 9, 9]), drawn(2, 4) if robust else None
    fits = statistics.Fits(
        np.zeros(4, "i1"),
        coef,
        residual,
        drawn(2),
        total,
        nobs,
        unit_stderr,
        noise,
        drawn(2),
        np.full(4, 3, "i4"),
        sandwich,
    )
    with np.errstate(all="ignore"):
        found = (
            statistics.statistics(map_fields(on, fits), scale_of, int(centre), each, centre) for each in (False, True)
        )
        (stderr, of_intercept, _, squares, *counts), biased = found
    expected = (sandwich if robust else unit_stderr[:, None]) * residual[..., None] * 1e-9 / (6 - centre)
    expected[0], expected[2, :, 1] = np.nan, noise[2] * unit_stderr[2, 1]
    assert_close(stderr, expected[..., :3], rtol)
    assert_close(of_intercept, expected[..., 3] * (1 if centre else np.nan), rtol)
    assert_close(squares, residual**2, rtol)
    assert_equal([host(each)[:, -1] for each in counts], [nobs, [0] + [6 - centre] * 3, [3] * 4, [0] * 4])
    assert np.isnan(host(biased[2])).all()


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize("fault", [None, "nobs", "total_norm", "residual_norm", "sandwich", "clusters"])
def test_the_tally_flags_a_nan_or_a_perfect_fit_only_beside_ok(on, fault, status):
    shapes = {"coef": (2, 3), "unit_stderr": (4,), "sandwich": (2, 4)}
    floats = {name: np.ones((150, *shapes.get(name, (2,)))) for name in (*BY_TARGET, *shapes)}
    counts = {"nobs": np.full(150, 9), "rank": np.full(150, 3, "i4"), "clusters": np.full(150, 4)}
    fits = statistics.Fits(np.zeros(150, "i1"), **floats, **counts)
    fits.residual_noise[...] = 0.5
    faults = {"nobs": 4, "total_norm": [1, 0], "residual_norm": [1, 0.5], "sandwich": [1, 1, 1, np.nan], "clusters": 1}
    fits.status[140] = status
    if fault:
        getattr(fits, fault)[140] = faults[fault]
    tally, has_nan = statistics.tally_and_screen(map_fields(on, fits), 2, True)
    assert_equal(tally, np.bincount(fits.status, minlength=6))
    assert has_nan == (fault is not None and not status)


def test_tails_keep_their_digits(on):
    df = np.array([1, 2, 3, 7, 47, 48, 300, 10**4, 10**7, 10**12])
    t = np.tile([0, 1e-9, -0.3, 1, 1.7, -1.75, 2, 3.3, 8, 20, -36, np.inf, np.nan], (len(df), 1))
    t[:4, -3] = -1e35
    found = host(statistics.student_tails(on(t), on(df)))
    assert_close(found[0], 2 / np.pi * np.arctan2(1, abs(t[0])), 1e-8)
    assert_close(found[1:], 2 * scipy.stats.t.sf(abs(t[1:]), df[1:, None]), 1e-12)
    assert_close(statistics.student_tails(on(t[:, :9].astype("f4")), on(df)), found[:, :9], 1e-5)


@pytest.mark.parametrize("count", [1, 2, 3, 10, 251])
def test_the_tail_of_f_keeps_its_digits(on, count):
    f, df = np.meshgrid([0, 1e-9, 0.4, 1, 1.3, 3, 6], [1, 2, 7, 48, 300, 10**4])
    with mpmath.workdps(50):
        ends = (1 / (1 + count * mpmath.mpf(a) / int(b)) for a, b in zip(f.flat, df.flat, strict=True))
        exact = [
            float(mpmath.betainc(b / 2, count / 2, 0, x, regularized=True)) for b, x in zip(df.flat, ends, strict=True)
        ]
    digits = 12 if use_cuda_twin(on(f)) else 8  # the definition is SciPy's
    assert_close(statistics.fisher_tail(on(f), on(df * 0 + count), on(df)), np.reshape(exact, f.shape), 10.0**-digits)


@pytest.mark.parametrize(("count", "k", "p", "has_clusters"), [(300, 3, 4, True), (2, 70, 1, False), (9, 1, 0, True)])
def test_random_hard_fits_get_the_definitions_statistics(on, rng, count, k, p, has_clusters):
    def drawn(*shape, odd=np.nan):
        return np.where(rng.random((count, *shape)) < 0.05, odd, 10 ** rng.uniform(-3, 3, (count, *shape)))

    status, nobs, rank = rng.choice(6, count).astype("i1"), rng.integers(0, p + 6, count), np.full(count, p, "i4")
    solved = status, -drawn(k, p), drawn(k, odd=0), drawn(k), drawn(k, odd=0), nobs, drawn(p + 1), drawn(k), drawn(k)
    fits = statistics.Fits(*solved, rank, drawn(k, p + 1), rng.integers(0, 9, count) if has_clusters else None)
    fits = fits if has_clusters else fits._replace(decayed_freedom=drawn(), decayed_df=rng.integers(0, 5, count))
    with np.errstate(all="ignore"):
        found = statistics.statistics(map_fields(on, fits), scale_of, 1, False, True)
        expected = statistics.portable.statistics(fits, scale_of, 1, False, True)
    for own, right in zip(found, expected, strict=True):
        assert_close(*np.broadcast_arrays(host(own), right), 1e-14)
    for member in range(min(count, 20)):
        one = fits._replace(status=np.where(np.arange(count) == member, 0, np.maximum(status, 1)).astype("i1"))
        tally, has_nan = statistics.tally_and_screen(map_fields(on, one), member % 3, member % 2 == 0)
        assert_equal(tally, np.bincount(one.status, minlength=6))
        assert has_nan == statistics.portable.tally_and_screen(one, member % 3, member % 2 == 0)[1]
