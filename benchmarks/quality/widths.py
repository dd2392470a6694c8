"""Trains `tracks` at three widths on Moving MNIST, and plots its error against the arithmetic of training.

    python -m benchmarks.quality.widths SAMPLES

It takes about 40 minutes of one core. Runs are kept in trained/widths, and widths.png beside them.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import foreframe
from benchmarks.quality.general import STUDIES
from benchmarks.quality.runs import code_folder

_STUDY = STUDIES["moving_mnist_long"]
_WIDTHS = (4, 8, 16)
# Adam moves every weight of an output layer about as far, so its effect on the output grows with the width.
_ADAM_FACTOR_AT_WIDTH_1 = 1.6
_STEPS, _POINTS = 2400, 4
_CLIPS = 100


def operations_of_a_step(run: foreframe.Run) -> int:
    """Counted on random clips of the run's shape."""
    from benchmarks.speed import arithmetic, random_run  # Imports Keras, whose backend training has now chosen.

    shape = ("model", "g_filter_size", "batch_size", "context", "horizon", "height", "width")
    with tempfile.TemporaryDirectory() as folder:
        flags = {name: run.settings[name] for name in shape}
        untrained = random_run.random_run(Path(folder), channels=run.layout.channels, **flags)
        return arithmetic.of_step(untrained.learner, untrained.batch)


def error_of_the_mean(run: foreframe.Run, clips: np.ndarray) -> float:
    """The squared error of the mean of 8 samples, summed over a frame."""
    context, future = np.split(clips, [run.layout.context], axis=1)
    return float(np.square(run.predict(context, mean=True)[:, 0] - future).sum(axis=(2, 3, 4)).mean())


def curve(data: Path, folder: Path, width: int, clips: np.ndarray) -> list[tuple[int, float]]:
    """Trains one width. Returns the operations so far and the error, at each of its checkpoints."""
    every = _STEPS // _POINTS
    flags: dict[str, Any] = _STUDY.reading | {"preset": "video", "model": "tracks", "g_filter_size": width}
    flags |= {"steps": _STEPS, "lr_decay_steps": _STEPS, "save_every": every, "keep_checkpoints": _POINTS}
    run = foreframe.train(data, run=folder, adam_lr_factor=_ADAM_FACTOR_AT_WIDTH_1 / width, **flags)
    of_a_step, points = operations_of_a_step(run), []
    for step in range(every, _STEPS + 1, every):
        points.append((step * of_a_step, error_of_the_mean(foreframe.load(folder, checkpoint=step), clips)))
        print(f"Width {width}, step {step}: {points[-1][0]:.3g} operations, MSE {points[-1][1]:.1f}", flush=True)
    return points


def plot(curves: dict[int, list[tuple[int, float]]], path: Path) -> None:
    """One line for each width."""
    figure = Figure(figsize=(5.5, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for width, points in curves.items():
        axes.plot(*np.transpose(points), "o-", label=f"Width {width}")
    axes.set(xscale="log", xlabel="Floating-point operations of training", ylabel="MSE of the mean, over a frame")
    axes.grid(alpha=0.3, which="both")
    figure.legend(frameon=False, loc="outside upper center", ncols=len(curves))
    figure.savefig(path)


def report(samples: Path) -> None:
    """Scores every checkpoint on the same validation clips."""
    data, folder = samples / _STUDY.data, code_folder("widths")
    source = foreframe.read(data, **_STUDY.reading)
    clips = source.clips(source.windows("validation"), range(_CLIPS)).frames
    print(f"An all-black frame: MSE {np.square(clips[:, source.layout.context :]).sum(axis=(2, 3, 4)).mean():.1f}")
    plot({width: curve(data, folder / f"width-{width}", width, clips) for width in _WIDTHS}, folder / "widths.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report(Path(sys.argv[1]))
