"""The textbook workflow on the diabetes data: scale, split, fit, predict. The figure goes to ./figures."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import gpulinalg as gl
from gpulinalg import plot

X, y = load_diabetes(return_X_y=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
scaler = MinMaxScaler().fit(X_train)

fit = gl.ols(scaler.transform(X_train), y_train)
predicted = fit.predict(scaler.transform(X_test))
print(fit.summary())
print(f"\nMean squared error on the test rows: {np.mean((predicted - y_test) ** 2):.1f}")

Path("figures").mkdir(exist_ok=True)
plot.predictions(y_test, predicted).figure.savefig("figures/regression.png", dpi=80)
