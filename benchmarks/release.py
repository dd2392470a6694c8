"""The training step on TensorFlow beside that of a release, in turns.

    python -m benchmarks.release [COMMIT]

It needs a git checkout. Both sides run the same program, written against the release's import paths.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import MAIN, against, finish

# The flags of each case, and how many steps are timed together.
_CASES = {
    "published model": ("--preset=kccot", 1),
    "warp under mse": ("--preset=kth_cpu", 10),
    "sprites under cot": ("--preset=kccot --model=sprites --critic=small --noteacher_forcing --z_channels=4", 10),
}
_ROUNDS = 8
_PROGRAM = """
import sys, time
import numpy as np
import main
from jobs import devices
from jobs.presets import PRESETS
from jobs.settings import LaunchOptions, Settings
from utils.clip import Clip, Layout

devices.prepare(LaunchOptions())
from models.learner import Learner

flags, count = main.parse(sys.argv[2:]).flags, int(sys.argv[1])
settings = Settings.pick(PRESETS[flags["preset"]] | flags)
data = settings.data
layout = Layout(**{name: getattr(data, name) for name in ("context", "horizon", "height", "width", "channels")})
shape = settings.run.batch_size, data.length, data.height, data.width, data.channels
clip = Clip(np.random.default_rng(0).random(shape, "float32"))
learner = Learner(layout, settings.model, settings.loss, settings.optimizer, seed=1)
for _ in sys.stdin:
    began = time.perf_counter()
    for step in range(count):
        learner.update(clip, step + 1)
    print((time.perf_counter() - began) / count, flush=True)
"""


def step_seconds(checkouts: list[Path], flags: str, count: int) -> list[float]:
    """The quickest round of each checkout. One process waits while the other works."""
    command = [sys.executable, "-c", _PROGRAM, str(count), *flags.split()]
    pipe = subprocess.PIPE
    processes = [subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) for folder in checkouts]

    def one_round(process: subprocess.Popen[str]) -> float:
        assert process.stdin and process.stdout
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    rounds = [[one_round(process) for process in processes] for _ in range(_ROUNDS)]
    for process in processes:
        process.communicate()
    return [min(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    here, commit = Path(MAIN[1]).parent, (sys.argv[1:] or ["cc2cc3e"])[0]
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", commit], cwd=here)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        for name, (flags, count) in _CASES.items():
            now, then = step_seconds([here, Path(release)], flags, count)
            against(
                f"Step of {name}: {1e3 * now:.4g} ms over {1e3 * then:.4g} ms in {commit}", now / then, at_most=1.05
            )
    finish()
