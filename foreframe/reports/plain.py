"""`predict --plain`: the frames alone, at the input's size, shape and frame rate."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from foreframe.config.settings import UseOptions
from foreframe.data.clips import framing
from foreframe.data.clips.appearance import appearance_of, pixel_aspect
from foreframe.inference.prediction import Prediction
from foreframe.reports.enlarging import enlarged
from foreframe.reports.films import save_film, save_frames
from foreframe.reports.palette import Palette, Variables, run_palettes
from foreframe.runs.folder import Config

_DEFAULT_RATE = Fraction(10)
_WHITE_16 = 65535


def paths(output: Path, sequences: int, samples: int) -> list[list[Path]]:
    """An output path for each sample of each sequence. Where there are several, their numbers follow the name."""

    def path(sequence: int, sample: int) -> Path:
        marks = [f"-{sequence}"] if sequences > 1 else []
        marks += [f"-sample{sample}"] if samples > 1 else []
        return output.with_name(f"{output.stem}{''.join(marks)}{output.suffix}") if marks else output

    return [[path(sequence, sample) for sample in range(1, samples + 1)] for sequence in range(1, sequences + 1)]


def write_plain(prediction: Prediction, outputs: list[Path], use: UseOptions, config: Config, *, fit: str) -> None:
    """Writes each sample with north up, and its variables from top to bottom. Prints the scales that it chose."""
    origin, seen = prediction.context.origin, prediction.seen
    appearance, aspect = appearance_of(origin.part, origin.sequence, origin.last), pixel_aspect(origin.part.file)
    rate = Fraction(use.fps).limit_denominator(1001) if use.fps else origin.frame_rate() or _DEFAULT_RATE
    first = origin.first if use.with_context else origin.last + 1

    def real(first: int, last: int) -> Iterator[np.ndarray]:
        for frame in origin.frames(first, last):
            frame = frame[:, *framing.kept(frame.shape[1:3], seen.shape[1:3], fit, float(aspect))]
            yield framing.to_float(framing.with_channels(frame, seen.shape[-1], name=origin.part.name))[0]

    large = next(real(origin.last, origin.last))
    variables = run_palettes(config, [seen, large[None]], [appearance])
    groups = [palette.channels(seen.shape[-1]) for palette in variables.palettes]

    def film(future: np.ndarray) -> Iterator[np.ndarray]:
        # Variables differ in their units and their motion, so each is enlarged by itself.
        each = [enlarged(large[..., own], seen[-1, ..., own], future[..., own], stride=origin.stride) for own in groups]
        frames = itertools.chain(
            real(first, origin.last) if use.with_context else (), map(np.dstack, zip(*each, strict=True))
        )
        sides = [real(first, origin.last + len(future) * origin.stride), frames] if use.with_truth else [frames]
        for pair in zip(*sides, strict=True):
            yield np.hstack([appearance.north_up(frame[..., : groups[-1].stop]) for frame in pair])

    # PNG alone can hold 16 bits, and then the frames keep the input's values, without a colour scale.
    keeps_counts = appearance.full_scale == _WHITE_16 and not outputs[0].suffix and seen.shape[-1] in (1, 3)
    for future, output in zip(prediction.samples, outputs, strict=True):
        if keeps_counts:
            counts = ((frame.clip(0, 1) * _WHITE_16).round().astype("uint16") for frame in film(future))
            save_frames(counts, output, aspect=aspect)
        else:
            colours = (np.vstack([palette.colour(frame) for palette in variables.palettes]) for frame in film(future))
            save_film(map(Image.fromarray, colours), output, rate, aspect=aspect)
    if not keeps_counts and (scales := _scales(variables, [large, seen, prediction.samples])):
        print(f"Colours of {prediction.context.name}{scales}")


def _scales(variables: Variables, drawn: list[np.ndarray]) -> str:
    """The colour scales in words, since plain frames have no colour bars. Empty for ordinary pictures."""

    def described(palette: Palette) -> str:
        if not (key := palette.with_overflow_marks(drawn).key()):
            return "red, green and blue" if len(variables.palettes) > 1 else ""
        if palette.kind == "flow":
            return f"the colour wheel, {key.right}"
        return f"{palette.name or 'values'} from {key.left} to {key.right}"

    scales = "; ".join(map(described, variables.palettes))
    order = ", from top to bottom" if len(variables.palettes) > 1 else ""
    return scales and f"{order}: {scales}. {variables.left_out}".rstrip()
