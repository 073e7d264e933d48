"""Figures of results from any device. Needs Matplotlib, which the extra ``plot`` installs.

Each function draws on `ax`, or on a new figure, and returns the Axes.
"""

from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ._backend import Foreign, HostArray
from ._backend.validation import check_count, check_matrix, check_option
from ._cur.result import CURResult
from ._cur.scores import InfluenceScores
from ._curves.prediction import curves_at
from ._curves.result import CurveResult
from ._labels import check_same_rows, factorize, labels_of
from ._pca.result import PCAResult
from ._sources import as_source

__all__ = ["cur_error", "curve", "influence", "predictions", "scores", "scree"]

_MOST_CURVES, _CURVE_POINTS = 5, 400


def _values(value: Foreign, name: str) -> HostArray:
    return as_source(value, name).on_host()


def _axes(ax: Axes | None, xlabel: str, ylabel: str, counts: bool = True) -> Axes:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if counts:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _shares(result: PCAResult) -> HostArray:
    if result.components.ndim != 2:
        raise ValueError("result holds a batch of fits; plot the PCA of one data set.")
    return _values(result.explained_variance_ratio, "result")


def scree(result: PCAResult, *, ax: Axes | None = None) -> Axes:
    """Plot each component's variance, with Kaiser's line at the mean of all of them.

    Parameters
    ----------
    result : PCAResult
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> plot.scree(gl.pca(np.diag([3.0, 2.0, 1.0]))).get_ylabel()
    'Variance (eigenvalue)'
    """
    shares, variances = _shares(result), _values(result.explained_variance, "result")
    ax = _axes(ax, "Component", "Variance (eigenvalue)")
    ax.plot(np.arange(1, len(variances) + 1), variances, "o-", markersize=4)
    mean = variances[0] / shares[0] / np.isfinite(_values(result.mean, "result")).sum() if shares[0] else 0.0
    ax.axhline(mean, color="C3", linestyle="--", label="Kaiser's rule")
    ax.legend()
    return ax


