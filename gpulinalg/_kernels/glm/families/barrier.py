"""A test for separation, as a family whose y is another's `side`.

Data are separated if some change of the linear predictor moves rows only toward their sides, and leaves those that have
none. That is a linear programme. This is its logarithmic barrier, which has a minimum just if there is no such change.
Otherwise Newton's method doubles the predictor along one at each step, however far out the rows lay in the fit itself.
"""

from ...._backend import namespace
from .family import Family, Fitting, Row


def _row(at: Fitting) -> Row:
    xp, side, eta = namespace(at.y), at.y, at.mean.value
    room = 1 + side * eta
    cost, score = xp.where(side == 0, eta * eta, -2 * xp.log(room)), xp.where(side == 0, -eta, side / room)
    return Row(cost, score, 1 / (room * room), 1 / (room * room))


FAMILY = Family(_row, canonical="identity", start=lambda y, mean_of_all: 0 * mean_of_all, side=lambda y: y)
