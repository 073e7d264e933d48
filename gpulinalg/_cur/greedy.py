"""Picking columns or rows one at a time, with no host round trip per pick.

A candidate is its coordinates in the sketch, plus a part outside the sketch that is taken to be orthogonal
to everything else. The picks therefore live in `size + count` dimensions: one more for each slot.
"""

from .._backend import Array, HostArray, full, identity, namespace, take
from .._backend.interrupts import check_wanted
from .._backend.linalg import invert_upper, qr, row_squares
from .sketch import Candidates

# Between recomputations, norms are downdated. A squared norm that has fallen this far has lost too many
# digits to divide by.
_DOWNDATE_LIMIT = 1e-9
# The norms are recomputed whenever the spectrum has fallen by this factor, since gains go as its fourth power.
_SPECTRUM_FALL = 300.0
# Up to this many coordinates, recomputing costs no more than downdating.
_ALWAYS_RECOMPUTE = 2**14
# Exchanges work with the inverse of the picks, so each pick must be at least this far from the others' span.
_LEAST_INDEPENDENCE = 1e-7
_MOVES_PER_PICK = 3  # it comes, it goes, and another comes in its place


class _Selection:
    """What the picks so far leave of every candidate, and of the target."""

    def __init__(self, candidates: Candidates, target: Array | None, count: int, moves: int) -> None:
        self.xp = xp = namespace(candidates.inside)
        self.inside, self.outside, noise = candidates
        total, self.size = self.inside.shape
        self.target = None
        if target is not None:
            self.target = xp.concat([target, full((target.shape[0], count), 0, target)], axis=1)
        self.slots, self.private = identity(count, self.inside), xp.sqrt(self.outside)
        # The projector on the picks' span is `moved.T @ signed`, with a row for each direction that came or went.
        self.moved, self.signed = (full((moves, self.size + count), 0, self.inside) for _ in range(2))
        self.moves, self.positions = 0, xp.arange(total, device=self.inside.device)
        self.taken = full((total,), False, self.inside, xp.bool)
        self.left = row_squares(self.inside) + self.outside  # squared norms outside the picks' span
        self.noise = noise**2 * self.left + (noise**2 / total) ** 2 * xp.max(self.left)
        self._measure(None if target is None else self.inside @ target.T)

    def _measure(self, reached: Array | None) -> None:
        self.reach = self.left if reached is None else row_squares(reached)
        self.floor = self.xp.maximum(self.noise, _DOWNDATE_LIMIT * self.left)

    def _project(self, rows: Array) -> Array:
        """Off the picks' span. Twice, because what rounding leaves along it would swamp a small remainder."""
        moved, signed = self.moved[: self.moves, :].T, self.signed[: self.moves, :]
        rows = rows - rows @ moved @ signed
        return rows - rows @ moved @ signed

    def recompute(self) -> None:
        complement = (
            identity(self.moved.shape[1], self.inside) - self.moved[: self.moves, :].T @ self.signed[: self.moves, :]
        )
        residual = self.inside @ complement[: self.size, :]
        self.left = row_squares(residual) + self.outside
        self._measure(None if self.target is None else residual @ (self.target @ complement).T)

    def move_direction(self, q: Array, sign: float) -> None:
        """Add (1) a unit direction to the picks' span, or remove (-1) one."""
        along, signed_q = self.inside @ q[: self.size], q if sign > 0 else -q
        signed = along if sign > 0 else -along
        self.left = self.left - signed * along
        if self.target is not None:
            image = self.target @ q
            pull = 2 * self._project(image @ self.target) - (image @ image) * signed_q
            self.reach = self.reach - signed * (self.inside @ pull[: self.size])
        self.moved[self.moves, :], self.signed[self.moves, :] = q, signed_q
        self.moves += 1

    def pick(self, slot: int) -> tuple[Array, Array, Array]:
        """Take the best free candidate. Gives its index (1,), its vector, and that outside the others' span."""
        xp = self.xp
        gain = self.left if self.target is None else xp.abs(self.reach) / self.left
        best = xp.argmax(xp.where(self.taken, -2.0, xp.where(self.left > self.floor, gain, -1.0)), keepdims=True)
        self.taken |= self.positions == best
        vector = xp.concat([take(self.inside, best)[0, :], take(self.private, best) * self.slots[slot, :]])
        new = self._project(vector)
        squared = new @ new
        self.move_direction(xp.where(squared > take(self.noise, best), new / xp.sqrt(squared), 0.0), 1.0)
        return best, vector, new

    def missed(self) -> Array:
        assert self.target is not None
        return self.xp.sum(self._project(self.target) ** 2)


