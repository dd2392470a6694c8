"""The contexts that `predict` continues, read from any of the formats."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.config.request import Request
from foreframe.config.settings import READER_FLAGS
from foreframe.data.arrays.array_files import open_arrays
from foreframe.data.clips import assembly, measures
from foreframe.data.dataset import Excerpt, Part
from foreframe.data.fields.grids import Grid
from foreframe.data.options import DataOptions
from foreframe.data.sequences import seconds_on
from foreframe.data.times.cycles import cycle_maps
from foreframe.data.times.future import following
from foreframe.data.times.time_steps import as_text, usual_step
from foreframe.inference import grid_checks, input_checks
from foreframe.inference.context import Context, Origin
from foreframe.inference.inputs import input_options, read_input
from foreframe.inference.prompts import codes_for
from foreframe.inference.starts import Start, is_hindcast, starts_of
from foreframe.inference.trained import Trained
from foreframe.utils.clip import Layout
from foreframe.utils.errors import UserError


class Contexts:
    """Each sequence of the input gives the `context` frames before --start, or else its last."""

    def __init__(
        self,
        run: Trained,
        request: Request,
        *,
        horizon: int,
        needs_conditioning: bool = True,
        layout: Layout | None = None,
    ) -> None:
        """`layout` replaces the run's, to read a goal: one frame, without conditioning or a time step."""
        is_goal, layout, flags = layout is not None, layout or run.config.layout, request.flags
        self._config, self._horizon = dataclasses.replace(run.config, layout=layout), horizon
        self._shortest = min(run.shortest_context or layout.context, layout.context)
        given = {
            name: flags[name] for name in flags.keys() & (READER_FLAGS | {"stride", "captions"}) - {"conditioning"}
        }
        frames, path = request.arrays.get("input"), request.use.input
        options = input_options(self._config, given | ({"data": path} if path else {}), is_array=frames is not None)
        self._options: DataOptions = dataclasses.replace(options, conditioning=None, axes=flags.get("axes"))
        if options.dataset in ("videos", "netcdf", "geotiff"):
            self._options = dataclasses.replace(self._options, axes=options.axes)
        conditioning = request.arrays.get("conditioning", flags.get("conditioning"))
        if particles := layout.kind == "particles":
            self._options = dataclasses.replace(self._options, axes=flags.get("axes", "NTPD"))
        name = path or ("goal.npy" if is_goal else "input.npy")  # --captions knows an array by this name.
        # For particles, --conditioning holds the types, which the reader takes.
        types = conditioning if particles else None
        self.dataset = read_input(self._options, frames, name=name, types=types, series=layout.kind == "series")
        if not (layout.kind == "series" and self.dataset.kind == "field"):
            input_checks.check_kind(run.config, self.dataset.kind, name)
        self.dataset = grid_checks.fitted(run.config, self.dataset, name, any_spacing=request.use.any_spacing)
        self._any_range = input_checks.takes_any_range(run.config, request, options.data)
        self.notes = [f"Warning: {ambiguity}" for ambiguity in self.dataset.ambiguities]
        self._starts, self.hindcast = (
            starts_of(self.dataset, request.use.start, request.use.every),
            is_hindcast(request.use.start),
        )
        self._by_step = "stride" not in flags and "steps" in run.config.grid and not is_goal
        part, index = self._starts[0][:2]
        if (stride := self._stride_by_step(part, index)) and stride != self._options.stride:
            self.notes.append(input_checks.stride_note(run.config, stride, part.name))
        self.fit = self._options.fit
        self._conditioning = None if particles else conditioning  # A path or an array.
        supplied = self._conditioning is not None
        if supplied and not (layout.vectors or layout.maps):
            raise UserError("--conditioning has no effect: the run was trained without conditioning.")
        # Without a file of its own, the future's conditioning can only come from the input's last frames.
        # That of --inputs follows from the context.
        self._has_inputs = "inputs" in self.dataset.grid and not supplied
        from_input = bool(layout.conditioning_size) and not supplied and not self._has_inputs
        self.held_back = horizon if from_input or request.use.with_truth else 0
        if from_input and horizon and not request.use.start:
            self.notes.append(
                f"The input's last {horizon} steps give the future's conditioning; "
                "the context is the frames before them."
            )
        if self.hindcast:
            self._drop_impossible_starts()
        self._words = codes_for(self._config, request, self._options, [start[:2] for start in self._starts])
        # No action lies between the frames of a context of one.
        rows = layout.context + horizon - (1 if run.config.actions else 0)
        self._needs_own = from_input and rows > 0 and needs_conditioning
        # For a lone sequence, --conditioning may hold several plans.
        rank = 3 if layout.vectors else 5
        several = supplied and len(self._starts) == 1 and len(self._supplied.shape) == rank
        self._plans = max(1, self._supplied.shape[0]) if several else 1
        self.count = len(self._starts) * self._plans

    def __iter__(self) -> Iterator[Context]:
        return (self._read(self._starts[number // self._plans], number) for number in range(self.count))

    def issue_times(self) -> Iterator[float]:
        """The date of each context's newest frame, for a hindcast."""
        for (part, index), starts in itertools.groupby(self._starts, lambda start: start[:2]):
            if (clock := seconds_on(self.dataset, part, index)) is not None:
                yield from (clock[(start.before or 0) - 1] for start in starts)

    def _drop_impossible_starts(self) -> None:
        """Those of a hindcast that lie just after a hole, or at the start of the input."""

        def is_possible(start: Start) -> bool:
            stride = self._stride(start.part, start.sequence, self._config.layout.context + self.held_back)
            latest = start.part.lengths[start.sequence] - self.held_back * stride
            return (self._shortest - 1) * stride < (start.before or 0) <= latest

        if not (possible := list(filter(is_possible, self._starts))):
            raise UserError(f"No time of --start has the {self._shortest} frames up to it that the run needs.")
        if dropped := len(self._starts) - len(possible):
            self.notes.append(f"Left out {dropped} times of the hindcast, which lack the frames that the run needs.")
        self._starts = possible

    def _stride_by_step(self, part: Part, index: int) -> int | None:
        step = measures.step_of(self.dataset, part, index) if self._by_step else None
        return input_checks.stride_for(self._config, step, part.name)

    def _stride(self, part: Part, index: int, count: int) -> int:
        """An input that holds exactly the `count` frames needed is taken to be strided already, unless it is timed."""
        stride = self._stride_by_step(part, index)
        if stride and (part.clock or stride != self._options.stride):
            return stride
        return 1 if part.lengths[index] == count else self._options.stride

    def _read(self, start: Start, number: int) -> Context:
        part, index = start.part, start.sequence
        layout, length = self._config.layout, int(part.lengths[index])
        title = part.titles[index] if part.titles else ""
        name = title or (part.name if len(part.lengths) == 1 else f"{part.name} #{index}")
        stride, count = self._stride(part, index, layout.context + self.held_back), self._shortest + self.held_back
        if self._needs_own and not self._carries_conditioning(part.read(index, np.arange(1))):
            raise UserError(f"The run is conditioned, and {name} holds frames alone. Pass --conditioning=FILE.npy.")
        if length < (needed := (count - 1) * stride + 1):
            after = " after its last hole in time" if part.continuous and len(part.lengths) > len(part.newest()) else ""
            way_out = " --time_column=none ignores holes." if after and self._options.dataset == "series" else ""
            if stride > 1 and self._stride_by_step(part, index):
                way_out += f" {input_checks.stride_note(self._config, stride, 'It')} --stride=1 takes every frame."
            raise UserError(f"{name} is too short: it has {length} frames{after}, and the run needs {needed}.{way_out}")
        earliest, latest = (self._shortest - 1) * stride + 1, length - self.held_back * stride
        before = latest if start.before is None else start.before
        if not earliest <= before <= latest:
            raise UserError(f"--start is at frame {before}, and for {name} it must be from {earliest} to {latest}.")
        times = before - earliest + stride * np.arange(count)
        _check_unbroken(part, times, earliest, name)
        older = np.arange(times[0] - stride, _shot_start(part, times[0]) - 1, -stride)[
            : layout.context - self._shortest
        ]
        times = np.r_[older[::-1], times]
        excerpt = part.read(index, times)
        if lacking := layout.context - self._shortest - len(older):  # As in pre-training, the first frame stands still.
            excerpt = excerpt._replace(frames=np.concatenate([excerpt.frames[:1].repeat(lacking, 0), excerpt.frames]))
        if layout.kind == "series" and excerpt.frames.shape[1:3] != (1, 1):
            raise UserError(f"{name} holds frames, and the run was trained on series.")
        whole = part.grid or Grid.of_coordinates(excerpt.coordinates or {}, excerpt.frames.shape[1:3])
        grid, dating = whole.fitted((layout.height, layout.width), self.fit), self._dating(part, index, times, stride)
        excerpt = assembly.conform(excerpt, layout, self._options, name=name)
        if self._conditioning is not None:
            excerpt = self._with_supplied(excerpt, number)
        elif self._has_inputs and layout.maps:
            excerpt = excerpt._replace(maps=self._with_future(np.asarray(excerpt.maps), grid, dating))
        elif layout.kind == "particles":
            excerpt = excerpt._replace(maps=self._particle_maps(np.asarray(excerpt.maps)[-1:], name))
        elif excerpt.vectors is not None:
            excerpt = excerpt._replace(vectors=assembly.align(excerpt.vectors, times, actions=self._config.actions))
        clip = assembly.to_clip([excerpt._replace(frames=excerpt.frames[: layout.context])], masked=True)
        if not self._any_range:
            input_checks.check_range(self._config, excerpt.frames[: layout.context], name)
        input_checks.check_conditioning(self._config, clip.vectors if layout.vectors else clip.maps, name)
        coordinates = self._times(part, index, before, stride) | grid.coordinates()
        name += f", plan {number + 1}" if self._plans > 1 else ""
        sequence, origin = number // self._plans, Origin(part, index, int(times[0]), before - 1, stride)
        words = None if self._words is None else self._words[sequence, None]
        offset = self.dataset.grid.get("offset")
        return Context(name, clip, coordinates or None, start.record, origin, words, offset, grid, **dating)

    def _dating(self, part: Part, index: int, times: np.ndarray, stride: int) -> dict[str, Any]:
        """The fields of a `Context` that hold its dates."""
        if (clock := seconds_on(self.dataset, part, index) if part.clock else None) is None:
            return {}
        seen, calendar = clock[times[: len(times) - self.held_back]], self.dataset.grid.get("calendar") or "standard"
        texts = [text + " UTC" * bool(part.zone) for text in as_text(seen, calendar)]
        return {
            "issued": float(seen[-1]),
            "step": stride * usual_step(clock) if len(clock) > 1 else None,
            "seen_texts": texts,
        }

    def _with_future(self, maps: np.ndarray, grid: Grid, dating: dict[str, Any]) -> np.ndarray:
        """The context's maps of --inputs, and then the horizon's: variables stay as they are, and the clock goes on."""
        facts, maps = self.dataset.grid, maps[: self._config.layout.context]
        future = maps[-1:].repeat(self._horizon, axis=0)
        if facts["cycles"]:
            step = dating["step"] or self._config.grid.get("step", 0)
            times, longitudes = dating["issued"] + step * np.arange(1, self._horizon + 1), grid.coordinates().get("lon")
            cycles = cycle_maps(facts["cycles"], times, facts["calendar"], maps.shape[1:3], longitudes)
            future[..., len(facts["inputs"]) :] = cycles
        return np.concatenate([maps, future])

    def _particle_maps(self, newest: np.ndarray, name: str) -> np.ndarray:
        """Types and walls for the context and the horizon. An input without types has the run's only one."""
        trained, maps = self._config.grid["types"], newest.repeat(self._config.layout.context + self._horizon, axis=0)
        if not self.dataset.grid["types"] and len(trained) > 1:
            raise UserError(f"The run knows the types {trained}, and {name} has none. Pass --conditioning=TYPES.npy.")
        if not self.dataset.grid["types"] or not trained:
            maps[..., 0] = trained[0] if trained else 0
        return maps

    def _carries_conditioning(self, excerpt: Excerpt) -> bool:
        return (excerpt.vectors if self._config.layout.vectors else excerpt.maps) is not None

    @functools.cached_property
    def _supplied(self) -> Any:
        if isinstance(self._conditioning, np.ndarray):
            return self._conditioning
        supplied = next(iter(open_arrays(Path(str(self._conditioning)), self._options).values()), None)
        if supplied is None or supplied.dtype.kind not in "biuf":
            raise UserError(f"--conditioning={self._conditioning} holds no array of numbers.")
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

    def _times(self, part: Part, index: int, before: int, stride: int) -> dict[str, np.ndarray]:
        """Of the predicted frames, which follow the first `before` of a sequence."""
        if part.clock:
            times, last = part.clock(index), before - 1
        else:
            numbers = np.arange(max(before - 2, 0), min(max(before, 2), part.lengths[index]))
            times, last = (part.read(index, numbers).coordinates or {}).get("time", numbers[:0]), min(before, 2) - 1
        if len(times) < 2 or not self._horizon or (np.diff(times[: max(last + 1, 2)]) <= 0).any():
            return {}
        # A first frame shows no pace, so the next one gives it.
        seen = times[: last + 1] if last else np.array([times[0] - (times[1] - times[0]), times[0]])
        return following(seen, stride * np.arange(1, self._horizon + 1), self.dataset.grid.get("calendar"), part.zone)


def _edges(part: Part) -> set[int]:
    """The frames that follow a scene cut or a hole in time."""
    return {int(edge) for shot in part.ranges or () for edge in shot} | set(part.holes)


def _shot_start(part: Part, frame: int) -> int:
    return max((edge for edge in _edges(part) if edge <= frame), default=0)


def _check_unbroken(part: Part, times: np.ndarray, span: int, name: str) -> None:
    """Refuses frames on both sides of a scene cut or a hole in time. A context stretches over `span` frames."""
    edges = _edges(part)
    if not (crossed := sorted(edge for edge in edges if times[0] < edge <= times[-1])):
        return
    bounds, needed = sorted({0, *edges, int(part.lengths[0])}), times[-1] - times[0] + 1
    starts = [stop - needed + span for start, stop in itertools.pairwise(bounds) if stop - start >= needed]
    ways = [f"--start={min(starts, key=lambda start: abs(start - times[0] - span))}"] if starts else []
    hole = any(edge in part.holes for edge in crossed)
    ways += [] if hole else ["--nosplit_cuts"]
    raise UserError(
        f"{name} has {'a hole in time' if hole else 'a scene cut'} before frame {crossed[-1]}, among the frames "
        f"{times[0]} to {times[-1]} that the forecast needs. "
        + (f"Pass {' or '.join(ways)}." if ways else "No stretch between two holes is long enough.")
    )
