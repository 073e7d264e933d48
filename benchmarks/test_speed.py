"""`pytest benchmarks` times every row beside its baselines, checks its answer, and prints the table.

A wrong answer fails. A missed target is only reported, since timings depend on the machine.
"""

import gc
import json
import time
import tracemalloc

import pytest

import gpulinalg as gl

from . import (  # noqa: F401
    cpu_rows,
    curve_rows,
    field_rows,
    glm_rows,
    gpu_rows,
    gradient_rows,
    inference_rows,
    large_rows,
    many_fits_rows,
    penalty_rows,
)
from .case import ROWS, Bench

pytestmark = pytest.mark.filterwarnings("ignore::gpulinalg.RankWarning")

_SECONDS_PER_CONTENDER, _LEAST_ROUNDS, _MOST_ROUNDS = 1.5, 3, 200
_SECONDS_FOR_ONE_ROUND = 4
_MEMORY_SHARE, _MEMORY_ALLOWANCE = 0.1, 64e6


def _rounds_for(call):
    """This also warms it up."""
    start = time.perf_counter()
    call()
    if time.perf_counter() - start < _SECONDS_PER_CONTENDER:  # the first call may have compiled
        start = time.perf_counter()
        call()
    seconds = time.perf_counter() - start
    rounds = min(max(int(_SECONDS_PER_CONTENDER / seconds), _LEAST_ROUNDS), _MOST_ROUNDS)
    return 1 if seconds > _SECONDS_FOR_ONE_ROUND else rounds


def best_time(benchmark, bench, call):
    """Warm, with the device synchronised inside the timed region."""

    def finished():
        call()
        bench.finish()

    benchmark.pedantic(finished, rounds=1 if bench.tiny else _rounds_for(finished))
    return benchmark.stats.stats.min


def extra_memory(case):
    """The peak beyond the inputs and the result, and its limit."""
    tracemalloc.start()
    result = case.ours()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return peak - kept, case.memory_limit or _MEMORY_SHARE * sum(
        array.nbytes for array in case.inputs
    ) + _MEMORY_ALLOWANCE


@pytest.fixture(
    scope="module",
    params=[(row, device) for row in ROWS.values() for device in ("cpu", "cuda")],
    ids=lambda pair: f"{pair[0].name}-{pair[1]}",
)
def workload(request):
    (row, device), tiny = request.param, request.config.option.tiny
    if device == "cuda" and len(gl.available_devices()) < 2:
        pytest.skip("needs a GPU")
    if device == "cpu" and row.is_for_gpu and not tiny:
        pytest.skip("a GPU row")
    bench = Bench(device, tiny)
    held = [row.build(bench)]
    record = {"row": row.name, "title": row.title, "own_device": row.is_for_gpu or device == "cpu"}
    record |= {"faster": row.faster, "within": row.within, "within_floor": row.within_floor}
    yield bench, held, record | {"baselines": list(held[0].baselines), "times": {}, "failed": []}
    held.clear()  # pytest keeps what a fixture yields
    gc.collect()


@pytest.mark.parametrize("position", range(6))
def test_speed(workload, position, benchmark, request):
    """Position 0 is our call. The row's baselines and other timings follow."""
    bench, (case,), record = workload
    contenders = {"ours": case.ours} | (case.baselines | case.others if record["own_device"] else {})
    if position >= len(contenders) or (position and "ours" not in record["times"]):
        pytest.skip("nothing more to compare")
    name, call = list(contenders.items())[position]
    benchmark.group, benchmark.name = f"{record['row']} on {bench.device}", name
    if name == "ours":
        record["remark"] = case.check(call())
        if (case.inputs or case.memory_limit) and bench.device == "cpu":
            record["memory"] = extra_memory(case)
    try:
        record["times"][name] = best_time(benchmark, bench, call) * (case.peers_take_one_in if position else 1)
    except Exception:
        record["failed"].append(name)
        raise
    finally:
        if "ours" in record["times"]:
            with request.config.option.results.open("a") as results:
                print(json.dumps(record), file=results)