def scores(
    result: PCAResult,
    X: Foreign,
    labels: Foreign = None,
    *,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Plot the rows' scores on two components, coloured by class.

    Parameters
    ----------
    result : PCAResult
    X : array, (n, p)
    labels : array, (n,), optional
    components : pair of int
        Counted from 0.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> X = np.diag([3.0, 2.0, 1.0])
    >>> len(plot.scores(gl.pca(X), X, ["a", "b", "a"]).collections)
    2
    """
    shares = _shares(result)
    i, j = (check_count(c, "components", len(shares) - 1, "the last one fitted", least=0) for c in components)
    points = _values(result.transform(X), "X")
    check_same_rows({"X": labels_of(X, "X"), "labels": labels_of(labels, "labels")})
    keys = factorize(np.zeros(len(points)) if labels is None else labels, "labels")
    classes, codes = keys.labels, np.asarray(keys.codes)
    if (codes < 0).any():
        raise ValueError(f"labels[{codes.argmin()}] is missing; give that row a label or leave it out.")
    if len(codes) != len(points):
        raise ValueError(f"X has {len(points)} rows, but labels has {len(codes)}; give one for each row.")
    xlabel, ylabel = (f"Component {c + 1} ({shares[c]:.1%} of the variance)" for c in (i, j))
    ax = _axes(ax, xlabel, ylabel, counts=False)
    for code, label in enumerate(classes):
        ax.scatter(points[codes == code, i], points[codes == code, j], s=10, alpha=0.7, label=str(label))
    if labels is not None:
        ax.legend()
    return ax


def influence(
    scores: InfluenceScores,
    picks: CURResult | None = None,
    *,
    of: Literal["columns", "rows"] = "columns",
    ax: Axes | None = None,
) -> Axes:
    """Plot the influence of each column or row, with a decomposition's picks marked.

    Parameters
    ----------
    scores : InfluenceScores
    picks : CURResult, optional
    of : {"columns", "rows"}
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> A = np.diag([3.0, 2.0, 1.0])
    >>> plot.influence(gl.influence_scores(A), gl.cur(A, 2), of="rows").get_xlabel()
    'Row'
    """
    check_option(of, "of", ("columns", "rows"))
    values = _values(getattr(scores, of), "scores")
    ax = _axes(ax, of[:-1].capitalize(), f"Score ({scores.method})")
    ax.vlines(np.arange(len(values)), 0, values, linewidth=min(4, 150 / len(values) + 0.2))
    if picks is not None:
        picked = _values(getattr(picks, f"{of[:-1]}_indices"), "picks")
        ax.plot(picked, values[picked], "o", color="C3", markersize=4, label="picked")
        ax.legend()
    return ax


def cur_error(
    curve: Foreign, A: Foreign, *, against: Literal["columns", "rows"] = "columns", ax: Axes | None = None
) -> Axes:
    """Plot CUR's error against one count, for a few values of the other, beside the SVD's lower bound.

    Parameters
    ----------
    curve : array, (c, r)
        From `cur_error_curve`.
    A : array, (m, n) or (min(m, n),)
        The matrix, or all of its singular values.
    against : {"columns", "rows"}
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> A = np.diag([3.0, 2.0, 1.0])
    >>> plot.cur_error(gl.cur_error_curve(A, 2, 2), A).get_yscale()
    'log'
    """
    check_option(against, "against", ("columns", "rows"))
    errors, values = _values(curve, "curve"), _values(A, "A").astype(float)
    check_matrix(errors, "curve", batched=False)
    errors, other = (errors, "r") if against == "columns" else (errors.T, "c")
    values = np.linalg.svdvals(values) if values.ndim == 2 else np.sort(values)[::-1]
    left_out = np.cumsum(values[::-1] ** 2)[::-1]
    counts = np.arange(1, len(errors) + 1)
    ax = _axes(ax, f"{against.capitalize()} picked", "Relative error")
    for count in np.unique(np.ceil(np.arange(1, _MOST_CURVES + 1) * errors.shape[1] / _MOST_CURVES).astype(int)):
        ax.plot(counts, errors[:, count - 1], label=f"{other} = {count}")
    ranks = counts[counts < len(values)]
    ax.plot(ranks, np.sqrt(left_out[ranks] / left_out[0]), "k--", label="SVD bound")
    ax.set_yscale("log")
    ax.legend()
    return ax


def predictions(actual: Foreign, predicted: Foreign, *, ax: Axes | None = None) -> Axes:
    """Plot actual and predicted values against the sample's index.

    Parameters
    ----------
    actual, predicted : array, (n,)
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> len(plot.predictions([1.0, 2.0], [1.1, 1.9]).lines)
    2
    """
    check_same_rows({"actual": labels_of(actual, "actual"), "predicted": labels_of(predicted, "predicted")})
    actual, predicted = _values(actual, "actual"), _values(predicted, "predicted")
    if actual.ndim != 1 or actual.shape != predicted.shape:
        raise ValueError(f"actual has shape {actual.shape} and predicted {predicted.shape}; both must be (n,).")
    ax = _axes(ax, "Sample", "Value")
    ax.plot(actual, "o", markersize=3, label="actual")
    ax.plot(predicted, linewidth=1, label="predicted")
    ax.legend()
    return ax


def curve(
    result: CurveResult,
    x: Foreign,
    y: Foreign,
    *,
    index: int | tuple[int, ...] = (),
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Plot one fitted curve with its points and its confidence band, and the residuals in a panel below.

    Parameters
    ----------
    result : CurveResult
    x, y : array, (n,)
        The points of that one curve.
    index : int or tuple of int
        Its place in a batch.
    level : float
        Of the band, which is for the curve itself, one x at a time.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> x, y = [1.0, 2.0, 3.0, 4.0], [2.0, 8.1, 17.9, 32.0]
    >>> plot.curve(gl.curve_fit(lambda x, a, b: a * x**b, x, y, [1.0, 1.0]), x, y).get_legend_handles_labels()[1]
    ['data', 'fit', '95% band']
    """
    check_same_rows({"x": labels_of(x, "x"), "y": labels_of(y, "y")})
    if not all(isinstance(each, int | np.integer) for each in (index if isinstance(index, tuple) else [index])):
        raise TypeError(f"index is {index!r}; pass the fit's position in the batch.")
    params, root = (_values(each, "result")[index].astype(float) for each in (result.params, result._root))
    if params.ndim != 1:
        raise ValueError(f"result holds fits of shape {result.status.shape}; pick one with index.")
    x, y = _values(x, "x").astype(float), _values(y, "y")
    if result._model["is_tuple"] or x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"x has shape {x.shape} and y {y.shape}; pass those of one curve of one predictor, both (n,).")
    grid = x if result._model.get("arrays") else np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)
    with np.errstate(all="ignore"):
        values, *derivatives = map(np.asarray, curves_at(result._model, params, [grid], derivatives=True))
        residuals = y - np.asarray(curves_at(result._model, params, [x])[0])
    margin = result._critical(level)[index] * np.linalg.norm(np.transpose(derivatives) @ root, axis=1)
    ax, order = _axes(ax, "x", "y", counts=False), np.argsort(grid)
    ax.plot(x, y, "o", markersize=3, label="data")
    ax.plot(grid[order], values[order], color="C1", label="fit")
    ax.fill_between(
        grid[order], *(values + [[-1], [1]] * margin)[:, order], color="C1", alpha=0.3, label=f"{100 * level:g}% band"
    )
    ax.legend()
    ax.tick_params(labelbottom=False)
    ax.xaxis.label.set_visible(False)
    below = _axes(ax.inset_axes((0, -0.35, 1, 0.3), sharex=ax), "x", "Residual", counts=False)
    below.plot(x, residuals, "o", markersize=3)
    below.axhline(0, color="C1")
    return ax
