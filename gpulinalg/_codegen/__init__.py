"""The tracer: one Python function becomes machine code for a CPU's SIMD lanes, or CUDA C for a GPU's threads.

A traced kernel runs once, when it is compiled. Its arithmetic on a `Value` becomes instructions, while all else
happens at that time: `if` picks what to compile, and a list comprehension fills registers. The rules:

- `loop`, `each`, `as_long_as`, `when` and `forever` are the control flow of the compiled code.
- What changes within one of those, and is read in the next turn or afterwards, must be a `Variable` or in a `View`.
- Python's own numbers are constants, and a loop over constants is unrolled.
"""

from . import stamp  # now, before an upgrade can change the files
from .arguments import Fixed
from .coalescing import read_member, write_member
from .control import (
    all_over,
    any_lane,
    any_over,
    as_long_as,
    each,
    forever,
    from_lanes,
    groups,
    in_lane,
    lane_count,
    largest,
    largest_over,
    least,
    loop,
    members,
    sum_over,
    team_threads,
    total,
    when,
)
from .functions import (
    astype,
    bits_of,
    copysign,
    exp,
    exp2,
    floor,
    fma,
    from_bits,
    hypot,
    isfinite,
    isnan,
    larger,
    log,
    log1p,
    logical_not,
    maximum,
    minimum,
    polynomial,
    reciprocal_sqrt,
    smaller,
    sqrt,
    where,
)
from .values import Operand, Value, Variable, at_run_time, splat, unfused
from .views import View, dot, forget_offsets, scratch
