"""What every version of the kernel for lines with gaps takes and gives."""

from typing import NamedTuple

from ..._backend import Array

# A factor is damped by this share of the products, which is above their rounding. A second solve undoes that.
DAMPING = 1e-12
FREE, THIN, PATCH = 0.0, 1.0, 2.0  # a line's marks
# It is thin if gaps add an error to some coefficient whose variance is this share of the coefficient's own.
THIN_SHARE = 0.5
# It is a patch if they cost one this many times what scattered gaps would. The residual then does not average out.
PATCHY = 2.0
# No entry decides a coefficient whose variance they multiply by this much. Its doubt is raised by a multiple of itself,
# such that the first one's would outweigh the damping, but only so far. The second solve undoes that too.
UNDECIDED, LEAST_DOUBT, MOST_RAISED_DOUBT = 1e9, 100 * DAMPING, 1e-6


class Lines(NamedTuple):
    """The first q coefficients are fitted, and any other stays. The last term is taken off first, so it may be a
    mean that dwarfs the rest. All but x are float64.
    """

    x: Array  # (members, lines, entries), float32 or float64, with any strides
    factor: Array  # (members, entries, width)
    weights: Array  # (members, entries); an entry of weight zero is left out, whatever it and the factor hold
    in_use: Array  # (members, lines); a line with zero here keeps its coefficients
    coef: Array  # (members, lines, width)
    # (members, q + 1): the variance that white noise gives a complete line's coefficients, over that among the lines;
    # then how many times larger the residual's is along its own leading direction.
    doubt: Array
    marks: Array | None = None  # (members, lines), the least that they keep

    @property
    def q(self) -> int:
        return self.doubt.shape[1] - 1


class Solved(NamedTuple):
    coef: Array  # (members, lines, width)
    squares: Array  # (members, lines): the weighted sum of the squared residuals before the step, or 0
    products: Array  # (members, q, q), of the weighted factor
    marks: Array
