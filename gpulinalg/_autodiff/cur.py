"""`cur`, for the picks that were made. U is a least-squares solution from either side."""

from functools import partial

import numpy as np

from .._backend import Foreign, as_float64, namespace
from .._backend.arrays import working_dtype
from .._backend.linalg import singular_values
from .._backend.noise import DEPENDENT, precision_of
from .._backend.validation import check_matrix
from .._cur.cur import counts_of
from .._cur.cur import cur as plain_cur
from .._cur.result import CURResult
from .entrance import Plain, asked_for, opened, stand_in
from .factors import LACKS_RANK, ROOT, design_factors
from .least_squares import Solution, gradients, solution_for
from .operation import FACTOR, Arrays, Backward, Operation

_FIELDS = "C", "U", "R", "column_indices", "row_indices", "relative_error", "_left", "_right", "_unit"


def _factors_of(picks: Foreign) -> Arrays:
    """Picks that differ only by their rounding are dependent, as they are for U."""
    xp, flat = namespace(picks), as_float64(picks.reshape(-1, *picks.shape[-2:]))
    sizes = xp.max(xp.abs(flat), axis=1, keepdims=True)
    values = singular_values(flat / xp.where(sizes > 0, sizes, 1.0)) if flat.shape[0] else flat[:, 0, :]
    rank = xp.reshape(
        xp.sum(values > max(precision_of(picks).noise, DEPENDENT) * values[:, :1], axis=1), (*picks.shape[:-2], 1)
    )
    return design_factors(picks, None, xp.zeros((1,) * (picks.ndim - 1)), False, rank, None, xp.float64)


def _forward(plain: Plain, counts: Foreign, options: Arrays, given: Arrays, with_factors: bool) -> Arrays:
    """The plain call takes no batch."""
    a, xp = given["A"], namespace(given["A"])
    (*batch, m, n), dtype = a.shape, working_dtype(xp, a)
    if batch and options["tol"] is not None:
        raise ValueError(
            "tol needs the values of A to fix the result's shape; under jit or vmap, pass n_columns alone."
        )
    fits = [plain({"A": a[index]}, *counts, **options) for index in np.ndindex(*batch)]
    plain.own = None if batch else plain.own
    c, r = fits[0].U.shape if fits else counts_of((m, n), *counts)
    side = min(r, n)
    shapes = dict(zip(_FIELDS, [(m, c), (c, r), (r, n), (c,), (r,), (), (m, side), (n, side), ()], strict=True))
    found = {
        name: xp.zeros((*batch, *shape), dtype=xp.int64 if "indices" in name else dtype)
        for name, shape in shapes.items()
    }
    for index, fit in zip(np.ndindex(*batch), fits, strict=True):
        for name, array in found.items():  # dependent rows leave a smaller basis
            value = getattr(fit, name)
            array[(*index, *map(slice, getattr(value, "shape", ())))] = value
    for name, picks in [("C", found["C"]), ("R", found["R"].mT)] * with_factors:
        found |= {key + name: each for key, each in _factors_of(picks).items()}
    return found


def _rule(given: Backward) -> Arrays:
    framework, xp, a, outputs = given.framework, given.framework.xp, given.inputs["A"], given.outputs
    of_picks, found = {name: given.cotangents.get(name, xp.zeros_like(outputs[name])) for name in "CR"}, 0.0
    if "U" in given.cotangents:
        zero = xp.zeros_like(a[..., :1, :1])

        def fit(name: str, b: Foreign, x: Foreign = None) -> Solution:
            picks = outputs["C"] if name == "C" else outputs["R"].mT
            return Solution(
                picks, b, None, zero, False, x, outputs[ROOT + name], outputs[LACKS_RANK + name][..., None, :]
            )

        inner = solution_for(framework, fit("R", a.mT))
        outer = gradients(framework, fit("C", inner.mT, outputs["U"]), given.cotangents["U"], None, None, ["a"])
        first = gradients(framework, fit("R", a.mT, inner), outer["b"].mT, None, None, ["a"])
        found, of_picks = first["b"].mT, {"C": of_picks["C"] + outer["a"], "R": of_picks["R"] + first["a"].mT}
    for name, picks, axis in ("column_indices", of_picks["C"], -1), ("row_indices", of_picks["R"], -2):
        found = found + framework.placed(picks, outputs[name], axis, a.shape[axis])
    return {"A": found}


def cur(A: Foreign, n_columns: int | None, n_rows: int | None, **options: Foreign) -> CURResult:
    framework, inputs = opened({"A": A})
    check_matrix(stand_in(inputs["A"]), "A", batched=False)
    plain = Plain(plain_cur, inputs)
    operation = Operation("cur", partial(_forward, plain, (n_columns, n_rows), options), _rule, ("C", "U", "R"))
    found = {name: each for name, each in framework.run(operation, inputs).items() if not name.startswith(FACTOR)}
    found |= {name: framework.constant(found[name]) for name in ("_left", "_right", "_unit")}
    return plain.result(CURResult, asked_for(options) | {"method": options["method"]}, **found)
