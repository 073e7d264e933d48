"""Least squares, PCA and CUR for NumPy and CUDA arrays."""

from ._backend.devices import available_devices, use_device
from ._backend.errors import ConvergenceWarning, DeviceUnavailableError, RankWarning, Status
from ._decomposition.cur import cur, cur_error_curve
from ._decomposition.cur_result import CURResult
from ._decomposition.pca import pca
from ._decomposition.pca_result import PCAResult
from ._decomposition.scores import InfluenceScores, influence_scores
from ._regression.grouped import grouped_ols
from ._regression.lstsq import LstsqResult, lstsq
from ._regression.ols import ols
from ._regression.result import RegressionResult
from ._regression.rolling import rolling_ols

__version__ = "0.1.0"

__all__ = [
    "CURResult",
    "ConvergenceWarning",
    "DeviceUnavailableError",
    "InfluenceScores",
    "LstsqResult",
    "PCAResult",
    "RankWarning",
    "RegressionResult",
    "Status",
    "available_devices",
    "cur",
    "cur_error_curve",
    "grouped_ols",
    "influence_scores",
    "lstsq",
    "ols",
    "pca",
    "rolling_ols",
    "use_device",
]
