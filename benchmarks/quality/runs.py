"""Where the quality benchmarks keep their runs, and the figures that they report."""

import hashlib
import statistics
from pathlib import Path
from typing import Any

import foreframe
from foreframe.config import pretrained
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.folder import MetricsLog


def code_folder(name: str) -> Path:
    """trained/NAME/<hash of the source and weights>, so that a stopped benchmark resumes, but never with other code."""
    code = hashlib.sha256(Checkpoints(pretrained.FOLDER).path("best").read_bytes())
    for entry in sorted(Path(foreframe.__file__).parent.iterdir()):
        for path in [entry] if entry.suffix == ".py" else sorted(entry.resolve().rglob("*.py")):
            code.update(path.read_bytes())
    return Path("trained", name, code.hexdigest()[:8])


def figures(run: foreframe.Run, split: str, **flags: Any) -> dict[str, float]:
    """Scores a run. Errors are relative to those of the last frame, and sharpness is that of the last lead time."""
    scores = run.evaluate(split=split, **flags)
    model, baselines = scores["model"], scores["baselines"]
    crps, last = model["ensemble"]["crps"]["value"], baselines["last_frame"]
    best_baseline = min(row["crps"]["value"] for row in baselines.values() if "crps" in row)
    return {
        "Minutes": max((line["seconds"] for line in MetricsLog(run.folder).read()), default=0) / 60,
        "Clips": scores["clips"],
        "CRPS": crps / last["mae_pixel"]["value"],
        "CRPS of the best ensemble baseline": best_baseline / last["mae_pixel"]["value"],
        "CRPS over that baseline's": crps / best_baseline,
        "CRPS over the flow ensemble's": crps / baselines["flow_ensemble"]["crps"]["value"],
        "Spread/skill": model["ensemble"]["spread_skill"]["value"],
        "Sharpness": model["sample_mean"]["sharpness"]["by_lead"][-1],
        "MSE of a sample": model["sample_mean"]["mse"]["value"] / last["mse"]["value"],
        "MSE of the mean": model["ensemble_mean"]["mse"]["value"] / last["mse"]["value"],
        "MSE of the mean, summed over a frame": model["ensemble_mean"]["mse"]["value"],
        "Best of 8 over black": model["best_of_n"]["mse"]["value"] / baselines["all_black"]["mse"]["value"],
    }


def mean_figures(draws: list[dict[str, float]]) -> dict[str, float]:
    """The mean of several results of `figures`, such as one for each seed."""
    return {key: statistics.mean(draw[key] for draw in draws) for key in draws[0]}
