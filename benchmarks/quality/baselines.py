"""Trains the standard baselines and the general model for 20 minutes each, and compares them on the test clips.

    taskset -c 0 python -m benchmarks.quality.baselines SAMPLES moving_mnist|kth [MODEL...]

With models named, it only trains them. Runs are kept in trained/baselines, and a set's table beside them.
A baseline's width is raised from 1 for as long as its validation error on Moving MNIST falls. KTH takes the same width,
since the sample has only one video to validate on.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

import foreframe
from benchmarks.quality.general import STUDIES
from benchmarks.quality.runs import code_folder
from foreframe.models import BASELINES

_MINUTES = 20
_SETS = {"moving_mnist": STUDIES["moving_mnist_long"], "kth": STUDIES["kth"]}
_GENERAL = "latent_flow"
_FED_TRUTH = 1200  # Steps of scheduled sampling at width 1, which is under half of the run. Wider ones get fewer steps.


def trained(samples: Path, name: str, model: str, width: int) -> foreframe.Run:
    """All have the batch and the optimiser of `--preset=video`. The baselines train under the squared error."""
    study = _SETS[name]
    flags: dict[str, Any] = study.reading | study.training | {"model": model, "g_filter_size": width}
    flags |= {"minutes": _MINUTES, "save_every": 500}
    if model in BASELINES:
        flags["objective"] = "mse"
    if model in ("convlstm", "predrnn"):
        flags["sampling_steps"] = _FED_TRUTH // width
    folder = code_folder("baselines") / name / f"{model}-{width}"
    return foreframe.train(samples / study.data, run=folder, **flags)


def best_width(samples: Path, model: str) -> int:
    """The last width that validates better than the one before it."""
    least, widths = float("inf"), itertools.count(1)
    while True:
        run = trained(samples, "moving_mnist", model, width := next(widths))
        error = run.evaluate(split="validation", max_clips=200, samples=1)["model"]["sample_mean"]["mse"]["value"]
        print(f"{model} at width {width}: {run.step} steps, validation MSE {error:.1f}", flush=True)
        if error >= least:
            return width - 1
        least = error


def report(samples: Path, name: str, models: list[str]) -> None:
    """Trains those models, or all of them and then writes the table."""
    runs = [
        trained(samples, name, model, best_width(samples, model) if model in BASELINES else 8)
        for model in models or [_GENERAL, *BASELINES]
    ]
    if not models:
        page = runs[0].folder.parent / "table.html"
        foreframe.compare(*(run.folder for run in runs), samples=8, max_clips=256, output=page, formats="tex,json")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in _SETS or set(sys.argv[3:]) - {_GENERAL, *BASELINES}:
        sys.exit(__doc__)
    report(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
