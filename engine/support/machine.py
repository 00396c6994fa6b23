"""The memory and the cores that this process may use. Under SLURM or Docker a cgroup limits both.

A limit can be set at any level above the process: SLURM sets it on the job, and runs the process
two or three levels below. Dask's helpers read only one level, so the files are read here.
"""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/")


def free_memory() -> float:
    """The bytes that can still be allocated without swapping, failing or being killed."""
    import psutil

    free = [psutil.virtual_memory().available, *_cgroup_free_memory()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(cap - process.memory_info().vms)
    return max(min(free), 0)


@functools.cache
def cores() -> int:
    """How many threads can run at once, given the CPU affinity and any CPU quota."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for folder in _cgroups("cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:  # versions 2 and 1
            with contextlib.suppress(OSError, ValueError):  # no such file, or the quota is "max"
                text = " ".join((folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                counts.append(math.ceil(quota / period))
    return min((count for count in counts if count and count > 0), default=1)


def _cgroup_free_memory() -> Iterator[int]:
    """What is left under each limit. Cached files count as free, since the kernel drops them."""
    for folder in _cgroups("memory"):
        for limit, usage, prefix in (
            ("memory.max", "memory.current", ""),  # version 2
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
        ):
            with contextlib.suppress(OSError, ValueError):  # no such file, or the limit is "max"
                free = int((folder / limit).read_text()) - sum(map(int, _lines(folder / usage)))
                stat = dict(line.split() for line in _lines(folder / "memory.stat"))
                cached = (stat.get(prefix + key, 0) for key in ("active_file", "inactive_file"))
                yield free + sum(map(int, cached))


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors. In a container some do not exist."""
    for line in _lines(_ROOT / "proc/self/cgroup"):
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            group = Path(name.lstrip("/"))
            for mount in {controllers, controllers and controller}:  # "cpu,cpuacct" or "cpu"
                for level in group, *group.parents:
                    yield _ROOT / "sys/fs/cgroup" / mount / level


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []
