"""Forecasts for the clips of a split, one clip at a time, with the truth kept away from the model."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.clips.appearance import Appearance, appearance_of
from foreframe.data.clips.source import Place, Source
from foreframe.data.clips.windows import Windows
from foreframe.data.dataset import Window
from foreframe.data.options import MAX_VALUES
from foreframe.data.times.time_steps import as_text
from foreframe.data.values.offsets import restored
from foreframe.inference.wrapping import wrapped
from foreframe.utils.clip import Clip
from foreframe.utils.errors import UserError

VALUES_AT_ONCE = 2**25


class Case(NamedTuple):
    """One clip and its forecasts, in the data's units."""

    name: str
    context: np.ndarray  # [context,H,W,C]; NaN where missing
    truth: np.ndarray  # [horizon,H,W,C]; NaN where missing
    samples: np.ndarray  # [S,horizon,H,W,C]
    times: Callable[[], list[str]] = list  # Reads the valid time of each frame, if the data has dates.
    maps: np.ndarray | None = None  # [H,W,D], at the last context frame. Particles are drawn from them.
    appearance: Callable[[], Appearance] = Appearance  # Reads how it is to be drawn.


class Selection(NamedTuple):
    """Some clips of a split."""

    source: Source
    split: str
    windows: Windows
    numbers: Sequence[int]
    foreign: bool = False  # They are not of the data that the run was trained on.
    held_out: bool = False  # The run's record shows that neither it nor an ancestor was trained on their frames.
    left_out: int = 0  # Frames that were asked for, and are not among them because they were trained on.
    side: int | None = None  # Only the middle of each frame is used, of at most this height and width.

    def places(self) -> list[Place]:
        """Where each of the clips lies."""
        return [self.source.place(self.windows, number) for number in self.numbers]


def select(source: Source, split: str, limit: int | None = None, *, every: int | None = None) -> Selection:
    """Every clip of the split once, or `limit` of them evenly spread. They may begin `every` few frames."""
    windows = source.require(split, every=every)
    count = min(len(windows), limit or len(windows))
    numbers = np.arange(count) * len(windows) // count
    return Selection(source, split, windows, numbers, held_out=split in ("validation", "test"))  # type: ignore[arg-type]


def check_size(samples: int, horizon: int, frame: Sequence[int]) -> int:
    """The values in one clip's forecasts, which are held together."""
    if (size := samples * horizon * int(np.prod(frame))) > MAX_VALUES:
        raise UserError(
            f"One clip's forecasts would hold {size:,} values; the limit is {MAX_VALUES:,}. "
            "Lower --samples or --horizon."
        )
    return size


def cases(clips: Selection, forecaster: Any, *, samples: int, seed: int, batch_size: int = 16) -> Iterator[Case]:
    """Each selected clip with its forecasts, which do not depend on `batch_size`."""
    source, layout = clips.source, clips.source.layout
    size = check_size(samples, layout.horizon, (layout.height, layout.width, layout.channels))
    # Whole maps may differ in size, and are large.
    batch_size = 1 if source.options.fit == "patch" else max(1, min(batch_size, VALUES_AT_ONCE // size))
    for start in range(0, len(clips.numbers), batch_size):
        numbers = clips.numbers[start : start + batch_size]
        clip = source.clips(clips.windows, numbers)
        if clips.side:
            clip = _middle(clip, clips.side)
        grid = None if clips.side else source.grid(clips.windows[numbers[0]][0])
        futures = wrapped(forecaster, grid, source.options.fit)(
            clip, numbers, horizon=layout.horizon, samples=samples, seed=seed
        )
        frames = clip.frames if clip.mask is None else np.where(clip.mask > 0, clip.frames, np.nan)
        frames, futures = (restored(part, source.dataset.grid) for part in (frames, futures))
        for row, (number, whole, future) in enumerate(zip(numbers, frames, futures, strict=True)):
            name, times = source.label(clips.windows, number), functools.partial(_times, clips, number)
            name += f", middle {whole.shape[1]}x{whole.shape[2]}" if clips.side else ""
            maps = None if clip.maps is None else np.array(clip.maps[row, layout.context - 1])
            looks = functools.partial(appearance, clips, number)
            yield Case(name, whole[: layout.context], whole[layout.context :], future, times, maps, looks)


def appearance(clips: Selection, number: int) -> Appearance:
    """How the clip with this number is to be drawn."""
    segment, times = clips.windows[number]
    return appearance_of(clips.source.dataset.parts[segment["part"]], segment["sequence"], times[-1])


def _times(clips: Selection, number: int) -> list[str]:
    """The date of each frame of a clip, from its maps or from its table's time column."""
    segment, frames = clips.windows[number]
    clock = clips.source.dataset.parts[segment["part"]].clock
    if clock is None or clips.source.layout.kind != "series":
        return clips.source.times(clips.windows, number)
    times = clock(int(segment["sequence"]))[np.maximum(frames, segment["start"])]
    return as_text(times, clips.source.dataset.grid.get("calendar"))


def middle(size: framing.Size, side: int) -> Window:
    """The rows and columns of `Selection.side`."""
    return framing.window(size, (min(side, size[0]), min(side, size[1])), (0.5, 0.5))


def _middle(clip: Clip, side: int) -> Clip:
    window = middle(clip.frames.shape[2:4], side)
    return clip._replace(vectors=None).apply(lambda part: part[:, :, *window].copy())._replace(vectors=clip.vectors)
