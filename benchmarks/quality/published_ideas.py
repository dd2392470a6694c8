"""Whether annealed smoothing and causal transport help the general model, on robot_camera's validation clips.

    python -m benchmarks.quality.published_ideas SAMPLES [VARIANT...]

Each variant is trained with three seeds. Runs are kept in trained/published_ideas.
"""

import sys
from typing import Any

from keras import ops

import foreframe
from benchmarks.quality.runs import code_folder, figures
from foreframe.models.objectives import Comparison, Loss
from foreframe.models.objectives.cot import CausalTransport

_STEPS, _SEEDS = 1000, (1, 2, 3)
_RECIPE = {"preset": "video", "context": 4, "horizon": 10, "height": 32, "width": 32, "batch_size": 4}
_RECIPE |= {"steps": _STEPS, "lr_decay_steps": _STEPS, "save_every": _STEPS, "init_from": "none"}
_ANNEALED = {"init_sigma": 1.5, "sigma_decay_rate": 0.5, "sigma_decay_steps": 150}
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "2d": {"kernel": "2d", **_ANNEALED},
    "3d": {"kernel": "3d", **_ANNEALED},
    "second_term": {"objective": "patch_energy+0.02*cot", "shared_pass": True},
    "cot": {"objective": "cot", "shared_pass": True},
    "pooled_cot": {"objective": "benchmarks.quality.published_ideas:PooledTransport"},
}
_COLUMNS = ("CRPS", "MSE of the mean", "Spread/skill", "Sharpness", "Minutes")


class PooledTransport(CausalTransport):
    """`cot`, with several futures of each context on the generated side of one transport problem."""

    samples = 3

    def generator_loss(self, clips: Comparison) -> Loss:
        """Repeating the real clips leaves their distribution as it is, and keeps every cost matrix square."""
        real = ops.concatenate([clips.real] * self.samples)
        return super().generator_loss(clips._replace(real=real, fakes=[ops.concatenate(clips.fakes)]))


def row(name: str, samples: str) -> list[str]:
    """The mean of the seeds in each column, with their lowest and highest."""
    data, folder = f"{samples}/robot_camera", code_folder("published_ideas")
    flags: dict[str, Any] = _RECIPE | VARIANTS[name]
    runs = [
        figures(foreframe.train(data, run=folder / f"{name}-{seed}", seed=seed, **flags), "validation")
        for seed in _SEEDS
    ]
    columns = ([run[column] for run in runs] for column in _COLUMNS)
    return [name, *(f"{sum(found) / len(found):.3g} ({min(found):.3g} to {max(found):.3g})" for found in columns)]


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= VARIANTS.keys():
        sys.exit(f"{__doc__}\nVariants: {', '.join(VARIANTS)}. Without one, all are run.")
    rows = [row(asked, sys.argv[1]) for asked in sys.argv[2:] or VARIANTS]
    for cells in (["Variant", *_COLUMNS], ["---"] * (1 + len(_COLUMNS)), *rows):
        print(f"| {' | '.join(cells)} |")
