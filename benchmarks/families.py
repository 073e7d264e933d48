"""`python -m benchmarks.families [FAMILY ...]` times a grid of shapes in each family, and prints their ranges.

A cell's ratio is our time over the baseline's. A wrong answer fails; a cell above its limit is only reported.
The table at the end is the manual's, which gives the inverse: how many times as fast we are.
"""

import argparse
import time
import warnings
from statistics import median

import gpulinalg as gl
from gpulinalg._backend.loops import LEAST_CALLS, calls

from . import draws  # which imports the grids, and they register their families
from .case import FAMILIES, Bench
from .report import rounded_speed

_SECONDS_PER_CELL, _MOST_ROUNDS = 1.0, 2000
_SHORT_CALL = 0.005  # seconds, under which a baseline has our call timed in a loop that is long enough to be compiled


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_times(timed, rounds):
    """Each in a run of its own, since BLAS's threads go on spinning for a while after a call."""
    best = []
    for call in timed:
        times = [_seconds(call)]
        while len(times) < rounds and (sum(times) < _SECONDS_PER_CELL / 2 or len(times) < 2):
            times.append(_seconds(call))
        best.append(min(times))
    return best


def _until_compiled(case):
    """A short call is timed in a loop, as are the picks of any `cur` that a loop would compile."""
    case.ours()
    is_short = _seconds(next(iter(case.baselines.values()))) < _SHORT_CALL
    for kind in [each for each in calls if is_short or each == "picks"]:
        while calls[kind] <= LEAST_CALLS:
            before = calls[kind]
            case.ours()
            if calls[kind] == before:  # since another loop has taken over
                break
    case.ours()


def run_family(name, options):
    family, cells, tiny = FAMILIES[name], [], options.tiny
    for title, build in draws.cells(name, options.draw, options.seed) if options.draw else family.cells():
        if options.match not in title:
            continue
        calls.clear()
        case = build(Bench("cpu", tiny))
        if not options.unchecked:
            case.check(case.ours())
        if not tiny:
            _until_compiled(case)
        ours, *others = best_times([case.ours, *case.baselines.values()], 1 if tiny else _MOST_ROUNDS)
        ratio, limit = ours / min(others), case.limit(min(others))
        cells.append((ratio, title))
        verdict = "" if ratio <= limit else "  SHORT"
        print(f"{name:<11}{title:<58}{ours * 1e3:10.3f} ms {ratio:7.2f} of at most {limit:.3g}{verdict}", flush=True)
    if not cells:
        return None
    speeds = [1 / ratio for ratio, _ in cells]
    spread = f"{rounded_speed(min(speeds))} to {rounded_speed(max(speeds))} | {rounded_speed(median(speeds))}"
    return f"| {family.title} | {family.baseline} | {len(cells)} | {spread} | {max(cells)[1]} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAMILY", help=f"of {', '.join(FAMILIES)}; by default all")
    parser.add_argument("--match", default="", help="only the cells with this in their title")
    parser.add_argument("--tiny", action="store_true", help="a rehearsal, whose timings mean nothing")
    parser.add_argument("--unchecked", action="store_true", help="leave out the answers' checks, while tuning")
    parser.add_argument("--draw", type=int, default=0, help="so many shapes at random, in place of each family's grid")
    parser.add_argument("--seed", type=int, default=0, help="of those")
    options = parser.parse_args()
    for category in gl.RankWarning, gl.UndefinedWarning:
        warnings.simplefilter("ignore", category)
    rows = [run_family(name, options) for name in options.names or FAMILIES]
    print("\n| Job | Baseline | Cases | Times as fast | Median | Our slowest case |\n|---|---|---|---|---|---|")
    print("\n".join(filter(None, rows)))


if __name__ == "__main__":
    main()
