"""Add the machine to saved runs, and rates, memory and targets to the suite's report."""

from typing import Any

from benchmarks import machine, targets


def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    machine_info["engine"] = machine.describe()


def pytest_terminal_summary(terminalreporter: Any, config: Any) -> None:
    results = {each.name: each.extra_info for each in config._benchmarksession.benchmarks}
    write = terminalreporter.write_line
    terminalreporter.section("rates")
    write(f"{'':44}   steps/s runs, calls/s  peak MiB compile s first call s")
    for name, info in results.items():
        if info:
            steps = f"{info['steps_per_second']:.3g}" if info["steps_per_second"] else ""
            write(
                f"{name:44}{steps:>10}{info['runs_per_second']:14.3g}"
                f"{info['peak_bytes'] / 2**20:10.1f}{info['compile_seconds']:10.2f}"
                f"{info['first_call_seconds']:13.2f}"
            )
    terminalreporter.section("targets")
    for line in targets.table((name, i["row"]) for name, i in results.items() if "row" in i):
        write(line)
