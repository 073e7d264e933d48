"""Petal length against sepal length, for each species of iris."""

from sklearn.datasets import load_iris

import gpulinalg as gl

iris = load_iris()
fit = gl.grouped_ols(iris.data[:, :1], iris.data[:, 2], iris.target_names[iris.target], cov_type="HC3")
for species, slope, (low, high) in zip(fit.groups, fit.coef[:, 0], fit.conf_int()[:, 0], strict=True):
    print(f"{species:<11} slope {slope:.2f}, 95% interval {low:.2f} to {high:.2f}")
