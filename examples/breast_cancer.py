"""Least squares, PCA and CUR on the Wisconsin breast-cancer data, following the comparison of He (2020).

Usage: python examples/breast_cancer.py [FOLDER]. The six figures go to FOLDER, by default ./figures.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import ShuffleSplit

import gpulinalg as gl
from gpulinalg import plot

data = load_breast_cancer()
X, y, names = data.data, data.target, data.feature_names
diagnosis = data.target_names[y]
splits = list(ShuffleSplit(20, test_size=0.25, random_state=0).split(X))


def least_squares():
    fit = gl.ols(X, y)
    print(f"Least squares on the diagnosis (1 is benign): R-squared {fit.rsquared:.4f}. The clearest effects:")
    for j in np.argsort(fit.pvalues)[:3]:
        print(f"  {names[j]:<24}{fit.coef[j]:>10.4f} +/- {fit.stderr[j]:.4f}")


def principal_components():
    found = gl.pca(X, standardize=True)
    kept = gl.pca(X, "kaiser", standardize=True).n_components
    print(f"\nStandardised PCA: Kaiser's rule keeps {kept} components.")
    for i in range(kept):
        variance, share = found.explained_variance[i], found.explained_variance_ratio[: i + 1].sum()
        print(
            f"  {i + 1}: eigenvalue {variance:8.5f}, {share:.2%} so far, led by {names[found.components[i].argmax()]}"
        )
    models = [gl.PCRClassifier(random_state=0).fit(X[train], y[train]) for train, _ in splits]
    error = np.mean([1 - model.score(X[test], y[test]) for model, (_, test) in zip(models, splits, strict=True)])
    size = np.mean([len(model.subset_) for model in models])
    print(f"  The best subset has {size:.1f} components on average, and misclassifies {error:.2%} of test rows.")
    return found


def bootstrap(resamples=200):
    """Each resample is a set of row weights, so the data is not copied and one call fits them all."""
    counts = np.random.default_rng(0).multinomial(len(X), np.full(len(X), 1 / len(X)), resamples)
    fits = gl.ols(X[None], y[None], weights=counts)
    found = gl.pca(X[None], 1, standardize=True, weights=counts)
    print(f"\nThe middle 90% of {resamples} bootstrap resamples:")
    for name, values in {"R-squared": fits.rsquared, "first eigenvalue": found.explained_variance}.items():
        low, high = np.quantile(values, [0.05, 0.95])
        print(f"  {name:<24}{low:>8.4f} to {high:.4f}")


def columns_and_rows():
    print("\nCUR with 10 columns and 12 rows:")
    fits = {method: gl.cur(X, 10, 12, method=method) for method in ("influence", "norm", "greedy")}
    for method, fit in fits.items():
        print(f"  {method:<10}error {fit.relative_error:.5e}, from {', '.join(names[fit.column_indices[:4]])}, ...")
    return fits["influence"]


def misclassified(reduce):
    """The mean test error of least squares on the features that `reduce` makes of standardised data."""
    errors = []
    for train, test in splits:
        scaled = (X - X[train].mean(0)) / X[train].std(0)
        features = reduce.fit(scaled[train]).transform(scaled)
        errors.append(np.mean((gl.ols(features[train], y[train]).predict(features[test]) > 0.5) != y[test]))
    return np.mean(errors)


def like_with_like():
    scaled = (X - X.mean(0)) / X.std(0)
    print("\nBoth measures for both methods, on standardised data:")
    print("   k   reconstruction error: PCA    CUR   misclassified: PCA    CUR")
    for k in (2, 5, 10):
        pca_error = (1 - gl.pca(scaled, k).explained_variance_ratio.sum()) ** 0.5
        print(
            f"  {k:2}{pca_error:28.3f}{gl.cur(scaled, k).relative_error:7.3f}"
            f"{misclassified(gl.PCA(k)):21.1%}{misclassified(gl.CURSelector(k)):7.1%}"
        )


def draw(found, picks, folder):
    scores = gl.influence_scores(X)
    figures = {
        "1-scree": plot.scree(found),
        "2-components-1-2": plot.scores(found, X, diagnosis),
        "3-components-1-5": plot.scores(found, X, diagnosis, components=(0, 4)),
        "4-column-influence": plot.influence(scores, picks),
        "5-row-influence": plot.influence(scores, picks, of="rows"),
        "6-cur-error": plot.cur_error(gl.cur_error_curve(X, 30, 20, method="influence"), X),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, ax in figures.items():
        ax.figure.savefig(folder / f"{name}.png", dpi=80)
    print(f"\nThe figures are in {folder}.")


least_squares()
components = principal_components()
bootstrap()
picked = columns_and_rows()
like_with_like()
draw(components, picked, Path(sys.argv[1] if len(sys.argv) > 1 else "figures"))
