"""The union premium, net of what is fixed in each of 30,000 workers, 500 firms and 8 years. The true one is 0.1."""

import numpy as np
import pandas as pd

import gpulinalg as gl

rng = np.random.default_rng(0)
worker, year = np.divmod(np.arange(240_000), 8)
firm = rng.integers(0, 500, len(worker) + 1)[np.cumsum((year == 0) | (rng.random(len(worker)) < 0.1))]
skill = rng.normal(size=30_000)[worker]
panel = pd.DataFrame({"worker": worker, "firm": firm, "year": year, "union": skill + rng.normal(size=len(worker)) > 1})
panel["wage"] = (
    0.1 * panel.union + skill + rng.normal(size=500)[firm] + 0.02 * year + 0.3 * rng.normal(size=len(worker))
)

effects = panel[["worker", "firm", "year"]]
print(gl.ols(panel.union, panel.wage, absorb=effects, cov_type="cluster", clusters=panel.firm).summary())
