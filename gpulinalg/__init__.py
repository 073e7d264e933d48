"""Least squares, generalised and robust fits, curves, PCA and CUR for NumPy and CUDA arrays."""

import importlib as _importlib
import typing as _typing

from . import _autodiff  # noqa: F401
from ._backend.devices import available_devices, use_device
from ._backend.errors import (
    ConvergenceWarning,
    DeviceUnavailableError,
    GapWarning,
    GridWarning,
    RankWarning,
    SeparationWarning,
    Status,
    TracingWarning,
    UndefinedWarning,
)
from ._bounded.bounded import bounded_lstsq
from ._cur.cur import cur, cur_error_curve
from ._cur.result import CURResult
from ._cur.scores import InfluenceScores, influence_scores
from ._curves.curve_fit import curve_fit
from ._curves.result import CurveResult
from ._glm.glm import glm
from ._glm.result import GLMResult, RLMResult
from ._glm.rlm import rlm
from ._pca.pca import pca
from ._pca.result import PCAResult
from ._pca.rotated import RotatedPCAResult
from ._regression.grouped import grouped_ols
from ._regression.inference.results import FTestResult, TTestResult
from ._regression.lstsq import LstsqResult, lstsq
from ._regression.ols import ols
from ._regression.result import RegressionResult
from ._ridge.result import RidgeCVResult
from ._ridge.ridge_cv import ridge_cv
from ._rolling.rolling import rolling_ols
from ._scan.result import ScanResult
from ._scan.scan import scan_ols

if _typing.TYPE_CHECKING:
    from ._estimators.linear import LinearRegression
    from ._estimators.pca import PCA
    from ._estimators.pcr import PCRClassifier, PCRRegressor
    from ._estimators.ridge import RidgeCV
    from ._estimators.selector import CURSelector

__version__ = "0.3.0"

__all__ = [
    "PCA",
    "CURResult",
    "CURSelector",
    "ConvergenceWarning",
    "CurveResult",
    "DeviceUnavailableError",
    "FTestResult",
    "GLMResult",
    "GapWarning",
    "GridWarning",
    "InfluenceScores",
    "LinearRegression",
    "LstsqResult",
    "PCAResult",
    "PCRClassifier",
    "PCRRegressor",
    "RLMResult",
    "RankWarning",
    "RegressionResult",
    "RidgeCV",
    "RidgeCVResult",
    "RotatedPCAResult",
    "ScanResult",
    "SeparationWarning",
    "Status",
    "TTestResult",
    "TracingWarning",
    "UndefinedWarning",
    "available_devices",
    "bounded_lstsq",
    "cur",
    "cur_error_curve",
    "curve_fit",
    "glm",
    "grouped_ols",
    "influence_scores",
    "lstsq",
    "ols",
    "pca",
    "ridge_cv",
    "rlm",
    "rolling_ols",
    "scan_ols",
    "use_device",
]

# Pickles name a class by its module, so private files can move if that is this one.
for _class in [each for each in globals().values() if isinstance(each, type)]:
    _class.__module__ = __name__

# These load on first use, because scikit-learn takes a second to import. They name this module themselves.
_ESTIMATORS = {
    "CURSelector": "selector",
    "LinearRegression": "linear",
    "PCA": "pca",
    "PCRClassifier": "pcr",
    "PCRRegressor": "pcr",
    "RidgeCV": "ridge",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'gpulinalg' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"._estimators.{_ESTIMATORS[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
