"""Which of 20,000 variants bear on a trait, given age and sex? Two do, and 1% of the genotypes are missing."""

import numpy as np

import gpulinalg as gl

rng = np.random.default_rng(0)
genotypes = rng.integers(0, 3, (2000, 20_000), dtype="int8")
covariates = np.c_[rng.uniform(20, 80, 2000), rng.integers(0, 2, 2000)]
trait = genotypes[:, [123, 4567]] @ [0.3, -0.2] + covariates @ [0.02, 0.5] + rng.normal(size=2000)
called = np.ma.masked_array(genotypes, rng.integers(0, 100, genotypes.shape, dtype="int8") == 0)

scan = gl.scan_ols(called, trait, covariates, missing="drop")
for variant in np.argsort(scan.pvalues)[:3]:
    print(f"variant {variant:>5}: effect {scan.coef[variant]:+.3f}, p {scan.pvalues[variant]:.1e}")
