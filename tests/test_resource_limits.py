"""CPU and memory limits from the environment and from control groups."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayessurv as bs
from bayessurv import cgroups, limits, parallel


def test_python_cpu_count_sets_the_available_cores():
    script = "from bayessurv.parallel import count_available_cores as count; print(count())"
    environment, root = os.environ | {"PYTHON_CPU_COUNT": "1"}, Path(bs.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=root, env=environment)
    assert int(output) == 1


SLURM_V2 = {
    "membership": "0::/slurmstepd.scope/job_7/step_0\n",
    "slurmstepd.scope/memory.max": "8000000000",
    "slurmstepd.scope/job_7/memory.max": "1073741824",
    "slurmstepd.scope/job_7/cpu.max": "50000 100000",
    "slurmstepd.scope/job_7/step_0/memory.max": "max",
    "slurmstepd.scope/job_7/step_0/cpu.max": "max 100000",
    "slurmstepd.scope/job_8/memory.max": "1000",
}
SLURM_V1 = {
    "membership": "4:memory:/slurm/job_7/step_0\n3:cpuset:/other\n2:cpu,cpuacct:/slurm/job_7\n",
    "memory/memory.limit_in_bytes": "9223372036854771712",
    "memory/slurm/job_7/memory.limit_in_bytes": "1073741824",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/slurm/job_7/cpu.cfs_quota_us": "50000",
    "cpu/slurm/job_7/cpu.cfs_period_us": "100000",
}
CONTAINER = {
    "membership": "0::/docker/not-mounted\n",
    "memory.max": "1073741824",
    "cpu.max": "50000 100000",
}


@pytest.fixture
def mount_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MOUNT_POINT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(parallel, "_get_cpu_limit", cgroups.read_cpu_limit)

    def write_files(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return write_files


@pytest.mark.parametrize("files", [SLURM_V2, SLURM_V1, CONTAINER], ids=["v2", "v1", "container"])
def test_limits_of_the_process_cgroup_apply(mount_cgroups, files):
    mount_cgroups(files)
    assert parallel.count_available_cores() == 1
    limits.require_memory(2**29, "The job", "")
    with pytest.raises(bs.DataError, match="limit of 1 GB"):
        limits.require_memory(2**31, "The job", "")


@pytest.mark.usefixtures("mount_cgroups")
def test_system_without_cgroups_has_no_limit():
    assert cgroups.read_memory_limit() == cgroups.read_cpu_limit() == math.inf
