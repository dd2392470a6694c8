"""--dataset=mixture: each clip is drawn from the videos under --data, and changed at random."""

import dataclasses
import functools

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.dataset import SPLITS, Dataset, Excerpt, Part
from foreframe.data.files.survey import Survey
from foreframe.data.mixture import bodies, camera, currents, looks
from foreframe.data.mixture.footage import Footage
from foreframe.data.options import DataOptions
from foreframe.data.sequences import Sequences
from foreframe.data.splits.division import divide
from foreframe.data.video import videos
from foreframe.utils.errors import UserError

FILES = videos.FILES
_CLIPS = {"train": 1000, "validation": 256, "test": 256}
_SCENES = {"footage": 0.46, "bodies": 0.32, "footage and bodies": 0.07, "swaying": 0.1, "current": 0.05}
_FASTEST = 0.2  # The mean change from one frame to the next, in standard deviations of the frame.
_STORED_ROWS = 1.7  # Footage is cached with this many times a clip's rows, to leave room for zooming.


def recognises(survey: Survey) -> bool:
    """Never: it has to be asked for."""
    return False


def read(options: DataOptions) -> Dataset:
    """Endless colour clips [T,H,W,3]. Each split is made from its own videos."""
    size = framing.clip_size(options, (framing.DEFAULT_SIDE,) * 2)
    rows = 9 * round(_STORED_ROWS * size[0] / 9)
    stored = dataclasses.replace(options, dataset="videos", height=rows, width=rows * 16 // 9, fit="crop", channels=3)
    sequences = Sequences(stored, videos.read(stored))
    if sequences.dataset.kind != "picture":
        raise UserError(f"--dataset=mixture needs pictures, and {options.data} holds physical values.")
    division = divide(sequences)
    footage = {split: Footage(sequences, division.segments, split, frames=options.span) for split in SPLITS}
    if not footage["train"]:
        raise UserError(f"{options.data} has no shot of {options.span} frames to train on.")

    def excerpt(split: str, sequence: int, times: np.ndarray) -> Excerpt:
        random = np.random.default_rng([SPLITS.index(split), sequence])
        frames = _scene(footage[split], random, size, options)
        if _is_too_fast(frames[: options.context]):
            frames = _scene(footage[split], random, size, options)
        return Excerpt(_with_shorter_context(looks.varied(frames, random), random, options)[times])

    parts = [
        Part(split, np.full(_CLIPS[split], options.span), functools.partial(excerpt, split), split, endless=True)
        for split in SPLITS
        if footage[split]
    ]
    notes = [*sequences.dataset.notes, f"Mixing {sequences.lengths.sum():,} frames with generated scenes."]
    return Dataset(
        parts=parts, notes=notes, unread=sequences.dataset.unread, made_from=division.history, in_processes=True
    )


def _scene(footage: Footage, random: np.random.Generator, size: framing.Size, options: DataOptions) -> np.ndarray:
    """uint8 [span,H,W,3]."""
    kind, length = random.choice(list(_SCENES), p=list(_SCENES.values())), options.span
    if kind == "current":
        return currents.advected(footage.picture(random), random, size, length)
    if "footage" in kind:
        frames = camera.filmed(footage.clip(random), random, size, context=options.context)
    elif kind == "bodies" and random.random() < 0.3:
        frames = np.tile(bodies.plain_colour(random), (length, *size, 1))
    else:
        still = footage.picture(random)
        frames = camera.filmed(np.broadcast_to(still, (length, *still.shape)), random, size, context=options.context)
    if kind == "swaying":
        return currents.swayed(frames, random)
    return frames if kind == "footage" else bodies.laid_over(frames, footage.picture(random), random)


def _is_too_fast(context: np.ndarray) -> bool:
    """Such clips are all but unpredictable, and would make up 40% of the error, so they are drawn once more."""
    return bool(
        np.abs(np.diff(context[-2:].astype("float32"), axis=0)).sum() > _FASTEST * context[-1].std() * context[-1].size
    )


def _with_shorter_context(frames: np.ndarray, random: np.random.Generator, options: DataOptions) -> np.ndarray:
    """Half of the contexts begin by repeating a frame, which is how `tracks` reads a context that is shorter."""
    if options.context > 2 and random.random() < 0.5:
        first = random.integers(1, options.context - 1) * options.stride
        frames[:first] = frames[first]
    return frames
