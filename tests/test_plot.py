import matplotlib.pyplot as plt
import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg import plot

from .support import assert_close, assert_equal, walsh

X = walsh(8, 3) * [3.0, 2, 1]


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)
    assert ax.get_xlabel()
    assert ax.get_ylabel()


def test_scree_has_kaisers_line_at_the_mean_of_all_components(on, ax):
    assert plot.scree(gl.pca(on(X), 2), ax=ax) is ax
    assert_close(ax.lines[0].get_ydata(), np.array([9, 4]) * 8 / 7)
    assert_close(ax.lines[1].get_ydata(), 14 / 3 * 8 / 7)


def test_scores_are_split_by_class(on, ax):
    plot.scores(gl.pca(on(X)), on(X), ["b"] * 3 + ["a"] * 5, components=(0, 2), ax=ax)
    assert_close(np.asarray(ax.collections[1].get_offsets()), X[:3, [0, 2]], 0, 1e-14)


def test_influence_marks_the_picks(on, ax):
    plot.influence(gl.influence_scores(on(X)), gl.cur(on(X), 2), ax=ax)
    assert_close(ax.lines[0].get_xydata(), [[0, 1 / 2], [1, 1 / 3]])


def test_cur_error_has_the_svd_bound(on, ax):
    plot.cur_error(gl.cur_error_curve(on(X), 2, 3), on(X), against="rows", ax=ax)
    assert_close(ax.lines[-1].get_ydata(), np.sqrt([5 / 14, 1 / 14]))


@pytest.mark.parametrize("line", [lambda x, a, b: a + b * x, lambda x, a, b: float(a) + b * x], ids=["traced", "not"])
def test_a_curves_band_is_that_of_a_line(on, ax, rng, line):
    x, y = np.arange(9.0), rng.normal(size=(2, 9))
    fits, peer = gl.curve_fit(line, on(x), on(y), [0, 0]), gl.ols(x, y[1])
    assert plot.curve(fits, on(x), on(y[1]), index=1, level=0.9, ax=ax) is ax
    band = ax.collections[0].get_paths()[0].vertices
    assert_close(
        np.unique(band[band[:, 0] == 0, 1]), peer.intercept + peer.intercept_stderr * 1.8945786 * np.r_[-1, 1], 1e-6
    )
    assert_close(ax.child_axes[0].lines[0].get_ydata(), peer.residuals(x, y[1]), 0, 1e-6)
    with pytest.raises(ValueError, match="pick one with index"):
        plot.curve(fits, x, y[1], ax=ax)


def test_predictions(on, ax):
    plot.predictions(on(X[:, 0]), on(X[:, 1]), ax=ax)
    assert_equal([line.get_ydata() for line in ax.lines], X[:, :2].T)
