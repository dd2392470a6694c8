"""Whether annealed smoothing and causal transport help the general model, on robot_camera's validation clips.

    python -m benchmarks.published_ideas SAMPLES [VARIANT...]

Each variant is trained with three seeds. Runs are kept in trained/published_ideas, so the command can be given again.
"""

import sys

from keras import ops

from benchmarks.general import figures
from benchmarks.quality import cell, scored
from benchmarks.timing import code_folder
from foreframe.models.objectives import Comparison, Loss
from foreframe.models.objectives.cot import CausalTransport

_STEPS, _SEEDS = 1000, (1, 2, 3)
_CLIPS = "--context=4 --horizon=10 --height=32 --width=32"
_RECIPE = f"--preset=video {_CLIPS} --batch_size=4 --steps={_STEPS} --lr_decay_steps={_STEPS} --save_every={_STEPS}"
_ANNEALED = "--init_sigma=1.5 --sigma_decay_rate=0.5 --sigma_decay_steps=150"
VARIANTS = {
    "as it is": "",
    "2d": f"--kernel=2d {_ANNEALED}",
    "3d": f"--kernel=3d {_ANNEALED}",
    "second term": "--objective=patch_energy+0.02*cot --shared_pass",
    "cot": "--objective=cot --shared_pass",
    "pooled cot": "--objective=benchmarks.published_ideas:PooledTransport",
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
    flags = [f"--data={samples}/robot_camera", *_RECIPE.split(), *VARIANTS[name].split()]
    runs = [
        figures(scored(code_folder("published_ideas") / f"{name}-{seed}", [*flags, f"--seed={seed}"], "validation"))
        for seed in _SEEDS
    ]
    return [name, *(cell([run[column] for run in runs]) for column in _COLUMNS)]


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= VARIANTS.keys():
        sys.exit(f"{__doc__}\nVariants: {', '.join(VARIANTS)}. Without one, all are run.")
    print(f"| Variant | {' | '.join(_COLUMNS)} |\n|{'---|' * (1 + len(_COLUMNS))}")
    for asked in sys.argv[2:] or VARIANTS:
        print(f"| {' | '.join(row(asked, sys.argv[1]))} |", flush=True)
