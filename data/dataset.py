"""What a format's reader returns: sequences that can be read a few frames at a time.

A `Dataset` has a `Part` for each file or folder. A part holds one or more sequences, and reads an `Excerpt` of one.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foreframe.data.options import MAX_CHANNELS, MAX_SOURCE_SIDE
from foreframe.utils.errors import UserError

if TYPE_CHECKING:
    from foreframe.data.fields.grids import Grid
    from foreframe.data.splits.history import History

SPLITS = ("train", "validation", "test")


class Excerpt(NamedTuple):
    """Frames read from one sequence, with their conditioning. Pictures are uint8, uint16 or 0 to 1; NaN is missing."""

    frames: np.ndarray  # [T,H,W,C]
    vectors: Any = None  # Conditioning such as actions, [length,A], for the whole sequence
    maps: np.ndarray | None = None  # Conditioning for each pixel, [T,H,W,D]
    coordinates: dict[str, np.ndarray] | None = None  # `time` [T], `lat` or `y` [H], `lon` or `x` [W]


Window = tuple[slice, slice]  # Rows and columns of a frame.
WHOLE: Window = (slice(None), slice(None))


@dataclasses.dataclass(frozen=True, slots=True)
class Part:
    """The sequences of one file or folder."""

    name: str  # Relative to the data's root, so that moving the data changes nothing.
    lengths: Sequence[int] | np.ndarray
    read: Callable[[int, np.ndarray], Excerpt]  # (sequence, rising frame numbers)
    split: str | None = None
    group: str | None = None  # Parts of one group never end up in different splits.
    ranges: Sequence[tuple[int, int]] | None = None  # If there is one sequence: [start, stop) that clips stay in.
    holes: Sequence[int] = ()  # If there is one sequence: frames that follow a jump in time, which no clip spans.
    keys: Sequence[str] = ()  # A digest of each sequence's content, if the reader has one that no flag changes.
    endless: bool = False  # Generated data: any sequence number can be read, and training never repeats one.
    original: Callable[[], Iterator[np.ndarray]] | None = None  # Frames as decoded, if `read` resizes them.
    groups: Mapping[int, str] = dataclasses.field(default_factory=dict)  # Overrides `group` for some sequences.
    continuous: bool = False  # A group's sequences or ranges are consecutive pieces of one recording.
    window: Callable[[int, np.ndarray, Window], Excerpt] | None = None  # As `read`, but quicker for a patch.
    tasks: Sequence[str] = ()  # The language instruction of each sequence.
    label: str = ""  # The class label, in a format that has them.
    titles: Sequence[str] = ()  # What the data itself calls each sequence, such as a station.
    clock: Callable[[int], np.ndarray] | None = None  # The time of each frame of a sequence.
    zone: str | None = None  # The time zone of the dates, such as +05:30. If it is known, `clock` is in UTC.
    frame_files: Sequence[Path] = ()  # The file of each frame, if there is one; its name may hold a date.
    file: Path | None = None  # The source file, which may state a frame rate.
    grid: "Grid | None" = None  # Where the cells of its maps lie.

    def newest(self) -> list[int]:
        """The sequences that a forecast can continue: of each recording with holes, only the last piece."""
        if not self.continuous:
            return list(range(len(self.lengths)))
        return sorted(
            {self.groups.get(index, self.group or index): index for index in range(len(self.lengths))}.values()
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """A whole data set as its reader found it, before it is divided into splits or cut into clips."""

    parts: list[Part]
    kind: str = "picture"  # As in `foreframe.utils.clip.Layout`.
    masked: bool = False
    channels: int | None = None  # Unset, those of the first sequence.
    size: tuple[int, int] | None = None  # The commonest frame size, in square pixels. Unset, the first sequence's.
    fit: str = "resize"  # What --fit=auto stands for.
    actions: bool = False  # Vector t leads to frame t + 1, rather than describing frame t.
    value_range: str | None = None  # How an array's values were understood, as --value_range says it.
    labels: Sequence[str] = ()  # The names of the channels.
    vector_labels: Sequence[str] = ()  # The names of the action dimensions.
    notes: list[str] = dataclasses.field(default_factory=list)
    details: list[str] = dataclasses.field(default_factory=list)  # Further lines, for `inspect` alone.
    # Ways in which the data is ambiguous, each with the flag that settles it. They prevent a new run.
    ambiguities: list[str] = dataclasses.field(default_factory=list)
    # Files of the format's own kind that were left out, each with the flag that would read it, if the reader has one.
    unread: dict[Path, str] = dataclasses.field(default_factory=dict)
    # As JSON: `units`, `meanings`, `calendar`, the first grid's `axes` and `projection`, and for --inputs the units of
    # the `inputs` by name and the `cycles`.
    grid: dict[str, Any] = dataclasses.field(default_factory=dict)
    fork_safe: bool = False  # Its parts can be read in forked processes: they keep no file open, and use no backend.
    in_processes: bool = False  # Generated frames that are slow to make, and safe to make in forked processes.
    made_from: "History | None" = None  # The files that generated clips are drawn from, and their splits.

    def require_unambiguous(self) -> None:
        """Refuses data that could be read in more than one way."""
        if self.ambiguities:
            raise UserError(self.ambiguities[0])


def check_frame(name: object, height: int, width: int, channels: int = 1) -> None:
    """Refuses a frame by its stated size, before it is decoded."""
    if min(height, width, channels) < 1:
        raise UserError(f"{name} has frames of {height}x{width}x{channels}, which hold nothing.")
    if max(height, width) > MAX_SOURCE_SIDE or channels > MAX_CHANNELS:
        raise UserError(
            f"{name} has frames of {height}x{width}x{channels}; the limit is {MAX_SOURCE_SIDE} pixels a side "
            f"and {MAX_CHANNELS} channels."
        )


def choose(wanted: str | None, offered: Sequence[str], *, flag: str, where: object) -> str:
    """Finds a key by its full name or its last part. With none wanted, takes the first."""
    endings = tuple(f"{mark}{wanted.lstrip('/')}" for mark in "/.") if wanted is not None else ("",)
    matches = [key for key in offered if f"/{key}".endswith(endings)]
    if wanted and wanted in offered:
        return wanted
    if not matches or (wanted is not None and len(matches) > 1):
        raise UserError(f"--{flag}={wanted} is not one of those in {where}: {', '.join(offered) or 'none'}.")
    return matches[0]
