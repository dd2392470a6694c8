"""Trains the general models on one core, and on two, four and so on: python -m benchmarks.speed.cores"""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import MAIN
from benchmarks.targets import against, finish
from foreframe.runs.folder import MetricsLog

_CLIPS = "--dataset=digits --height=64 --width=64 --channels=3 --context=4 --horizon=10 --batch_size=4"
_MODELS = {"latent_flow": "--preset=video", "tracks": "--init_from=pretrained"}


def _step(start: str, cores: list[int]) -> float:
    """The median seconds of a step, with the reading of its clips."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*MAIN, start, *_CLIPS.split(), "--steps=40", "--log_every=1", f"--run={folder}"]
        confine = functools.partial(os.sched_setaffinity, 0, cores)
        subprocess.run(command, check=True, capture_output=True, preexec_fn=confine)
        return float(np.median(np.diff([line["seconds"] for line in MetricsLog(Path(folder)).read()])))


def measure() -> None:
    """Prints each speed over that on one core."""
    usable = sorted(os.sched_getaffinity(0))
    for model, start in _MODELS.items():
        seconds = {2**power: _step(start, usable[: 2**power]) for power in range(len(usable).bit_length())}
        print(f"{model}: {', '.join(f'{1e3 * took:.0f} ms on {count}' for count, took in seconds.items())}")
        if 2 in seconds:
            against(f"{model}: speed on two cores over that on one", seconds[1] / seconds[2], at_least=1.7)


if __name__ == "__main__":
    measure()
    finish()
