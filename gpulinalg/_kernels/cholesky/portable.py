"""The definition of the whitening kernel."""

from ..._backend import Array, namespace
from ..._backend.linalg import cholesky, diagonal, invert_upper
from ..._backend.noise import EPS

LEAST_SIZE = EPS**4  # of a column, in a matrix whose norm is about 1


def whitening(gram: Array) -> tuple[Array, Array, Array]:
    xp, size = namespace(gram), namespace(gram).sqrt(diagonal(gram))
    upper, exists = cholesky(xp.where(xp.all(size > LEAST_SIZE), gram / size / size[:, None], 0.0)[None, ...])
    inverse = invert_upper(upper)[0, ...]
    bound = xp.where(exists[0], xp.sum(inverse * inverse) - (gram.shape[0] - 2), xp.inf)
    return upper[0, ...] * size, inverse / size[:, None], bound
