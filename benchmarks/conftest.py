from pathlib import Path

from .report import table

_LAST_RUN = Path(__file__).parents[1] / "build" / "benchmarks.jsonl"


def pytest_addoption(parser):
    parser.addoption("--tiny", action="store_true", help="run every row once at a tiny size")
    parser.addoption("--results", type=Path, help="add the timings to this file, instead of starting afresh")


def pytest_configure(config):
    if config.option.results is None:
        config.option.results = _LAST_RUN
        _LAST_RUN.parent.mkdir(exist_ok=True)
        _LAST_RUN.write_text("")
    config.option.benchmark_quiet = True  # our table says more than the plugin's


def pytest_terminal_summary(terminalreporter, config):
    if config.option.results.exists():
        terminalreporter.write_line(table(config.option.results))
    if config.option.tiny:
        terminalreporter.write_line("A rehearsal at tiny sizes: these timings mean nothing.")
