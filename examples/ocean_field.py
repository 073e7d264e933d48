"""The leading patterns of a simulated ocean field with land and cloud. It writes ocean-patterns.png."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import gpulinalg as gl

rng = np.random.default_rng(0)
lat, lon = (
    xr.DataArray(a, {name: a}) for name, a in {"lat": np.arange(-78, 80, 4), "lon": np.arange(0, 360, 4)}.items()
)


def blob(north, east, height, width):
    return np.exp(-(((lat - north) / height) ** 2) - ((lon - east) / width) ** 2)


patterns = 2 * blob(0, 220, 12, 45), 1.5 * blob(40, 180, 14, 30), blob(-40, 60, 18, 45)
truth = sum(xr.DataArray(rng.normal(size=240), dims="time") * each for each in patterns) + 28 * np.cos(np.deg2rad(lat))
is_ocean = blob(30, 70, 40, 50) + blob(0, 300, 60, 20) < 0.4
field = (truth + rng.normal(0, 0.2, truth.shape)).where(is_ocean).where(rng.random(truth.shape) > 0.3)

fit = gl.pca(field, 3, dim="time", missing="fit", column_weights=np.sqrt(np.cos(np.deg2rad(lat))))
filled = field.copy(data=fit.inverse_transform(fit.transform(field)).reshape(field.shape))
print(f"Three patterns have {fit.explained_variance_ratio.sum():.0%} of the variance.")
print(f"The gaps are filled to within {float((filled - truth).where(field.isnull()).std()):.3f} degrees.")

fit.rotate(normalize=False).to_xarray().loadings.plot(
    col="component", center=0, subplot_kws={"facecolor": "0.6"}, aspect=1.4
)
plt.savefig("ocean-patterns.png", dpi=90)
