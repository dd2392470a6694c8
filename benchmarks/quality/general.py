"""Trains the general model on each sample set, and scores its test clips.

    python -m benchmarks.quality.general SAMPLES [RUN...]

Runs are kept in trained/general, each with its index.html. Most take about 20 minutes, `bikes` five, and the last two
take two hours each.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import foreframe
from benchmarks.quality.runs import code_folder, figures
from benchmarks.targets import against, finish

_FAR = 6  # Times the trained horizon.
_ROBOT = {"context": 4, "horizon": 10}
_SQUARE = {"context": 10, "horizon": 10, "height": 64, "width": 64}
_VIDEO, _TWO_HOURS = {"preset": "video"}, {"preset": "video", "minutes": 120}
_AUGMENTED = {"flip": True, "random_crop": 0.7}
_STABLE = {"Far: change of mean colour": (0, 0.05), "Far: sharpness": (0.7, 1.3)}


class Study(NamedTuple):
    """One run, and the range in which each of its figures with a target must lie."""

    data: str  # Under SAMPLES.
    reading: dict[str, Any]  # The flags that define the clips.
    training: dict[str, Any]
    targets: dict[str, tuple[float, float]]


STUDIES = {
    "robot": Study(
        "robot_camera",
        _ROBOT,
        _VIDEO,
        {"CRPS": (0, 0.48), "Spread/skill": (0.8, 1.2), "Sharpness": (0.85, 1.15)} | _STABLE,
    ),
    "kth": Study(
        "kth",
        _SQUARE,
        _VIDEO | _AUGMENTED,
        {"CRPS": (0, 0.62), "Spread/skill": (0.7, 1.2), "Sharpness": (0.85, np.inf)} | _STABLE,
    ),
    "kth_128": Study("kth", _SQUARE | {"height": 128, "width": 128}, _AUGMENTED | {"init_from": "none"}, {}),
    "digit": Study(
        "mnist/t10k-images-idx3-ubyte.gz",
        {"digits": 1, "turn": 0.9, "height": 32, "width": 32},
        _VIDEO,
        {"Best of 8 over black": (0, 0.4), "Spread/skill": (0.8, 1.2), "Sharpness": (0.8, np.inf)},
    ),
    "pusht": Study("pusht", {"conditioned": True, "context": 2, "horizon": 10}, _VIDEO, {"MSE of a sample": (0, 0.25)}),
    "bikes": Study("video/bikes.mp4", {}, {"init_from": "none"}, _STABLE),
    "robot_long": Study("robot_camera", _ROBOT, _TWO_HOURS, {}),
    "moving_mnist_long": Study(
        "mnist_full",
        _SQUARE | {"dataset": "moving_mnist"},
        _TWO_HOURS,
        {"MSE of the mean, summed over a frame": (0, 50)},
    ),
}


def far_ahead(run: foreframe.Run, data: Path, reading: dict[str, Any]) -> dict[str, float]:
    """Compares the frame at six horizons with the last context frame, on up to 32 test clips. Saves far.png."""
    source, horizon = foreframe.read(data, **reading), run.layout.horizon
    windows = source.windows("test")
    numbers = np.linspace(0, len(windows) - 1, min(32, len(windows))).astype(int).tolist()
    context = source.clips(windows, numbers).frames[:, : run.layout.context]
    future = run.predict(context, horizon=_FAR * horizon)[:, 0]
    seen, far = context[:, -1], future[:, -1]
    shown = np.concatenate([seen[:, None], future[:, horizon - 1 :: horizon]], axis=1)
    rows = np.vstack([np.hstack(list(row)) for row in shown[:: max(1, len(shown) // 4)][:4]])
    Image.fromarray((255 * rows.squeeze()).astype("uint8").repeat(2, 0).repeat(2, 1)).save(run.folder / "far.png")

    def edge_energy(frames: np.ndarray) -> float:
        return sum(float(np.square(np.diff(frames, axis=axis)).sum()) for axis in (1, 2))

    colour = np.abs(far.mean((1, 2)) - seen.mean((1, 2))).max(axis=1).mean()
    return {"Far: change of mean colour": float(colour), "Far: sharpness": edge_energy(far) / edge_energy(seen)}


def report(name: str, samples: Path) -> None:
    """Trains one run, and prints its figures."""
    study = STUDIES[name]
    run = foreframe.train(samples / study.data, run=code_folder("general") / name, **study.reading, **study.training)
    found = figures(run, "test")
    if not study.reading.get("conditioned"):  # The actions of a clip end at its horizon.
        found |= far_ahead(run, samples / study.data, study.reading)
    print(f"{name}, in {run.folder}: {', '.join(f'{key} {value:.3g}' for key, value in found.items())}")
    for key, (least, most) in study.targets.items():
        if least:
            against(f"{name}: {key}", found[key], at_least=least)
        if np.isfinite(most):
            against(f"{name}: {key}", found[key], at_most=most)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= STUDIES.keys():
        sys.exit(f"{__doc__}\nRuns: {', '.join(STUDIES)}. Without one, all are run.")
    for asked in sys.argv[2:] or STUDIES:
        report(asked, Path(sys.argv[1]))
    finish()
