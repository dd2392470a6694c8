"""Times the published model (`--preset=kccot`) against the same network in stock Keras layers, on TensorFlow.

    python -m benchmarks.speed.published [CASE...]

Each case runs in its own process, so that its peak memory can be measured.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.random_run import random_run
from benchmarks.speed.timing import MAIN, alternately, peak_gigabytes, seconds
from benchmarks.targets import against, finish
from foreframe.models import backends
from foreframe.utils.clip import Clip

FRAME = (64, 64, 3)


def _frames(length: int = 15, batch: int = 2) -> np.ndarray:
    return np.random.default_rng(0).random((batch, length, *FRAME), "float32")


def _learner(**flags: Any) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        return random_run(Path(scratch), preset="kccot", **flags).learner


def first_step() -> dict[str, float]:
    """The time of the step that traces, and the memory of the process after three."""
    learner, clip = _learner(), Clip(_frames())
    first = seconds(lambda: learner.update(clip, 1), repeats=1, warm=False)
    for step in (2, 3):
        learner.update(clip, step)
    return {"seconds": first, "memory": peak_gigabytes()}


def steps() -> dict[str, float]:
    """The time of a step of each implementation, and the rate of a large matrix product."""
    import tensorflow as tf

    from benchmarks.speed import arithmetic, stock_published

    clip, noise = Clip(_frames()), tf.random.normal((2, 10, 4, 4, 128))
    stock, frames = stock_published.Trainer(FRAME, context=5).compile(), tf.constant(clip.frames)
    matrix = tf.random.normal((3072, 3072))
    ours, shared = _learner(), _learner(shared_pass=True)
    found = alternately(
        {
            "product": lambda: (matrix @ matrix)[0, 0].numpy(),
            "stock": lambda: stock(frames, noise, noise)[1].numpy(),
            "ours": lambda: ours.update(clip, 1),
            "shared_pass": lambda: shared.update(clip, 1),
        }
    )
    return found | {"GFLOP": arithmetic.of_step(ours, clip) / 1e9, "GFLOP/s": 2 * 3072**3 / 1e9 / found["product"]}


def forecasts() -> dict[str, float]:
    """Forecasts of 10 and 100 frames, and one of 10 in stock layers, which encodes the past again for every frame."""
    import tensorflow as tf

    from benchmarks.speed.stock_training import with_grappler
    from foreframe.models.forecast import Forecaster
    from foreframe.utils.scaling import Scaling
    from tests.models import stock_kccot

    ours, context = Forecaster(_learner().generator, Scaling()), _frames(5)
    theirs, noise = stock_kccot.Generator(FRAME), tf.random.normal((2, 10, 4, 4, 128))
    compiled = with_grappler(tf.function(theirs.forecast))
    return alternately(
        {
            "stock": lambda: compiled(tf.constant(context), noise).numpy(),
            "10": lambda: ours(Clip(context), [0, 1], horizon=10, samples=1, seed=1),
            "100": lambda: ours(Clip(context), [0, 1], horizon=100, samples=1, seed=1),
        },
        rounds=3,
    )


def _with_gradient(function: Callable[[Any], Any], x: Any, repeats: int) -> float:
    import tensorflow as tf

    @tf.function
    def run(x: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.nn.l2_loss(function(x))
        return tf.reduce_sum(tape.gradient(total, x))

    return seconds(lambda: run(x).numpy(), repeats=repeats)


def parts() -> dict[str, float]:
    """Forward and backward. The divergence's clips are grey, so that broadcasting fits in memory."""
    import tensorflow as tf

    from benchmarks.speed.stock_training import with_grappler
    from foreframe.models.objectives.divergence import Embedded, divergence
    from foreframe.utils.smoothing import KernelSmoothing
    from tests.models import stock_kccot

    video = tf.constant(_frames(20, 8))
    real, fake = tf.unstack(tf.random.uniform((2, 64, 15, 64, 64, 1)))
    h, m = tf.unstack(tf.random.uniform((2, 64, 15, 8)))
    loss: dict[str, Any] = {"scale": 1 / 15, "epsilon": 0.8, "iterations": 100}
    baseline = with_grappler(_with_gradient)
    return {
        "smoothing": _with_gradient(lambda x: KernelSmoothing("3d")(x, 2.0), video, 5),
        "dense": baseline(lambda x: stock_kccot.smooth(x, 2.0), video, 1),
        "divergence": _with_gradient(
            lambda y: divergence([Embedded(real, h, m)], [Embedded(y, m, h)], **loss).value, fake, 5
        ),
        "broadcast": baseline(lambda y: stock_kccot.divergence((real, h, m), (y, m, h), **loss), fake, 1),
    }


def activations(*, recompute: bool) -> dict[str, float]:
    """The most that TensorFlow's allocator holds during a step of 10+30 frames, over what it holds between steps."""
    import tensorflow as tf

    learner, clip = _learner(context=10, horizon=30, recompute=recompute), Clip(_frames(40))
    device = "GPU:0" if tf.config.get_visible_devices("GPU") else "CPU:0"
    held = tf.config.experimental.get_memory_info(device)["current"]
    tf.config.experimental.reset_memory_stats(device)
    learner.update(clip, 1)
    peak = tf.config.experimental.get_memory_info(device)["peak"]
    return {"activations": (peak - held) / 1e9, "process": peak_gigabytes()}


CASES: dict[str, Callable[[], dict[str, float]]] = {
    "first_step": first_step,
    "steps": steps,
    "forecasts": forecasts,
    "parts": parts,
    "stored": lambda: activations(recompute=False),
    "recomputed": lambda: activations(recompute=True),
}


def report(found: dict[str, dict[str, float]]) -> None:
    """Prints every figure beside its target."""
    first, step, ahead, pieces = (found[name] for name in ("first_step", "steps", "forecasts", "parts"))
    against("Step: share of the matrix-product rate", step["GFLOP"] / step["ours"] / step["GFLOP/s"], at_least=0.7)
    against("Step: speed over stock layers", step["stock"] / step["ours"], at_least=1.3)
    against("Forecast: speed over stock layers", ahead["stock"] / ahead["10"], at_least=1.3)
    against("Forecast: 100 frames over 10", ahead["100"] / ahead["10"], at_most=11)
    against("3D smoothing: speed over the dense kernel", pieces["dense"] / pieces["smoothing"], at_least=10)
    against("Divergence at batch 64: speed over broadcasting", pieces["broadcast"] / pieces["divergence"], at_least=10)
    against("Peak memory of the step, GB", first["memory"], at_most=2.5)
    against(
        "Activation memory with --recompute, as a share",
        found["recomputed"]["activations"] / found["stored"]["activations"],
        at_most=0.5,
    )
    against("First step, seconds", first["seconds"], at_most=20)
    usage = seconds(lambda: subprocess.run([*MAIN, "--help"], capture_output=True, check=True))
    against("--help, seconds", usage, at_most=1)


def main(arguments: list[str]) -> None:
    """Runs the cases named, or all with their targets."""
    if arguments[:1] == ["--here"]:
        backends.start("tensorflow")
        print(json.dumps(CASES[arguments[1]]()))
        return
    found = {}
    for name in arguments or CASES:
        output = subprocess.check_output([sys.executable, "-m", "benchmarks.speed.published", "--here", name])
        found[name] = json.loads(output)
        figures = ", ".join(f"{key} {value:.4g}" for key, value in found[name].items())
        print(f"{name}: {figures}", flush=True)
    if not arguments:
        report(found)


if __name__ == "__main__":
    main(sys.argv[1:])
    finish()
