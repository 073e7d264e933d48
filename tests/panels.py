"""Panels of workers and firms, and their fits by pyfixest and by dummies."""

import warnings

import numpy as np
import pandas as pd


def panel(rng, workers=150, firms=14, moving=0.3, parts=2):
    """Unbalanced, with singletons, firms nested in industries, and parts that no worker connects."""
    worker = np.repeat(np.arange(workers), rng.integers(1, 9, workers))
    n = len(worker)
    jobs = np.cumsum((rng.random(n) < moving) | (np.diff(worker, prepend=-1) > 0))
    firm = rng.integers(0, firms, n + 1)[jobs] * parts + worker % parts
    firm[rng.integers(0, n, 5)] = 1000 + np.arange(5)
    frame = pd.DataFrame({"worker": worker, "firm": firm, "industry": firm // 3, "year": rng.integers(0, 9, n)})
    level = rng.normal(size=workers)[worker] + rng.normal(size=1005 + firms * parts)[firm]
    frame["a"], frame["b"] = rng.normal(size=n) + level, rng.normal(size=n) + frame.year / 3
    frame["y"] = frame.a - 2 * frame.b + 3 * level + rng.normal(size=n) * (1 + abs(frame.a))
    frame["w"] = rng.uniform(0.5, 3, n)
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def fixest(frame, y, columns, absorb=(), clusters=(), cov_type="nonrobust", weights=None):
    import pyfixest

    formula = f"{y} ~ {' + '.join(columns)}" + f" | {' + '.join(absorb)}" * bool(absorb)
    vcov = {"CRV1": "+".join(clusters)} if clusters else {"nonrobust": "iid"}.get(cov_type, cov_type)
    with warnings.catch_warnings(action="ignore"):
        return pyfixest.feols(
            formula,
            frame,
            vcov=vcov,
            weights=weights,
            demeaner=pyfixest.MapDemeaner(fixef_maxiter=1_000_000, fixef_tol=1e-12),
        )


def without_dummies(values, keys, weights=None):
    """The residuals of a dense least-squares fit on every key's dummies."""
    dummies = np.concatenate([np.asarray(key)[:, None] == np.unique(key) for key in keys], axis=1)
    root = np.sqrt(np.ones(len(values)) if weights is None else np.asarray(weights))[:, None]
    return values - dummies @ np.linalg.lstsq(dummies * root, values * root, rcond=1e-10)[0]
