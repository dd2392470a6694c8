"""Cuts a dataset into batches of clips. The batch of a step depends only on the seed and the step."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from foreframe.data.clips import assembly, framing
from foreframe.data.clips.text import TextConditioning
from foreframe.data.clips.windows import Windows, shuffled
from foreframe.data.dataset import SPLITS, Dataset, Excerpt, Window, check_frame
from foreframe.data.fields.grids import Grid
from foreframe.data.files.cache import tidy
from foreframe.data.files.inventory import Inventory
from foreframe.data.files.progress import reporting
from foreframe.data.files.survey import reader, recognise
from foreframe.data.files.unread import unread_files
from foreframe.data.mixture import rehearsal
from foreframe.data.options import MAX_SIDE, DataOptions
from foreframe.data.sequences import Sequences
from foreframe.data.splits.division import Division, divide
from foreframe.data.splits.segments import UNUSED, lengths_of
from foreframe.data.times.time_steps import as_text
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.errors import DataLost, UserError
from foreframe.utils.kinds import KINDS
from foreframe.utils.scaling import Scaling

_SCALING_CLIPS = 256


class Place(NamedTuple):
    """A clip's position. Clips of different recordings are independent; nearby clips of one recording are not."""

    sequence: str
    start: int  # Its first frame in that sequence.
    record: int  # The same for clips of one video, of its copies and views, or of one dated archive.
    moment: float  # Orders the clips of a record in time. Two stations at one date have the same.


def read_dataset(options: DataOptions) -> Dataset:
    """The sequences of --data or --dataset, through the reader of whichever format they are in."""
    with reporting(f"Reading {options.data or options.dataset}"):
        tidy(options)
        dataset = reader(recognise(options)).read(options)
        tidy(options)
    dataset.notes.extend(unread_files(options, dataset))
    return dataset


