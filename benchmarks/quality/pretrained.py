"""Scores the pretrained weights on data that they never saw, without training and after the default run.

    python -m benchmarks.quality.pretrained SAMPLES untrained
    python -m benchmarks.quality.pretrained SAMPLES tuned [SET...]
    python -m benchmarks.quality.pretrained SAMPLES scratch [SET...]

A default run takes about five minutes, and is kept in trained/fine_tuning. `scratch` is that with --init_from=none.
"""

import statistics
import sys
from pathlib import Path
from typing import Any

import foreframe
from benchmarks.quality.general import STUDIES
from benchmarks.quality.runs import code_folder, figures, mean_figures
from benchmarks.targets import against, finish

_CLIPS = {"context": 4, "horizon": 10}
_FILMS = ("video/bikes.mp4", "video/carphone_pristine.mp4", "video/realshort.mp4", "ucf101")
# The data under SAMPLES, and the flags that define its clips. A set that names no test split is scored whole.
_UNSEEN: dict[str, dict[str, Any]] = {
    "robot_camera": _CLIPS,
    "kth": STUDIES["kth"].reading,
    "weizmann_strips": _CLIPS,
    **dict.fromkeys(_FILMS, _CLIPS),
}
_CRPS, _OVER_FLOW = "CRPS over that baseline's", "CRPS over the flow ensemble's"
_MOST_CRPS = {"robot": 0.62, "kth": 0.80}
_SEEDS = (0, 1, 2)  # Of the samples. On sets this small, one draw can differ from another by more than two models do.


def _report(name: str, found: dict[str, float], most: float | None) -> None:
    shown = ("Clips", _CRPS, _OVER_FLOW, "Spread/skill", "Sharpness", "MSE of a sample")
    print(f"{name}: {', '.join(f'{key} {found[key]:.3g}' for key in shown)}", flush=True)
    if most:
        against(f"{name}: CRPS", found[_CRPS], at_most=most)
        against(f"{name}: spread/skill", found["Spread/skill"], at_least=0.75)
        against(f"{name}: spread/skill", found["Spread/skill"], at_most=1.25)
        against(f"{name}: sharpness", found["Sharpness"], at_least=0.85)


def untrained(samples: Path) -> None:
    """Each set by itself, averaged over seeds, and their mean, in which the films count as one."""
    run, crps = foreframe.load("pretrained"), {}
    for name, reading in _UNSEEN.items():
        draws = [figures(run, "test", data=samples / name, seed=seed, **reading) for seed in _SEEDS]
        found = mean_figures(draws)
        _report(name, found, 1.0)
        print(f"{name}: CRPS by seed {[round(draw[_CRPS], 3) for draw in draws]}")
        crps[name] = found[_CRPS]
    films = statistics.mean(crps.pop(name) for name in _FILMS)
    against("Mean CRPS", statistics.mean([*crps.values(), films]), at_most=0.88)


def trained(samples: Path, name: str, *, scratch: bool) -> None:
    """The default run on one of `benchmarks.quality.general`'s sets."""
    study, folder = STUDIES[name], code_folder("fine_tuning") / f"{name}{'-scratch' * scratch}"
    run = foreframe.train(
        samples / study.data, run=folder, init_from="none" if scratch else "pretrained", **study.reading
    )
    found = figures(run, "test")
    _report(f"{folder.name}, step {run.step}", found, None if scratch else _MOST_CRPS.get(name))
    if name == "bikes" and not scratch:
        foreframe.compare(folder, "pretrained", samples=8, output=folder / "compare.html")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("untrained", "tuned", "scratch") or set(sys.argv[3:]) - STUDIES.keys():
        sys.exit(f"{__doc__}\nSets: {', '.join(STUDIES)}.")
    if sys.argv[2] == "untrained":
        untrained(Path(sys.argv[1]))
    else:
        for asked in sys.argv[3:] or ("robot", "kth", "bikes"):
            trained(Path(sys.argv[1]), asked, scratch=sys.argv[2] == "scratch")
    finish()
