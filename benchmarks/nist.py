"""Correct digits on NIST's least-squares reference data: `python -m benchmarks.nist FOLDER`.

The folder holds a JSON file for each linear data set, with `x`, `y`, `degree`, `intercept` and `certified.coef`; or
else NIST's own `.dat` files of the nonlinear ones.
"""

import json
import sys
import warnings
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit
from sklearn.linear_model import LinearRegression

import gpulinalg as gl
from gpulinalg._backend import loops

from . import nist_nonlinear

_CERTIFIED_DIGITS, _BATCH = 15, 6000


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


def _by_scipy(model, problem, start):
    try:
        params, covariance = curve_fit(model, problem.x, problem.y, start)
    except RuntimeError:
        return np.nan * start, np.nan * start
    return params, np.sqrt(covariance.diagonal())


def _ours(copies, model, problem, start):
    fit = gl.curve_fit(model, problem.x, problem.y, np.tile(start, (copies, 1)))
    return np.where(fit.status[-1] == gl.Status.OK, fit.params[-1], np.nan), fit.stderr[-1]


def nonlinear(paths):
    """Each cell has the digits of the parameters and of their errors. A batch is large enough to be compiled."""
    solvers = {"gpulinalg": partial(_ours, 1), "In a batch": partial(_ours, _BATCH), "SciPy": _by_scipy}
    print(f"| Data | Start | {' | '.join(solvers)} |\n|{'---|' * (len(solvers) + 2)}")
    reached = dict.fromkeys(solvers, 0)
    for path, place in product(paths, range(2)):
        problem, cells = nist_nonlinear.load(path), []
        for name, solve in solvers.items():
            loops.calls.clear()
            with warnings.catch_warnings(action="ignore"):
                found = solve(nist_nonlinear.MODELS[path.stem], problem, problem.starts[place])
            of_params, of_errors = np.nan_to_num(list(map(digits, found, (problem.params, problem.stderr))))
            reached[name] += of_params >= 6 and of_errors >= (2 if path.stem == "Lanczos1" else 4)
            cells.append(f"{of_params:.1f}, {of_errors:.1f}")
        print(f"| {path.stem} | {place + 1} | {' | '.join(cells)} |")
    print(f"| Runs with 6 and 4 digits (2 for Lanczos1) | | {' | '.join(map(str, reached.values()))} |")


def linear(folder):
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
    nonlinear(paths) if (paths := sorted(Path(sys.argv[1]).glob("*.dat"))) else linear(sys.argv[1])
