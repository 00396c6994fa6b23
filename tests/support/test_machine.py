"""Memory and cores follow the job's cgroup, on mock folders."""

import os
from types import SimpleNamespace

import psutil
import pytest

import engine
from engine.runtime import scheduling
from engine.support import machine

GB = 10**9
JOB = "slurm/uid_1/job_7"
TASK = f"{JOB}/step_0/task_0"
LAYOUTS = {  # the lines of /proc/self/cgroup, and the files under /sys/fs/cgroup
    "SLURM, version 2": (
        f"0::/{TASK}",
        {
            f"{TASK}/memory.max": "max",
            f"{TASK}/cpu.max": "max 100000",
            f"{JOB}/step_0/memory.max": 8 * GB,
            f"{JOB}/memory.max": 4 * GB,
            f"{JOB}/memory.current": 3 * GB,
            f"{JOB}/memory.stat": f"anon {2 * GB}\ninactive_file {GB}",
            f"{JOB}/cpu.max": "250000 100000",
        },
    ),
    "SLURM, version 1": (
        f"5:memory:/{TASK}\n3:cpu,cpuacct:/{TASK}\n1:name=systemd:/other\n0::/",
        {
            f"memory/{TASK}/memory.limit_in_bytes": 2**63 - 4096,
            f"memory/{JOB}/memory.limit_in_bytes": 4 * GB,
            f"memory/{JOB}/memory.usage_in_bytes": 3 * GB,
            f"memory/{JOB}/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
            f"cpu,cpuacct/{TASK}/cpu.cfs_quota_us": -1,
            f"cpu,cpuacct/{TASK}/cpu.cfs_period_us": 100000,
            f"cpu,cpuacct/{JOB}/cpu.cfs_quota_us": 300000,
            f"cpu,cpuacct/{JOB}/cpu.cfs_period_us": 100000,
        },
    ),
    "Docker, version 2": ("0::/", {"memory.max": 2 * GB, "cpu.max": "300000 100000"}),
    "Docker, version 1": (
        "5:memory:/docker/abc\n3:cpuacct,cpu:/docker/abc",
        {
            "memory/memory.limit_in_bytes": 2 * GB,
            "cpu/cpu.cfs_quota_us": 150000,
            "cpu/cpu.cfs_period_us": 50000,
        },
    ),
}


@pytest.fixture(autouse=True)
def large_host(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(machine, "cores", machine.cores.__wrapped__)
    monkeypatch.setattr(scheduling, "_NUMBA_THREADS", 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=500 * GB))


def test_without_cgroups_the_host_and_the_affinity_count():
    assert (machine.free_memory(), scheduling.Resources().size()) == (500 * GB, 16)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_at_any_level_holds(tmp_path, layout):
    groups, limits = LAYOUTS[layout]
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (machine.free_memory(), scheduling.Resources().size()) == (2 * GB, 3)
    with pytest.raises(ValueError, match=r"2\.0 GB is free"):
        engine.sample(engine.Hypercube(64), 10**8)
