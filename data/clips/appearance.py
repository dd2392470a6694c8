"""What is needed to display a sequence but is lost in its clips: map orientation, bit depth and pixel aspect."""

import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foreframe.data.dataset import Part
from foreframe.data.fields.grids import Grid
from foreframe.data.video.decoding import VIDEO, timed_frames

_MAX_ASPECT = 16  # A pixel that is stated to be longer than this comes from a damaged header.


class Appearance(NamedTuple):
    """How to display a sequence. The defaults are those of an ordinary picture."""

    south_first: bool = False  # Latitude or y rises with the row.
    east_first: bool = False  # Longitude or x falls with the column.
    # For pictures finer than 8 bits, which need not fill their range: the stored value that clips hold as 1.
    full_scale: int | None = None

    def north_up(self, frames: np.ndarray) -> np.ndarray:
        """A view of [...,H,W,C] with north at the top and east on the right."""
        return frames[..., :: -1 if self.south_first else 1, :: -1 if self.east_first else 1, :]


def appearance_of(part: Part, sequence: int, time: int) -> Appearance:
    """The appearance of a sequence, inferred from one of its frames."""
    excerpt = part.read(int(sequence), np.array([time]))
    frames, full_scale = excerpt.frames, None
    # Colour video of 10 or 12 bits is decoded to the whole range of 16, so a dark one is meant to be dark.
    if frames.dtype == np.uint16 and not (frames.shape[-1] == 3 and _is_video(part.file)):
        full_scale = 65535
    elif frames.dtype.kind == "f" and (np.abs((255 * frames[np.isfinite(frames)] + 0.5) % 1 - 0.5) > 1e-3).any():
        full_scale = 1
    grid = part.grid or Grid.of_coordinates(excerpt.coordinates or {}, frames.shape[1:3])
    return Appearance(grid.rises(0), not grid.rises(1), full_scale)


def _is_video(path: Path | None) -> bool:
    return bool(path and re.fullmatch(VIDEO, path.name, re.IGNORECASE | re.DOTALL))


def pixel_aspect(path: Path | None) -> Fraction:
    """Width over height of a pixel of the upright frames of a video that has been read; 1 for any other file."""
    aspect = Fraction(next(timed_frames(path)).pixel_aspect if path and _is_video(path) else 1).limit_denominator(2**16)
    return aspect if max(aspect, 1 / aspect) <= _MAX_ASPECT else Fraction(1)
