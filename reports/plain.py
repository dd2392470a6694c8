"""`predict --plain`: the frames alone, at the input's size and frame rate."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from foreframe.data.clips import framing
from foreframe.reports.enlarging import enlarged
from foreframe.reports.films import save_film
from foreframe.reports.palette import Palette
from foreframe.runs.prediction import Prediction
from foreframe.runs.settings import UseOptions

_USUAL_RATE = Fraction(10)


def paths(output: Path, sequences: int, samples: int) -> list[list[Path]]:
    """One for each sample of each sequence. Where there are several, their numbers follow the name."""

    def path(sequence: int, sample: int) -> Path:
        marks = [f"-{sequence}"] if sequences > 1 else []
        marks += [f"-sample{sample}"] if samples > 1 else []
        return output.with_name(f"{output.stem}{''.join(marks)}{output.suffix}") if marks else output

    return [[path(sequence, sample) for sample in range(1, samples + 1)] for sequence in range(1, sequences + 1)]


def write_plain(prediction: Prediction, outputs: list[Path], use: UseOptions, *, kind: str, fit: str) -> None:
    """Writes each sample. Physical values take the colours of the run's other pictures."""
    origin, seen = prediction.context.origin, prediction.seen
    palette = Palette.fitted(kind, [seen])
    rate = Fraction(use.fps).limit_denominator(1001) if use.fps else origin.frame_rate() or _USUAL_RATE
    # A field is shown by its first channel, and flow by two.
    channels = slice({"field": 1, "flow": 2}.get(kind, 3))

    def real(first: int, last: int) -> Iterator[np.ndarray]:
        for frame in origin.frames(first, last):
            frame = frame[:, *framing.kept(frame.shape[1:3], seen.shape[1:3], fit)]
            yield framing.to_float(framing.with_channels(frame, seen.shape[-1], name=origin.part.name))[
                0, ..., channels
            ]

    large = next(real(origin.last, origin.last))
    first = origin.last - (len(seen) - 1) * origin.stride if use.with_context else origin.last + 1
    for future, output in zip(prediction.samples, outputs, strict=True):
        frames = enlarged(large, seen[-1, ..., channels], future[..., channels], stride=origin.stride)
        frames = itertools.chain(real(first, origin.last) if use.with_context else (), frames)
        if use.with_truth:
            frames = map(np.hstack, zip(real(first, origin.last + len(future) * origin.stride), frames, strict=True))
        save_film((Image.fromarray(palette.colour(frame)) for frame in frames), output, rate)
