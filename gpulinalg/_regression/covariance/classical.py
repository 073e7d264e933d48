"""Standard errors for independent noise of one variance. They need no pass over the rows."""

from ..._backend import Array, namespace
from .estimator import Covariance, Sample


def _residual_deviation(sample: Sample) -> Array:
    return sample.residual_norm / namespace(sample.freedom).sqrt(sample.freedom)


ESTIMATOR = Covariance("nonrobust", _residual_deviation)
