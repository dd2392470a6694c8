"""Trains a narrow generator on a wide one's clips, and beside it the same on the real ones.

    python -m benchmarks.distillation SAMPLES

All three are scored on robot_camera's test clips, and timed in turns. Runs are kept in trained/distillation.
"""

import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np

import foreframe
from benchmarks.timing import code_folder, in_turns

_NARROW, _TIMED_SAMPLES = 3, 8
_PLAN: dict[str, Any] = {"steps": 1500, "lr_decay_steps": 1500}


def report(data: Path) -> None:
    """Prints each run's speed and quality."""
    folder = code_folder("distillation")
    real: dict[str, Any] = _PLAN | {"data": data, "context": 4, "horizon": 10}
    runs = {
        "teacher": foreframe.train(run=folder / "teacher", **real),
        "student": foreframe.train(folder / "teacher", g_filter_size=_NARROW, run=folder / "student", **_PLAN),
        "narrow, on real clips": foreframe.train(g_filter_size=_NARROW, run=folder / "real", **real),
    }
    context = np.zeros((4, 64, 64, 3), "uint8")
    draw = {name: functools.partial(run.predict, context, samples=_TIMED_SAMPLES) for name, run in runs.items()}
    for name, seconds in in_turns(draw).items():
        scores = runs[name].evaluate(data, split="test")
        model, last = scores["model"], scores["baselines"]["last_frame"]
        print(
            f"{name}: {10 * _TIMED_SAMPLES / seconds:.0f} frames a second; on {scores['clips']} clips, CRPS over the "
            f"last frame's error {model['ensemble']['crps']['value'] / last['mae_pixel']['value']:.3f}, spread/skill "
            f"{model['ensemble']['spread_skill']['value']:.2f}, "
            f"sharpness {model['sample_mean']['sharpness']['by_lead'][-1]:.2f}"
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report(Path(sys.argv[1], "robot_camera"))
