"""The calls and their results' methods, for arrays that PyTorch or JAX is differentiating, batching or compiling.

The values come from the plain calls. Each derivative rule follows from the optimality conditions, and is written once,
on the framework's own arrays, so that it can be differentiated and batched in its turn.
"""

from .._backend.transforms import TRANSFORMED
from . import bounded, cur, methods, pca, regression

TRANSFORMED |= {
    "lstsq": regression.lstsq,
    "ols": regression.ols,
    "bounded_lstsq": bounded.bounded_lstsq,
    "pca": pca.pca,
    "cur": cur.cur,
    "predict": methods.predict,
    "residuals": methods.residuals,
    "transform": methods.transform,
    "inverse_transform": methods.inverse_transform,
    "reconstruct": methods.reconstruct,
    "_answer": methods.answer,
}
