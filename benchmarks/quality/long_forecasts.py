"""Whether the pretrained model's samples still move, and are still sharp, at frame 60.

    python -m benchmarks.quality.long_forecasts SAMPLES

Saves trained/long_forecasts/SET.png: every tenth frame of the truth, above those of a sample.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import foreframe
from benchmarks.quality.general import STUDIES
from benchmarks.targets import against, finish

_HORIZON, _LAST, _SAMPLES, _SHOWN = 60, 5, 4, 4  # Change is averaged over the _LAST steps.
_BLOCK = 4


def _change(clips: np.ndarray, block: int = 1) -> float:
    """The mean absolute change between frames [...,T,H,W,C]. Averaging over blocks of pixels leaves out noise."""
    steps = np.diff(clips[..., -_LAST - 1 :, :, :, :], axis=-4)
    height, width, channels = steps.shape[-3:]
    return float(np.abs(steps.reshape(-1, height // block, block, width // block, block, channels).mean((2, 4))).mean())


def report(name: str, samples: Path) -> None:
    """On the test clips of one of `benchmarks.quality.general`'s sets that are long enough."""
    run, data, reading = foreframe.load("pretrained"), samples / STUDIES[name].data, STUDIES[name].reading
    reading = reading | {"horizon": _HORIZON}
    source = foreframe.read(data, **reading)
    windows = source.windows("test")
    context, truth = np.split(source.clips(windows, list(range(len(windows)))).frames, [reading["context"]], axis=1)
    futures = run.predict(context, horizon=_HORIZON, samples=_SAMPLES)
    sharpness = run.evaluate(split="test", data=data, **reading)["model"]["sample_mean"]["sharpness"]["by_lead"][-1]

    print(f"{name}: {len(truth)} clips", flush=True)
    against(f"{name}: change over the truth's", _change(futures) / _change(truth), at_least=0.5)
    against(f"{name}: the same in blocks", _change(futures, _BLOCK) / _change(truth, _BLOCK), at_least=0.5)
    against(f"{name}: sharpness", sharpness, at_least=0.7)
    against(f"{name}: sharpness", sharpness, at_most=1.3)

    shown = np.linspace(0, len(truth) - 1, _SHOWN).astype(int)
    sheet = np.vstack([np.hstack(list(clips[number, 9::10])) for number in shown for clips in (truth, futures[:, 0])])
    (folder := Path("trained", "long_forecasts")).mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * sheet.squeeze()).astype("uint8").repeat(2, 0).repeat(2, 1)).save(folder / f"{name}.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for asked in ("robot", "kth"):
        report(asked, Path(sys.argv[1]))
    finish()