def recomputation_steps(values: HostArray) -> set[int]:
    """The picks before which the norms must be recomputed, from the sketch's singular values."""
    steps, level = {len(values)}, values[0]
    for step, value in enumerate(values):
        if value * _SPECTRUM_FALL < level:
            steps.add(step)
            level = value
    return steps


def _forward(
    candidates: Candidates, target: Array | None, count: int, steps: set[int]
) -> tuple[_Selection, list[Array], list[Array]]:
    selection, indices, vectors = _Selection(candidates, target, count, _MOVES_PER_PICK * count), [], []
    small = candidates.inside.shape[0] * selection.size <= _ALWAYS_RECOMPUTE
    for slot in range(count):
        check_wanted()
        if slot and (small or slot in steps):
            selection.recompute()
        index, vector, _ = selection.pick(slot)
        indices.append(index)
        vectors.append(vector)
    return selection, indices, vectors


def pivoted(candidates: Candidates, count: int, steps: set[int]) -> Array:
    """Each pick is the candidate farthest from the span of those before."""
    return namespace(candidates.inside).concat(_forward(candidates, None, count, steps)[1])


def _exchange(selection: _Selection, indices: list[Array], vectors: list[Array]) -> Array | None:
    """Give up each pick in turn for the best there is. None if the picks are too nearly dependent."""
    xp = selection.xp
    picks = xp.stack(vectors, axis=1)
    lengths = xp.linalg.vector_norm(picks, axis=0)
    q, r = qr((picks / xp.where(lengths > 0, lengths, 1.0))[None, ...])
    if not xp.all(xp.abs(xp.linalg.diagonal(r)) > _LEAST_INDEPENDENCE):
        return None
    duals = (invert_upper(r) @ q.mT)[0, ...]  # row i is orthogonal to every pick but the i-th
    exchanged = []
    for slot, old in enumerate(indices):
        check_wanted()
        freed = duals[slot, :] / xp.sqrt(duals[slot, :] @ duals[slot, :])
        selection.move_direction(freed, -1.0)
        selection.taken &= selection.positions != old
        index, vector, new = selection.pick(slot)
        duals -= (duals @ freed)[:, None] * freed
        duals -= (duals @ vector)[:, None] * (new / (new @ new))
        exchanged.append(index)
    return xp.concat(exchanged)


def greedy(candidates: Candidates, target: Array, count: int, steps: set[int]) -> Array:
    """Each pick is the candidate that captures most of the target's rows; then one pass of exchanges."""
    xp = namespace(target)
    selection, indices, vectors = _forward(candidates, target, count, steps)
    first, missed = xp.concat(indices), selection.missed()
    exchanged = _exchange(selection, indices, vectors) if 1 < count < candidates.inside.shape[0] else None
    if exchanged is None:
        return first
    chosen = Candidates(take(candidates.inside, exchanged), xp.take(candidates.outside, exchanged), candidates.noise)
    again, order, _ = _forward(chosen, target, count, steps)
    # The second run measures the exchanged picks afresh, so rounding in the exchanges cannot make things worse.
    return xp.where(again.missed() <= missed, xp.take(exchanged, xp.concat(order)), first)
