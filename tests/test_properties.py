"""What must not matter, over shapes, dtypes, layouts, scales, offsets, ranks and conditions."""

import os
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpulinalg as gl
from gpulinalg._backend import namespaces
from gpulinalg._kernels import dispatch

from .support import LAYOUTS, assert_close, assert_equal, scaled_error, with_condition

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


class Data(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    full_rank: bool
    tolerance: float  # the promise of "auto", for each of two fits

    def assert_agree(self, a, b):
        assert (scaled_error(a, b, self.x - self.x.mean(1, keepdims=True)) < self.tolerance).all()


@st.composite
def data(draw):
    rng, dtype = np.random.default_rng(draw(st.integers(0, 2**16))), draw(st.sampled_from(["f8", "f4"]))
    p, digits = draw(st.integers(2, 9)), draw(st.integers(0, 8 if dtype == "f8" else 2))
    n, full_rank = draw(st.integers(2 * p + 2, 70)), draw(st.booleans())
    x = np.stack([with_condition(rng, n, p, 10.0**digits) for _ in range(9)])
    if not full_rank:
        x[::2, :, 0] = x[::2, :, 1]
    y = x @ rng.normal(size=p) + 10.0**-digits * 1e-2 * rng.normal(size=(9, n))
    x = (x + draw(st.sampled_from([0, 100]))) * 2.0 ** (draw(st.integers(-40, 40)) + rng.integers(-3, 3, p))
    x = draw(st.sampled_from([np.asarray, *LAYOUTS.values()]))(x.astype(dtype))
    return Data(x, y.astype(dtype), full_rank, 2e-5 if dtype == "f4" else max(2e-12, 10.0**digits * 1e-14))


@quick
@given(data())
def test_kernel_versions_agree_and_inputs_are_unchanged(case):
    x, y, before = case.x, case.y, (case.x.copy(), case.y.copy())
    with mock.patch.object(dispatch, "_LEAST_COMPILED_ENTRIES", 0):
        tuned = gl.ols(x, y), gl.pca(x)
        with mock.patch.dict(os.environ, GPULINALG_KERNELS="portable"):
            portable = gl.ols(x, y), gl.pca(x)
    case.assert_agree(tuned[0].coef, portable[0].coef)
    assert_equal(tuned[0].rank, portable[0].rank)
    assert_close(tuned[1].singular_values, portable[1].singular_values, max(1e-9, 100 * case.tolerance))
    assert_equal(x, before[0])
    assert_equal(y, before[1])


@quick
@given(data())
def test_a_batch_equals_a_loop(case):
    fit, each = gl.ols(case.x, case.y), [gl.ols(x, y) for x, y in zip(case.x, case.y, strict=True)]
    case.assert_agree(fit.coef, np.stack([own.coef for own in each]))
    assert_equal(fit.rank, [own.rank for own in each])
    assert_equal(fit.rank[::2], case.x.shape[2] - (not case.full_rank))


@quick
@given(data(), st.integers(50, 400))
def test_row_order_and_chunking_do_not_matter(case, entries):
    order = np.random.default_rng(entries).permutation(case.x.shape[1])
    with mock.patch.object(namespaces, "_CPU_BLOCK_ENTRIES", entries):
        shuffled = gl.ols(case.x[:, order], case.y[:, order])
    case.assert_agree(shuffled.coef, gl.ols(case.x, case.y).coef)


@quick
@given(data().filter(lambda case: case.full_rank), st.integers(0, 99))
def test_column_units_do_not_matter(case, seed):
    units = (2.0 ** np.random.default_rng(seed).integers(-30, 30, case.x.shape[2])).astype(case.x.dtype)
    case.assert_agree(gl.ols(case.x * units, case.y).coef * units, gl.ols(case.x, case.y).coef)
