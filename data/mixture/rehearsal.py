"""--rehearsal: training clips like those of pre-training, made from the frames of the data itself.

Fine-tuned on a few videos alone, a model learns their motions by heart, and is then too sure of any other.
"""

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.mixture import bodies, camera, currents, looks
from foreframe.data.splits.segments import lengths_of
from foreframe.utils.clip import Layout

_GENERATED, _SWAYING = 0.46, 0.25  # The share of rehearsed clips that are generated, and of those, that sway.
_SMALLEST_ZOOM = 0.7  # The part of a side that is kept.
_MOST_SHARE, _SCENES_WORTH, _FRAMES_OF_A_SCENE = 0.65, 5, 1000


def suits(layout: Layout) -> bool:
    """Whether clips are plain pictures. A generated scene has no actions, text or gaps."""
    conditioned = layout.vectors or layout.maps or layout.worded
    return layout.kind == "picture" and layout.channels in (1, 3) and not (conditioned or layout.masked)


def usual_share(segments: np.ndarray) -> float:
    """It falls with the scenes among these training segments. A long recording counts as several."""
    frames = np.bincount(segments["record"], lengths_of(segments))
    return round(min(_MOST_SHARE, _SCENES_WORTH / float(np.ceil(frames / _FRAMES_OF_A_SCENE).sum())), 2)


def rehearsed(frames: np.ndarray, random: np.random.Generator, *, context: int) -> np.ndarray:
    """Pictures [T,H,W,C] -> float32 of that shape: the clip zoomed, or a scene over one of its frames, in new looks."""
    size, channels = (frames.shape[1], frames.shape[2]), frames.shape[3]
    frames = framing.to_float(frames)
    white = float(frames.max()) or 1.0  # Dark pictures of 16 bits would be lost in 8.
    frames = framing.with_channels((255 / white * frames.clip(0)).round().astype("uint8"), 3, name="A clip")
    if random.random() < _GENERATED:
        still = frames[random.integers(len(frames))]
        frames = camera.filmed(np.broadcast_to(still, frames.shape), random, size, context=context)
        sways = random.random() < _SWAYING
        frames = currents.swayed(frames, random) if sways else bodies.laid_over(frames, still, random)
    else:
        frames = framing.random_zoom(size, _SMALLEST_ZOOM, random)(frames)
    frames = framing.with_channels(looks.varied(np.ascontiguousarray(frames), random), channels, name="A clip")
    return np.float32(white) * framing.to_float(frames)