class Source(Sequences):
    """A dataset divided into splits and cut into clips of one `layout`. `notes` are lines for the user."""

    def __init__(
        self,
        options: DataOptions,
        dataset: Dataset | None = None,
        *,
        division: Callable[[Sequences], Division] = divide,
        classes: Sequence[str] | None = None,
    ) -> None:
        """By default it is divided as for a new run. A run gives its own `division` and `classes`."""
        dataset = dataset or read_dataset(options)
        super().__init__(dataclasses.replace(options, fit=dataset.fit) if options.fit == "auto" else options, dataset)
        first = self.dataset.parts[0].read(0, np.arange(1))
        if KINDS[self.dataset.kind].on_grid:
            check_frame(self.name(0, 0), *first.frames.shape[1:])
        self.native = self.dataset.size or first.frames.shape[1:3]
        self.native_channels = self.dataset.channels or first.frames.shape[-1]
        self.division = division(self)
        self.segments = self.division.segments
        self._text = None
        if options.labels or options.instructions or options.captions:
            self._text = TextConditioning(options, self.dataset, self.windows("train").table, classes)
        self.classes = self._text.classes if self._text else []
        self.layout = self._layout(first)
        self.notes = self.dataset.notes + self._notes(first) + (self._text.notes if self._text else [])
        self._watched: Inventory | None = None

    def watch(self) -> None:
        """From now on, reading clips raises `DataLost` once a file has gone or shrunk."""
        self._watched = self.inventory

    def _batch(self, excerpts: Iterable[Excerpt]) -> Clip:
        try:
            clip = assembly.to_clip(list(excerpts), masked=self.layout.masked)
        except Exception as error:
            if self._watched:
                self._watched.check(now=True)
                if isinstance(error, OSError):
                    raise DataLost(f"{self.options.data} can no longer be read ({error}).") from error
            raise
        if self._watched:
            self._watched.check()
        return clip

    def _layout(self, first: Excerpt) -> Layout:
        options, dataset = self.options, self.dataset
        if dataset.kind == "particles":
            return self._layout_of_particles(first)
        if options.bounds:
            raise UserError("--bounds is for positions of particles, which --axes=NTPD reads.")
        height, width = framing.clip_size(options, self.native)
        conditioned = options.conditioned or bool(options.conditioning or options.episode_values or options.inputs)
        if conditioned and first.vectors is None and first.maps is None:
            raise UserError(f"--conditioned needs actions or other conditioning, and {options.data} has none.")
        if max(height, width) > MAX_SIDE:
            raise UserError(f"Frames would be {height}x{width}; the limit is {MAX_SIDE} pixels a side.")
        if dataset.kind == "series" and ((height, width) != (1, 1) or options.flip or options.random_crop < 1):
            raise UserError("Series have no picture for --height, --width, --flip or --random_crop to act on.")
        if dataset.kind == "picture" and options.log_scale:
            raise UserError("--log_scale is for physical values, and this data holds pictures.")
        if options.flip and conditioned and first.vectors is not None:
            raise UserError("--flip would mirror the frames but not their actions or cameras. Drop one of the two.")
        if options.action_clip and not conditioned:
            raise UserError("--action_clip has no effect without --conditioned.")
        return Layout(
            context=options.context,
            horizon=options.horizon,
            height=height,
            width=width,
            channels=options.channels or self.native_channels,
            kind=dataset.kind,
            masked=dataset.masked or options.pad_short,
            vectors=first.vectors.shape[-1] if conditioned and first.vectors is not None else 0,
            maps=first.maps.shape[-1] if conditioned and first.maps is not None else 0,
            classes=len(self.classes),
            text=bool(options.instructions or options.captions),
        )

    def _layout_of_particles(self, first: Excerpt) -> Layout:
        options, (count, _, dimensions) = self.options, first.frames.shape[1:]
        names = "height", "width", "fit", "flip", "random_crop", "log_scale", "pad_short", "labels", "captions"
        if unusable := [name for name in names if getattr(options, name) != getattr(DataOptions(fit="resize"), name)]:
            raise UserError(f"--{unusable[0]} cannot act on positions of particles.")
        clips = {"context": options.context, "horizon": options.horizon, "height": count, "width": 1}
        return Layout(**clips, channels=dimensions, kind="particles", masked=True, maps=1 + 2 * dimensions)  # type: ignore[arg-type]

    def _notes(self, first: Excerpt) -> list[str]:
        notes, needed = [], self.options.shortest_sequence
        if short := int(np.sum(self.stated["stop"] - self.stated["start"] < needed)):
            notes.append(f"Warning: skipped {short} of {len(self.stated)} sequences shorter than {needed} frames.")
        notes += self.division.notes
        if not (self.layout.vectors or self.layout.maps) and (first.vectors is not None or first.maps is not None):
            what = "actions" if self.dataset.actions else "conditioning"
            notes.append(f"This data has {what}, which --conditioned would give to the generator.")
        return notes

    def windows(self, split: str, *, every: int | None = None) -> Windows:
        """The clips of a split, or of `all` the data before any is held out."""
        table = self._segments_of(split)
        usable = table["stop"] - table["start"] >= self.options.shortest_sequence
        return Windows(table[usable], self.options, every=every)

    def _segments_of(self, split: str) -> np.ndarray:
        return self.stated if split == "all" else self.segments[self.segments["split"] == SPLITS.index(split)]

    def require(self, split: str, *, every: int | None = None) -> Windows:
        """As `windows`, but a split without clips is an error that says why."""
        if len(windows := self.windows(split, every=every)):
            return windows
        raise UserError(self.why_empty(split))

    def why_empty(self, split: str) -> str:
        """Why a split has no clip, and what would give it one."""
        options, table = self.options, self._segments_of(split)
        data, lengths = options.data or options.dataset, lengths_of(table)
        if len(table):
            name = self.name(*table[["part", "sequence"]][lengths.argmax()].tolist())
            is_cut = split in ("validation", "test") and lengths.max() < lengths_of(self.stated).max()
            return (
                f"{data} is too short: a clip of {options.context}+{options.horizon} frames at stride {options.stride} "
                f"needs {options.shortest_sequence}, and the longest {split + ' ' if split != 'all' else ''}sequence, "
                f"{name}, has {lengths.max()}.{' Training with a larger --held_out gives more.' if is_cut else ''}"
            )
        if self.division.left_out and split != "train":
            return f"{data} has no {split} frames that were not trained on. --split=all scores those that were."
        found = " and ".join(SPLITS[code] for code in np.unique(self.segments["split"]) if code < UNUSED) or "unused"
        stated_only = split == "train" and any(part.split for part in self.dataset.parts)
        hint = " --resplit divides it anew." if stated_only else " --split picks other clips." * (split == "test")
        return f"{data} has no {split} clips, only {found} ones.{hint}"

    def label(self, windows: Windows, number: int) -> str:
        """What reports call a clip: its sequence's name, with the first frame unless that is 0."""
        segment, times = windows[number]
        name = self.name(segment["part"], segment["sequence"])
        return f"{name} from frame {times[0]}" if times[0] > 0 else name

    def place(self, windows: Windows, number: int) -> Place:
        """Where a clip lies, in its file and in the record that it shares with other clips."""
        segment, times = windows[number]
        name, start = self.name(segment["part"], segment["sequence"]), int(max(times[0], segment["start"]))
        if self.dates:
            return Place(name, start, 0, float(self.dates[segment["number"]][start]))
        return Place(name, start, int(segment["record"]), float(segment["origin"] + start))

    def clips(self, windows: Windows, numbers: Sequence[int]) -> Clip:
        """The windows with these numbers as a batch [B,T,H,W,C] in the data's units, without augmentation."""
        return self._batch(self._excerpt(*windows[number]) for number in numbers)

    def maps(self, segment: np.void, frames: np.ndarray) -> np.ndarray:
        """Any frames of a segment's sequence, as a clip would hold them: [T,H,W,C], with NaN where missing."""
        part = self.dataset.parts[segment["part"]]
        excerpt = part.read(int(segment["sequence"]), frames)
        return assembly.conform(excerpt, self.layout, self.options, name=part.name).frames

    def grid(self, segment: np.void) -> Grid | None:
        """That of a segment's clips, if its format states one."""
        grid = self.dataset.parts[segment["part"]].grid
        return grid and grid.fitted((self.layout.height, self.layout.width), self.options.fit)

    @property
    def largest(self) -> int:
        """The cells of the largest frame that a clip outside training has."""
        if self.options.fit != "patch":
            return self.layout.height * self.layout.width
        return max(math.prod(part.grid.size if part.grid else self.native) for part in self.dataset.parts)

    def times(self, windows: Windows, number: int) -> list[str]:
        """The date and time of each frame of a window; none unless the data has maps with dates."""
        coordinates = self._excerpt(*windows[number]).coordinates if self.layout.kind == "field" else None
        return as_text(coordinates["time"], self.dataset.grid.get("calendar")) if coordinates else []

    def _excerpt(
        self,
        segment: np.void,
        times: np.ndarray,
        sequence: int | None = None,
        window: Window | None = None,
        *,
        caption: int = 0,
    ) -> Excerpt:
        part = self.dataset.parts[segment["part"]]
        padding = int(times.searchsorted(segment["start"]))
        where = int(segment["sequence"]) if sequence is None else sequence, times[padding:]
        excerpt = part.window(*where, window) if window and part.window else part.read(*where)
        excerpt = assembly.conform(excerpt, self.layout, self.options, name=part.name)
        if excerpt.maps is not None and (inputs := len(self.dataset.grid.get("inputs", ()))):
            excerpt = excerpt._replace(maps=assembly.held(excerpt.maps, inputs, self.layout.context - padding))
        if excerpt.vectors is not None:
            vectors = assembly.align(excerpt.vectors, times[padding:], actions=self.dataset.actions)
            excerpt = excerpt._replace(vectors=vectors)
        if padding:
            parts = (framing.to_float(excerpt.frames), excerpt.vectors, excerpt.maps)
            excerpt = Excerpt(*(_pad(part, padding) for part in parts))
        if self._text:
            codes = np.tile(self._text.code(segment["part"], segment["sequence"], caption), (len(times), 1))
            excerpt = excerpt._replace(
                vectors=codes if excerpt.vectors is None else np.hstack([excerpt.vectors, codes])
            )
        return excerpt

    @functools.cached_property
    def training(self) -> Windows:
        """Every training window, one starting at each frame. Having none is an error."""
        return self.require("train", every=1)

    def training_clips(self, positions: Sequence[int], *, seed: int) -> Clip:
        """The clips at these positions of the endless shuffled order, augmented, in the data's units."""
        return self._batch(self._rehearsed(self._training_excerpt(one, seed), one, seed) for one in positions)

    def _rehearsed(self, excerpt: Excerpt, position: int, seed: int) -> Excerpt:
        if not self.options.rehearsal:
            return excerpt
        if not rehearsal.suits(self.layout):
            raise UserError("--rehearsal is for grey or colour pictures without conditioning or gaps. Set it to 0.")
        if (random := np.random.default_rng([seed, position, 3])).random() >= self.options.rehearsal:
            return excerpt
        return excerpt._replace(frames=rehearsal.rehearsed(excerpt.frames, random, context=self.layout.context))

    def _training_excerpt(self, position: int, seed: int) -> Excerpt:
        options = self.options
        segment, times = self.training[shuffled(position, len(self.training), seed=seed)]
        part = self.dataset.parts[segment["part"]]
        # Generated data gives each seed its own range of sequence numbers, so no clip comes twice.
        sequence = ((seed + 1) << 40) + position if part.endless else None
        caption = int(np.random.default_rng([seed, position, 2]).integers(2**31)) if options.captions else 0
        read = functools.partial(self._excerpt, segment, times, sequence, caption=caption)
        if not (options.flip or options.random_crop < 1 or options.fit == "patch"):
            return read()
        random = np.random.default_rng([seed, position, 1])
        if options.fit == "patch" and part.window:
            patch = assembly.patch(
                read, part.grid.size if part.grid else self.native, self.layout, random, name=part.name
            )
            return assembly.zoom_and_flip(patch, self.layout, options, random)
        return assembly.augment(read(), self.layout, options, random, name=part.name)

    def measure_scaling(self) -> Scaling:
        """Moments and range from the first shuffled training clips. Pictures without conditioning need none."""
        layout = self.layout
        if layout.bounded and not (layout.vectors or layout.maps):
            return Scaling()
        count = min(len(self.training) * (64 if self.options.fit == "patch" else 1), _SCALING_CLIPS)
        with reporting("Measuring the training clips"):
            scaling = Scaling.measure(
                (self._without_text(self.training_clips([position], seed=0)) for position in range(count)),
                bounded=layout.bounded,
                log_scale=self.options.log_scale,
                action_clip=self.options.action_clip,
            )
        if scaling.low > scaling.high:
            raise UserError(f"Every value in the training clips of {self.options.data} is missing.")
        if not layout.traits.rescaled:
            moments = {name: [[0.0] * len(mean), [1.0] * len(mean)] for name, (mean, _) in scaling.moments.items()}
            scaling = dataclasses.replace(scaling, moments=moments, never_negative=[])
        if offset := self.dataset.grid.get("offset"):
            signs = [sign and not shift for sign, shift in zip(scaling.never_negative, offset, strict=True)]
            scaling = dataclasses.replace(scaling, never_negative=signs)
        if scaling.high == scaling.low:
            return dataclasses.replace(scaling, high=scaling.high + 1)
        return scaling

    def _without_text(self, clip: Clip) -> Clip:
        count = self.layout.vectors
        return clip._replace(vectors=np.asarray(clip.vectors)[..., :count] if count else None)


def _pad(part: Tensor, count: int) -> Tensor:
    """Puts `count` missing entries first."""
    return None if part is None else np.concatenate([np.full((count, *part.shape[1:]), np.nan, "f4"), part])
