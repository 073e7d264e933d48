"""Correct digits on NIST's linear least-squares reference data: `python -m benchmarks.nist FOLDER`.

The folder holds one JSON file per data set, with `x`, `y`, `degree`, `intercept` and `certified.coef`.
"""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

import gpulinalg as gl

_CERTIFIED_DIGITS = 15


def load(path):
    """The design without its column of ones, the target, whether it has an intercept, and the answer."""
    data = json.loads(Path(path).read_text())
    x = np.array(data["x"], float)
    x = x ** np.arange(1, data["degree"] + 1) if x.shape[1] == 1 else x
    return x, np.array(data["y"], float), data["intercept"], np.array(data["certified"]["coef"])


def digits(found, certified):
    """The fewest correct digits over the coefficients."""
    return float(np.clip(-np.log10(max(abs(found / certified - 1).max(), 1e-99)), 0, _CERTIFIED_DIGITS))


def _with_ones(x, intercept):
    return np.c_[np.ones((len(x), int(intercept))), x]


def ours(x, y, intercept):
    fit = gl.ols(x, y, fit_intercept=intercept)
    return np.r_[[fit.intercept] * intercept, fit.coef]


def _scikit_learn(x, y, intercept):
    fit = LinearRegression(fit_intercept=intercept).fit(x, y)
    return np.r_[[fit.intercept_] * intercept, fit.coef_]


def _torch(x, y, intercept):
    import torch

    return torch.linalg.lstsq(torch.tensor(_with_ones(x, intercept)), torch.tensor(y[:, None])).solution.numpy()[:, 0]


def main(folder):
    solvers = {
        "gpulinalg": ours,
        "NumPy": lambda x, y, intercept: np.linalg.lstsq(_with_ones(x, intercept), y)[0],
        "scikit-learn": _scikit_learn,
    } | ({"PyTorch": _torch} if find_spec("torch") else {})
    print(f"| Data | {' | '.join(solvers)} |\n|{'---|' * (len(solvers) + 1)}")
    for path in sorted(Path(folder).glob("*.json")):
        *problem, certified = load(path)
        print(
            f"| {path.stem} | {' | '.join(f'{digits(solve(*problem), certified):.1f}' for solve in solvers.values())} |"
        )


if __name__ == "__main__":
    main(sys.argv[1])
