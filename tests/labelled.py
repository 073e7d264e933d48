"""One small regression, and the containers that the tests of labels hold it in."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr

N = 24
X = np.random.default_rng(0).integers(-9, 10, (N, 2)).astype(float)
Y = X @ [2, -5] + 1
CODES = np.arange(N) % 2
DAYS = pd.date_range("2020-01-01", periods=N, name="time")
FRAME, SERIES = pd.DataFrame(X, DAYS, ["a", "b"]), pd.Series(Y, DAYS, name="y")
FIELD = xr.DataArray(
    np.random.default_rng(1).normal(size=(3, N, 4)),
    {"lat": ("lat", [60, 50, 40], {"units": "degrees"}), "time": DAYS, "lon": [0, 10, 20, 30]},
    ("lat", "time", "lon"),
)
STEP = xr.DataArray(np.arange(N, dtype=float), {"time": DAYS}, name="step")


def as_data_array(value):
    return xr.DataArray(value, dims=["time", "column"][: value.ndim])


# Each takes a pandas frame or series. These keep its index.
INDEXED = {
    "pandas": lambda value: value,
    "xarray": as_data_array,
    "dask": lambda value: dd.from_pandas(value, npartitions=2, sort=False),
}
# These keep a frame's column names.
NAMED = INDEXED | {
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "dataset": lambda frame: frame.to_xarray(),
    "lazy xarray": lambda frame: as_data_array(frame).chunk(10),
}
