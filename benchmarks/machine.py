"""Where a measurement was made."""

import contextlib
import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from benchmarks import native

ROOT = Path(__file__).parents[1]
SAVED = ROOT / ".benchmarks"


def threads() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _first_line(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
        return done.stdout.partition("\n")[0]
    return "unknown"


def _processor() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def describe() -> dict[str, Any]:
    versions = {"Python": platform.python_version()}
    for package in "numba", "llvmlite", "numpy", "scipy", "quantecon":
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    with contextlib.suppress(ImportError):
        import graph_tool

        versions["graph-tool"] = graph_tool.__version__.split()[0]
    if native.COMPILER:
        versions["C:"] = " ".join([_first_line(native.COMPILER, "--version"), *native.FLAGS])
    memory = psutil.virtual_memory().total / 2**30
    return {
        "commit": _first_line("git", "describe", "--always", "--dirty"),
        "hardware": f"{_processor()}, {memory:.0f} GiB, {platform.system()} {platform.machine()}",
        "threads": threads(),
        "versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
