"""The contexts that `predict` continues, read from any of the formats."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.clips import assembly
from foreframe.data.clips.source import read_corpus
from foreframe.data.corpus import Excerpt, Part
from foreframe.data.formats import arrays
from foreframe.data.io.array_files import open_arrays
from foreframe.data.io.progress import reporting
from foreframe.data.io.timeline import following
from foreframe.data.options import DataOptions
from foreframe.runs import merge
from foreframe.runs.request import Request
from foreframe.runs.settings import READING
from foreframe.runs.trained import Trained
from foreframe.utils.clip import Clip
from foreframe.utils.errors import UserError

_AXES = {3: "THW", 4: "THWC", 5: "NTHWC"}
_SERIES_AXES = _AXES | {1: "T", 2: "TD", 3: "NTD"}


class Context(NamedTuple):
    """The end of one sequence of the input."""

    name: str
    clip: Clip  # One row: `context` frames, and conditioning for the horizon as well.
    coordinates: dict[str, np.ndarray] | None  # With the times of the predicted frames.


class Contexts:
    """Each sequence of the input gives its last `context` frames."""

    def __init__(self, run: Trained, request: Request, *, horizon: int) -> None:
        self._config, self._horizon = run.config, horizon
        layout, flags = run.config.layout, request.flags
        given = {name: flags[name] for name in flags.keys() & (READING | {"stride"}) - {"conditioning"}}
        options = merge.for_reading(run.config, given | {"data": str(request.use.input)})
        self._options: DataOptions = dataclasses.replace(options, conditioning=None, axes=flags.get("axes"))
        if options.dataset in ("videos", "netcdf"):
            self._options = dataclasses.replace(self._options, axes=options.axes)
        if options.dataset == "arrays":
            with reporting(f"Reading {options.data}"):
                self.corpus = arrays.read(self._options, by_rank=_SERIES_AXES if layout.kind == "series" else _AXES)
        else:
            self.corpus = read_corpus(self._options)
        if not (layout.kind == "series" and self.corpus.kind == "field"):
            run.check_kind(self.corpus.kind, options.data)
        self.notes = run.check_corpus(self.corpus, options.data)
        self.notes += [f"Warning: {doubt}" for doubt in self.corpus.doubts]
        self.count = sum(len(part.newest()) for part in self.corpus.parts)
        self._path = flags.get("conditioning")
        if self._path and not (layout.vectors or layout.maps):
            raise UserError("--conditioning has no effect: the run was trained without conditioning.")
        # Without a file of its own, the future's conditioning can only come from the input's last frames.
        self.held_back = horizon if (layout.vectors or layout.maps) and not self._path else 0
        # No action lies between the frames of a context of one.
        rows = layout.context + horizon - (1 if run.config.actions else 0)
        self._needs_own = bool(layout.vectors or layout.maps) and not self._path and rows > 0

    def __iter__(self) -> Iterator[Context]:
        sequences = ((part, index) for part in self.corpus.parts for index in part.newest())
        return (self._read(part, index, number) for number, (part, index) in enumerate(sequences))

    def _read(self, part: Part, index: int, number: int) -> Context:
        layout, length = self._config.layout, int(part.lengths[index])
        name = part.name if len(part.lengths) == 1 else f"{part.name} #{index}"
        count = layout.context + self.held_back
        # An input that holds exactly the frames needed is taken to be strided already.
        stride = 1 if length == count else self._options.stride
        if self._needs_own and not self._carries_conditioning(part.read(index, np.arange(1))):
            raise UserError(f"The run is conditioned, and {name} holds frames alone. Pass --conditioning=FILE.npy.")
        if length < (needed := (count - 1) * stride + 1):
            raise UserError(f"{name} is too short: it has {length} frames, and the run needs {needed}.")
        times = length - needed + stride * np.arange(count)
        excerpt = part.read(index, times)
        if layout.kind == "series" and excerpt.frames.shape[1:3] != (1, 1):
            raise UserError(f"{name} holds frames, and the run was trained on series.")
        excerpt = assembly.conform(excerpt, layout, self._options, name=name)
        if self._path:
            excerpt = self._with_supplied(excerpt, number)
        elif excerpt.vectors is not None:
            excerpt = excerpt._replace(vectors=assembly.align(excerpt.vectors, times, actions=self._config.actions))
        clip = assembly.to_clip([excerpt._replace(frames=excerpt.frames[: layout.context])], masked=True)
        return Context(name, clip, excerpt.coordinates and self._future(excerpt.coordinates, clip))

    def _carries_conditioning(self, excerpt: Excerpt) -> bool:
        return (excerpt.vectors if self._config.layout.vectors else excerpt.maps) is not None

    @functools.cached_property
    def _supplied(self) -> Any:
        supplied = next(iter(open_arrays(Path(str(self._path)), self._options).values()), None)
        if supplied is None or supplied.dtype.kind not in "biuf":
            raise UserError(f"--conditioning={self._path} holds no array of numbers.")
        return supplied

    def _with_supplied(self, excerpt: Excerpt, number: int) -> Excerpt:
        """Row 0 of the file belongs to the first frame of the context."""
        layout, shape, actions = self._config.layout, tuple(self._supplied.shape), self._config.actions
        length = layout.context + self._horizon
        row = (layout.vectors,) if layout.vectors else (*excerpt.frames.shape[1:3], layout.maps)
        lead = shape[: -len(row)] if shape[-len(row) :] == row else (0, 0, 0)
        per_sequence = lead in ((), (self.count,))
        per_step = lead[:-1] in ((), (self.count,)) and bool(lead) and lead[-1] >= length - actions
        if per_step == per_sequence:
            raise UserError(
                f"--conditioning has the shape {shape}. Give {(self.count, length, *row)}: for each sequence, "
                f"a row for each of the {layout.context}+{self._horizon} frames."
            )
        rows = (self._supplied[number] if len(lead) > per_step else self._supplied[:]).astype("float32")
        rows = rows if per_step else np.broadcast_to(rows, (length, *row))
        rows = assembly.align(rows, np.arange(length), actions=actions)
        return excerpt._replace(vectors=rows) if layout.vectors else excerpt._replace(maps=rows)

    def _future(self, coordinates: dict[str, np.ndarray], clip: Clip) -> dict[str, np.ndarray]:
        times, found = coordinates["time"], {}
        if len(times) > 1:
            seen = np.r_[times[:1] - (times[1] - times[0]), times[: self._config.layout.context]]
            found["time"] = following(seen, self._horizon, self.corpus.grid.get("calendar"))
        for name, size in zip(("lat", "lon", "y", "x"), 2 * clip.frames.shape[2:4], strict=True):
            if (axis := coordinates.get(name)) is not None and self._options.fit != "crop":
                found[name] = np.interp((np.arange(size) + 0.5) * len(axis) / size - 0.5, np.arange(len(axis)), axis)
        return found
