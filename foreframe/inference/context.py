"""One context: its frames, its dates and grid, and where in the input it lies."""

import itertools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from foreframe.data.dataset import Part
from foreframe.data.fields.grids import Grid
from foreframe.data.times.time_steps import as_text
from foreframe.data.values import offsets
from foreframe.data.video.decoding import frame_rate
from foreframe.utils.clip import Clip


class Origin(NamedTuple):
    """Where in the input a context lies."""

    part: Part
    sequence: int
    first: int  # The numbers of its oldest frame,
    last: int  # and of its newest.
    stride: int

    def frames(self, first: int, last: int) -> Iterator[np.ndarray]:
        """Those with these numbers and all between, at the input's own size: [1,H,W,C] each."""
        if self.part.original:
            return itertools.islice(self.part.original(), first, last + 1)
        return (self.part.read(self.sequence, np.array([time])).frames for time in range(first, last + 1))

    def frame_rate(self) -> Fraction | None:
        """If the input states one."""
        return frame_rate(self.part.file) if self.part.file else None


class Context(NamedTuple):
    """The frames of one sequence of the input that are continued."""

    name: str
    clip: Clip  # One row: `context` frames, and conditioning for the horizon as well.
    coordinates: dict[str, np.ndarray] | None  # With the times of the predicted frames.
    number: int  # Seeds its noise. Several plans for one sequence share it.
    origin: Origin
    words: np.ndarray | None = None  # [1,W], as `utils.tokens` encodes them.
    offset: list[float] | None = None  # Of each channel, which the clip's frames are relative to.
    grid: Grid | None = None  # That of the clip's frames.
    # These are set if it has dates: the seconds since 1970 of its newest frame and between two, and each frame's date.
    issued: float | None = None
    step: float | None = None
    seen_texts: Sequence[str] = ()

    @property
    def issued_text(self) -> str:
        """The date of its newest frame, or nothing."""
        return self.seen_texts[-1] if self.seen_texts else ""

    def valid_texts(self, horizon: int) -> list[str]:
        """The date of each predicted frame, or else its number."""
        times = (self.coordinates or {}).get("time", np.zeros(0))
        if times.dtype.kind not in "MU" or not self.seen_texts:
            return [f"step +{lead + 1}" for lead in range(horizon)]
        texts = as_text(times, None) or [text.replace("T", " ").removesuffix(":00") for text in times.tolist()]
        return [text + " UTC" * self.issued_text.endswith("UTC") for text in texts]

    def restored(self, frames: np.ndarray) -> np.ndarray:
        """Frames [...,C] like the clip's, in the data's units."""
        return offsets.restored(frames, {"offset": self.offset} if self.offset else {})
