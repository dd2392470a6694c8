"""The benchmarks, each run in a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COUNT_ONE_STEP = """
import pathlib, sys
import foreframe
from benchmarks.speed import arithmetic
from benchmarks.speed.random_run import random_run
from foreframe.models.layers import Conv, Up

class Strided(foreframe.Generator):
    def __init__(self, layout, options):
        super().__init__(layout, options)
        self.down, self.unused = (Conv(options, 3, 5, size=3, stride=2) for _ in range(2))
        self.up = Up(options, 5, 3, size=2, stride=2, last=True)

    def noise_shape(self, height, width):
        return 1, 1, 1

    def encode(self, inputs, state):
        return [inputs, self.down(inputs), self.unused(inputs)], ()

    def decode(self, features, noise, state):
        return self.up(features[1], like=features[0]), ()

shape = dict(context=1, horizon=1, height=8, width=8, batch_size=2)
run = random_run(pathlib.Path(sys.argv[1]), model="__main__:Strided", objective="mse", muon=False, **shape)
print(arithmetic.of_step(run.learner, run.batch))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


def test_the_manual_names_every_benchmark_and_no_other():
    manual = "".join(page.read_text() for page in [*(ROOT / "docs").glob("*.md"), ROOT / "models/pretrained/README.md"])
    scripts = [path for path in (ROOT / "benchmarks").rglob("*.py") if '"__main__"' in path.read_text()]

    named = set(re.findall(r"python -m (benchmarks[\w.]+)", manual))

    assert named == {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in scripts}


@pytest.mark.parametrize(("figure", "status"), [(1, 1), (3, 0)])
def test_a_missed_target_is_a_failure(figure, status):
    script = f"from benchmarks.targets import *; against('speed', {figure}, at_least=2); finish()"

    assert python("-c", script).returncode == status


@pytest.mark.slow
def test_only_the_operations_that_a_step_needs_are_counted(tmp_path):
    # A multiply and an add, for 2 clips, 4x4 positions, each tap, and 3x5 channels.
    down, up = (2 * 2 * 4 * 4 * taps * 3 * 5 for taps in (9, 4))

    done = python("-c", COUNT_ONE_STEP, tmp_path)

    # The frames need no gradient, so the first layer runs twice and the second three times.
    assert done.stdout.split()[-1:] == [str(2 * down + 3 * up)], done.stderr


@pytest.mark.exhaustive
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_gpu_benchmark_passes_its_checks_and_times_both_models(backend):
    done = python("-m", "benchmarks.gpu", f"--backend={backend}")

    assert done.stdout.count(" ok\n") == 3, done.stderr
    assert done.stdout.count("times as fast") == 2, done.stderr
