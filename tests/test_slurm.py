"""The job scripts, with stand-ins for srun and scontrol."""

import os
import subprocess
from pathlib import Path

import pytest

import main


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (75, True), (69, True)])
def test_a_sweep_task_passes_valid_flags_and_is_requeued_only_when_it_can_resume(tmp_path, status, requeued):
    for name, ending in (("srun", status), ("scontrol", 0)):
        (tmp_path / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "$0.log"\nexit {ending}\n')
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "42", "SLURM_ARRAY_TASK_ID": "6"}

    done = subprocess.run(
        ["bash", "slurm/sweep.sbatch", "--data=/my data", "--run=a b"], cwd=Path(main.__file__).parent, env=variables
    )

    flags = main.parse((tmp_path / "srun.log").read_text().splitlines()[2:]).flags
    assert flags == {"require_gpu": True, "data": "/my data", "kernel": "2d", "seed": 2, "run": "a b/2d-2"}
    assert done.returncode == status
    assert [log.read_text() for log in tmp_path.glob("scontrol.log")] == ["requeue\n42\n"] * requeued
