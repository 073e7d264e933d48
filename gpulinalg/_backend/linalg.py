"""Batched float64 linear algebra that the array API lacks, or that a library does badly.

Matrices are stacks of shape (members, rows, columns). Nothing here raises for one bad member.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .array_types import Array
from .namespaces import from_host, full, identity, is_cupy, is_numpy, namespace, spans, to_host
from .noise import EPS, FACTOR_NOISE, SMALLEST_NORMAL

# Above this size, back substitution is split in two, so that most of it is matrix products.
_SUBSTITUTION_SIZE = 96
# For many small systems, one step per row for the whole stack beats a call to LAPACK for each.
_ROW_BY_ROW_SIZE, _ROW_BY_ROW_SYSTEMS = 12, 512
# A library's reduction along an axis this short is slower than adding its slices.
_SHORT_AXIS = 4
# Cholesky reproduces the diagonal to a few roundings per column; a failure misses it by far more than this.
_FACTOR_CHECK = EPS**0.5
_MOST_REFINEMENTS = 4  # each gains the digits that the first solve had

# cuSOLVER's workspace for a stack overflows near two million matrices, and its SVD has failed on a side of 100,000.
MOST_CUSOLVER_MATRICES, _LONGEST_SVD = 2**15, 2**14
_SVD_CHECK = FACTOR_NOISE  # an SVD that is off by more, for each root of its side, could misjudge a rank
_LEAST_EXPONENT = -1022
_POWERS_OF_TWO = np.ldexp(1.0, np.arange(_LEAST_EXPONENT, 1024))


def diagonal(a: Array) -> Array:
    return namespace(a).linalg.diagonal(a)


def sum_last(a: Array) -> Array:
    if 1 <= a.shape[-1] <= _SHORT_AXIS:
        return sum((a[..., j] for j in range(1, a.shape[-1])), a[..., 0])
    return namespace(a).sum(a, axis=-1)


def sum_rows(a: Array) -> Array:
    """Column sums as a product, which NumPy and CuPy both do far faster than `sum` on tall input."""
    return (full((1, a.shape[-2]), 1, a, a.dtype) @ a)[..., 0, :]


def row_squares(a: Array) -> Array:
    """The squared norm of each row. On CuPy `vecdot` is a tiny matrix product for each."""
    return namespace(a).sum(a * a, axis=-1) if is_cupy(a) else namespace(a).vecdot(a, a)


def norms(a: Array, axis: int) -> Array:
    xp = namespace(a)
    return xp.linalg.vector_norm(a, axis=axis) if is_cupy(a) else xp.sqrt(xp.sum(a * a, axis=axis))  # in one launch


def unit_rows(rows: Array) -> tuple[Array, Array]:
    """Of length 1, with their lengths, whose squares may be out of range. A row of zeros stays."""
    xp = namespace(rows)
    largest = xp.maximum(xp.max(xp.abs(rows), axis=-1), SMALLEST_NORMAL)
    length = norms(rows := rows / largest[..., None], -1)
    return rows / xp.maximum(length, SMALLEST_NORMAL)[..., None], length * largest


def power_of_two_near(magnitude: Array) -> Array:
    """A power of two within a factor of two of each finite magnitude, and 1 for zero."""
    xp = namespace(magnitude)
    exponent = xp.floor(xp.log2(xp.where(magnitude > 0, magnitude, 1.0)))
    index = xp.astype(xp.minimum(xp.maximum(exponent, float(_LEAST_EXPONENT)), 1023.0), xp.int64) - _LEAST_EXPONENT
    # A table, because a GPU's pow need not be exact.
    return xp.reshape(xp.take(from_host(_POWERS_OF_TWO, magnitude), xp.reshape(index, (-1,))), index.shape)


def _cholesky_by_columns(a: Array) -> Array:
    xp = namespace(a)
    upper = xp.zeros_like(a)
    for j in range(a.shape[-1]):
        row = a[:, j, j:] - (upper[:, :j, j : j + 1].mT @ upper[:, :j, j:])[:, 0, :]
        upper[:, j, j:] = row / xp.sqrt(row[:, :1])
    return upper


def _or_identity(is_kept: Array, matrices: Array) -> Array:
    if is_numpy(is_kept) and to_host(is_kept).all():
        return matrices
    return namespace(matrices).where(is_kept[:, None, None], matrices, identity(matrices.shape[-1], matrices))


def cholesky(a: Array) -> tuple[Array, Array]:
    """Upper factors of finite symmetric matrices, and which exist. The others get the identity."""
    xp = namespace(a)
    try:
        # CuPy's batched routine is slow on one large matrix.
        upper = xp.linalg.cholesky(a[0, ...]).mT[None, ...] if a.shape[0] == 1 else xp.linalg.cholesky(a).mT
    except (ValueError, RuntimeError):  # the standard names no error; NumPy's is for the whole batch
        upper = _cholesky_by_columns(a)
    # CuPy fails silently, so the factor is checked.
    target = diagonal(a)
    matches = xp.abs(row_squares(upper.mT) - target) <= _FACTOR_CHECK * target
    exists = xp.all(matches & (diagonal(upper) > 0), axis=-1)
    return _or_identity(exists, upper), exists


def _substitute_by_rows(triangle: Array, b: Array, forward: bool) -> Array:
    xp, p = namespace(b), b.shape[1]
    x = xp.empty(b.shape, dtype=b.dtype, device=b.device)  # in C order, whatever b's
    x[...] = b
    for step in range(p):
        i = step if forward else p - 1 - step
        row, known = slice(i, i + 1), slice(i) if forward else slice(p - step, p)
        unknown = x[:, row, :]
        if step:
            unknown -= triangle[:, row, known] @ x[:, known, :]
        unknown /= triangle[:, row, row]
        x[:, row, :] = unknown  # which copies nothing where slices are views
    return x


def solve_upper(upper: Array, b: Array, *, transposed: bool = False) -> Array:
    """Solve `upper @ x = b`, or `upper.mT @ x = b`. The diagonal must have no zero."""
    xp = namespace(upper)
    if is_cupy(upper):
        from cupyx.scipy.linalg import solve_triangular

        solve: Callable[..., Array] = partial(solve_triangular, trans=int(transposed))
        return solve(upper[0], b[0])[None] if upper.shape[0] == 1 else solve(upper, b)
    if upper.shape[-1] <= _ROW_BY_ROW_SIZE and b.shape[0] * b.shape[2] >= _ROW_BY_ROW_SYSTEMS:
        return _substitute_by_rows(upper.mT if transposed else upper, b, forward=transposed)
    if transposed:  # reversing both axes makes a lower triangle upper
        return xp.flip(solve_upper(xp.flip(upper.mT, axis=(-2, -1)), xp.flip(b, axis=-2)), axis=-2)
    if upper.shape[-1] <= _SUBSTITUTION_SIZE:
        return xp.linalg.solve(upper, b)  # LU of a triangle never pivots, so this is back substitution
    half = upper.shape[-1] // 2
    tail = solve_upper(upper[:, half:, half:], b[:, half:, :])
    head = solve_upper(upper[:, :half, :half], b[:, :half, :] - upper[:, :half, half:] @ tail)
    return xp.concat([head, tail], axis=-2)


def solve_factored(upper: Array, b: Array) -> Array:
    """Solve `upper.mT @ upper @ x = b`."""
    return solve_upper(upper, solve_upper(upper, b, transposed=True))


def scaled_cholesky(matrix: Array, usable: Array | None = None) -> tuple[Array, Array, Array]:
    """The upper factor, its inverse, and which exist. Members outside `usable` get the identity."""
    xp = namespace(matrix)
    if usable is not None:
        matrix = _or_identity(usable, matrix)
    size = xp.sqrt(diagonal(matrix))[:, :, None]
    upper, exists = cholesky(matrix / size / size.mT)
    return upper * size.mT, invert_upper(upper) / size, exists


def invert_upper(upper: Array) -> Array:
    """For condition estimates and standard errors. Solutions come from `solve_upper`."""
    xp, half = namespace(upper), upper.shape[-1] // 2
    if is_cupy(upper) or upper.shape[-1] <= _SUBSTITUTION_SIZE:
        return solve_upper(upper, xp.broadcast_to(identity(upper.shape[-1], upper), upper.shape))
    inverse = full(upper.shape, 0, upper)
    inverse[:, :half, :half] = head = invert_upper(upper[:, :half, :half])
    inverse[:, half:, half:] = tail = invert_upper(upper[:, half:, half:])
    inverse[:, :half, half:] = -(head @ upper[:, :half, half:]) @ tail
    return inverse


def householder_qr(a: Array) -> tuple[Array, Array]:
    """Reduced QR with one step per column for the whole stack. Squares of entries must not overflow."""
    xp = namespace(a)
    members, rows, columns = a.shape
    size = min(rows, columns)
    r, reflectors = xp.asarray(a, copy=True), []

    def reflect(target: Array, j: int, v: Array) -> None:
        target[:, j:, j:] -= v * xp.sum(v * target[:, j:, j:], axis=-2, keepdims=True)

    for j in range(size):
        largest = xp.max(xp.abs(r[:, j:, j : j + 1]), axis=-2, keepdims=True)
        v = r[:, j:, j : j + 1] / xp.where(largest > 0, largest, 1.0)
        v[:, 0, :] += xp.copysign(norms(v, -2), v[:, 0, :])
        length = norms(v, -2)[:, None, :]
        reflectors.append(v * (2**0.5 / xp.where(length > 0, length, 1.0)))
        reflect(r, j, reflectors[j])
    q = full((members, 1, 1), 1, a) * xp.eye(rows, size, dtype=a.dtype, device=a.device)
    for j in reversed(range(size)):
        reflect(q, j, reflectors[j])
    return q, xp.triu(r[:, :size, :])


def _library_would_loop(a: Array) -> bool:
    # CuPy factors a stack one matrix at a time; a loop over columns is shorter when they are fewer.
    return is_cupy(a) and a.shape[0] > 2 * min(a.shape[1:])


def qr(a: Array) -> tuple[Array, Array]:
    return householder_qr(a) if _library_would_loop(a) else namespace(a).linalg.qr(a)


def triangular_factor(a: Array) -> Array:
    """R of a reduced QR, without Q where the library can leave it out."""
    r: Array
    if is_cupy(a) and not _library_would_loop(a):
        import cupy

        r = cupy.linalg.qr(a, mode="r")
    else:
        r = np.asarray(np.linalg.qr(to_host(a), mode="r")) if is_numpy(a) else qr(a)[1]
    return r


def reduce_rows(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """R of a's QR, Q.mT @ b, and the norms of what Q leaves of b's columns."""
    p = a.shape[2]
    if b.shape[2] > p:
        q, r = qr(a)
        rhs = q.mT @ b
        return r, rhs, norms(b - q @ rhs, 1)
    joint = triangular_factor(namespace(a).concat([a, b], axis=2))
    top = min(p, joint.shape[1])
    return joint[:, :top, :p], joint[:, :top, p:], norms(joint[:, top:, p:], 1)


def _checked_svd(a: Array) -> tuple[Array, Array, Array]:
    """cuSOLVER does not say which matrices it failed on, so each is multiplied out, and the host redoes those."""
    xp = namespace(a)
    u, s, vt = xp.linalg.svd(a, full_matrices=False)
    eye, largest = identity(s.shape[1], a), xp.max(xp.abs(a), axis=(1, 2))
    errors = (
        ((u * s[:, None, :]) @ vt - a) / xp.where(largest > 0, largest, 1.0)[:, None, None],
        u.mT @ u - eye,
        vt @ vt.mT - eye,
    )
    worst = sum(xp.max(xp.abs(each), axis=(1, 2)) for each in errors)
    (failed,) = xp.nonzero(~(worst <= _SVD_CHECK * max(a.shape[1:]) ** 0.5) & xp.isfinite(largest))
    if failed.shape[0]:
        u[failed], s[failed], vt[failed] = (from_host(part, a) for part in np.linalg.svd(to_host(a[failed]), False))
    return u, s, vt


def svd(a: Array) -> tuple[Array, Array, Array]:
    xp = namespace(a)
    if not is_cupy(a):
        return xp.linalg.svd(a, full_matrices=False)
    if a.shape[2] > max(_LONGEST_SVD, a.shape[1]):
        q, r = qr(a.mT)
        u, s, vt = svd(r.mT)
        return u, s, vt @ q.mT
    parts = [_checked_svd(a[span, ...]) for span in spans(a.shape[0], MOST_CUSOLVER_MATRICES)]
    u, s, vt = parts[0] if len(parts) == 1 else map(xp.concat, zip(*parts, strict=True))
    return u, s, vt


def singular_values(a: Array) -> Array:
    return svd(a)[1] if is_cupy(a) else namespace(a).linalg.svdvals(a)


def minimum_norm_solution(a: Array, b: Array, refine: bool = False) -> Array:
    """The shortest x with `a @ x = b`, for `a` of full row rank whose columns may differ hugely in size.

    Rows of zeros may follow, with zeros in b.
    The small columns' share of x loses digits if it is needed to reach b. `refine` wins them back.
    """
    xp = namespace(a)
    # Householder QR keeps small rows accurate only if the large ones come first.
    order = xp.argsort(-xp.max(xp.abs(a), axis=-2), axis=-1)[:, :, None]
    q, r = qr(ordered := xp.take_along_axis(a.mT, xp.broadcast_to(order, a.mT.shape), axis=-2))
    r = xp.where((identity(r.shape[-1], r) > 0) & (r == 0), 1.0, r)  # a row of zeros, or an underflow
    x = q @ solve_upper(r, b, transposed=True)
    for _ in range(_MOST_REFINEMENTS * refine):
        if not xp.any(is_off := norms(misfit := b - ordered.mT @ x, -2) > FACTOR_NOISE * norms(b, -2)):
            break
        better = x + q @ solve_upper(r, misfit, transposed=True)
        x = xp.where((is_off & (norms(b - ordered.mT @ better, -2) < norms(misfit, -2)))[:, None, :], better, x)
    return xp.take_along_axis(x, xp.broadcast_to(xp.argsort(order, axis=-2), x.shape), axis=-2)


def graded_svd(a: Array) -> tuple[Array, Array, Array]:
    """Of one matrix whose columns differ hugely in size: by Jacobi's method on the host, which keeps every digit."""
    from scipy.linalg.lapack import dgejsv

    is_wide, matrix = a.shape[0] < a.shape[1], to_host(a)
    values, u, v, work, _, _ = dgejsv(
        matrix.T if is_wide else matrix, joba=2, jobr=0, jobp=0
    )  # pivot rows, drop nothing
    left, right = (v, u) if is_wide else (u, v)
    return from_host(left, a), from_host(values * (work[0] / work[1]), a), from_host(right.T, a)
