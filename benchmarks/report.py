"""The comparison table: `python -m benchmarks.report RESULTS` prints it for a saved run."""

import json
import sys
from pathlib import Path


def _time(seconds):
    return f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f} ms"


def rounded_speed(ratio):
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}"


def _verdict(reached):
    return "reached" if reached else "SHORT"


def records_in(path):
    """A row's last record counts, because each is written again as its timings come in."""
    lines = Path(path).read_text().splitlines()
    return {(record["row"], record["own_device"]): record for record in map(json.loads, lines)}


def fastest_baseline(record):
    return min(filter(record["times"].__contains__, record["baselines"]), key=record["times"].get, default=None)


def _comparison(record):
    """The cells for the baseline, the ratio and the target."""
    times, ours = record["times"], record["times"]["ours"]
    if (baseline := fastest_baseline(record)) is None:
        return ["", "", ""]
    ratio = ours / times[baseline]
    if record["faster"]:
        cells = [
            f"{1 / ratio:.1f}x faster",
            f"{record['faster']}x faster: {_verdict(1 / ratio >= record['faster'])}",
        ]
    else:
        cells = [
            f"{ratio:.2f}x the time",
            f"at most {record['within']}x: {_verdict(ratio <= record['within'])}",
        ]
    return [f"{_time(times[baseline])} ({baseline})", *cells]


def _notes(record):
    times, notes = record["times"], [record["remark"]] if record["remark"] else []
    if "floor" in times and "floor" not in record["baselines"]:
        ratio, limit = times["ours"] / times["floor"], record["within_floor"]
        notes.append(f"{ratio:.1f}x the floor" + (f" (at most {limit}x: {_verdict(ratio <= limit)})" if limit else ""))
    if "our CPU path" in times:
        notes.append(f"CPU {_time(times['our CPU path'])}")
    shown = "ours", "floor", "our CPU path", *record["baselines"]
    notes += [f"{name}: {_time(seconds)}" for name, seconds in times.items() if name not in shown]
    if "memory" in record:
        used, limit = record["memory"]
        notes.append(f"{used / 1e6:.0f} MB extra (at most {limit / 1e6:.0f}: {_verdict(used <= limit)})")
    return "; ".join(notes + [f"{name} failed" for name in record["failed"]])


def table(path):
    records = records_in(path)
    on_gpu = {name: record["times"]["ours"] for (name, own), record in records.items() if not own}
    rows = [["Row", "Workload", "Ours", "Baseline", "Ratio", "Target", "Also", *["GPU"] * bool(on_gpu)]]
    for name in dict.fromkeys(name for name, _ in records):
        if record := records.get((name, True)):
            cells = [
                name,
                record["title"],
                _time(record["times"]["ours"]),
                *_comparison(record),
                _notes(record),
            ]
        else:
            cells = [name, records[name, False]["title"], *[""] * 5]
        rows.append(cells + [_time(on_gpu[name]) if name in on_gpu else ""] * bool(on_gpu))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in rows)


if __name__ == "__main__":
    print(table(sys.argv[1]))
