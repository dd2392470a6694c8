"""Whether other data is of the sort that a run was trained on, and how it is brought to the run's time step.

A check needs what `measures.measured` stored with the run. Without it, the input is taken as it is.
"""

import dataclasses
from pathlib import Path

import numpy as np

from foreframe.config.request import Request
from foreframe.data.arrays import in_memory
from foreframe.data.clips import measures
from foreframe.data.clips.measures import SAME, Measure
from foreframe.data.clips.source import Source, read_dataset
from foreframe.data.dataset import Dataset
from foreframe.data.options import DataOptions
from foreframe.data.times.time_steps import FRAME_RATE, SECONDS, describe_step
from foreframe.inference import grid_checks
from foreframe.inference.inputs import input_options
from foreframe.runs.folder import Config
from foreframe.utils.errors import UserError
from foreframe.utils.kinds import KINDS

_SAME_RATE = 1.26  # Things move at all speeds in video, so 24, 25 and 30 frames a second serve alike.
# How far the median of an input may lie outside the training range, in widths of that range.
_STEADY, _DRIFTING, _STORM = 1, 3, 20
_OUTLIER = 100  # The same for any one value.


def read_for_scoring(config: Config, request: Request) -> tuple[DataOptions, Dataset]:
    """The data that a request asks to score a run on, and the options to cut it into clips with."""
    flags, arrays = {name: request.flags[name] for name in request.flags.keys() & DataOptions.names()}, request.arrays
    if arrays and _is_training_array(config, arrays["data"]):
        # As the files that training saved, it gets the run's stored splits.
        flags |= {name: str(in_memory.save(array, name, flags.get("cache_dir"))) for name, array in arrays.items()}
        arrays = {}
    options = input_options(config, flags, is_array=bool(arrays))
    if (config.settings.data.dataset, options.dataset) == ("series", "arrays") and "dataset" not in flags:
        # An array of three axes is [N,T,D] again, as it was in training.
        options = input_options(config, flags | {"dataset": "series"}, is_array=bool(arrays))
    if request.use.every and "split_cuts" not in flags:
        # Something that appears for a few frames looks like two cuts, and is just what a scan is for.
        options = dataclasses.replace(options, split_cuts=False)
    data = "the array" if arrays else options.data
    if not arrays:
        dataset = read_dataset(options)
    elif options.conditioned and not (options.conditioning or "conditioning" in arrays or options.bounds):
        raise UserError("The run is conditioned, and the array holds frames alone. Pass conditioning too.")
    else:
        dataset = in_memory.read(arrays["data"], options, name="data.npy", conditioning=arrays.get("conditioning"))
    check_kind(config, dataset.kind, data)
    dataset = grid_checks.fitted(config, dataset, data, any_spacing=request.use.any_spacing)
    if not arrays and options.data == config.settings.data.data:
        return options, dataset
    dataset.require_unambiguous()
    if "stride" not in flags:
        steps = [(part.name, measures.step_of(dataset, part, index)) for part, index in measures.spread(dataset, 256)]
        strides = {stride_for(config, step, name): name for name, step in steps}
        strides.pop(None, None)
        if len(strides) > 1:
            first, second = list(strides.values())[:2]
            raise UserError(f"{first} and {second} have different time steps. Pick with --include, or pass --stride.")
        options = dataclasses.replace(options, stride=next(iter(strides), None) or options.stride)
        if options.stride != config.settings.data.stride:
            dataset.notes.append(stride_note(config, options.stride, data))
    if "ranges" in config.grid and not takes_any_range(config, request, options.data):
        channels = len(config.grid["ranges"])
        values = [one.frames for one in measures.sample(dataset, 64)]
        if values[0].shape[-1] == channels:
            check_range(config, np.concatenate([frames.reshape(-1, channels) for frames in values]), data)
    return options, dataset


def _is_training_array(config: Config, array: np.ndarray) -> bool:
    own = Path(config.settings.data.data or "")
    return own.name == "data.npy" and own.parent.name == in_memory.cache_path(array, "data", None).parent.name


def check_source(config: Config, source: Source, request: Request) -> None:
    """Refuses clips that the run's generator cannot take."""
    layout, data = config.layout, source.options.data or "the data"
    if (source.layout.vectors, source.layout.maps) != (layout.vectors, layout.maps):
        raise UserError(f"{data} has other conditioning than the run was trained with.")
    if source.layout.text != layout.text:
        needs = "needs --captions or --instructions" if layout.text else "was trained without text"
        raise UserError(f"To be scored on {data}, the run {needs}.")


def check_kind(config: Config, kind: str, data: object) -> None:
    """Refuses data of another kind than the run's, such as physical values for a run of pictures."""
    trained = config.layout.kind
    if {kind, trained} != {"field", "flow"} and kind != trained:
        raise UserError(
            f"{data} holds {KINDS[kind].noun}, and the run was trained on "
            f"{KINDS[trained].noun}. For an array, check --value_range and --axes."
        )


def takes_any_range(config: Config, request: Request, data: str | None) -> bool:
    """Whether the user says so, or the data is the run's own, of which only a sample was measured."""
    own = config.settings.data.data
    is_own = own and data and Path(data).resolve().is_relative_to(Path(own).resolve())
    return request.use.any_range or bool(is_own and config.grid.get("sampled"))


def stride_for(config: Config, step: Measure | None, name: object) -> int | None:
    """The stride that gives the run's time step, or None if either step is unknown. Refuses a step that none fits."""
    if step is None or step.unit != config.grid.get("step_unit"):
        return None
    # Actions move a robot by so much in a step, so their rate must be the same.
    margin = _SAME_RATE if step.unit == FRAME_RATE and not config.layout.vectors else SAME
    (low, high), usual, own = config.grid["steps"], config.grid["step"], config.settings.data.stride
    nearest = max(1, round(usual / step.size))
    for stride, within in ((own, SAME), (nearest, SAME), (own, margin), (nearest, margin)):
        if low / within <= stride * step.size <= high * within:
            return stride
    taken = "its frames as they are" if nearest == 1 else "the nearest step"
    raise UserError(
        f"{name} has {_described(step)}, and the run was trained on {_described(step._replace(size=usual))}. "
        f"Resample it, or pass --stride={nearest} to take {taken}."
    )


def stride_note(config: Config, stride: int, data: object) -> str:
    """Says that the stride is not the one of training, and why."""
    step = Measure(config.grid["step"], config.grid["step_unit"])
    return f"{data} is read at stride {stride}, since the run was trained on {_described(step)}."


def _described(step: Measure) -> str:
    if step.unit == FRAME_RATE:
        return f"{1 / step.size:.4g} frames a second"
    return f"a time step of {describe_step(step.size) if step.unit == SECONDS else f'{step.size:g} in {step.unit}'}"


def check_range(config: Config, frames: np.ndarray, name: object) -> None:
    """Refuses frames [...,C] whose values lie so far from those of training that their units must differ."""
    grid = config.grid
    for channel, (low, middle, high) in enumerate(grid.get("ranges", [])):
        values = frames[..., channel][np.isfinite(frames[..., channel])]
        # A pressure or a temperature in kelvin may move by a few per cent, however little it did in training.
        if not len(values) or not (width := max(high - low, 0.05 * abs(middle))):
            continue
        below = above = _STEADY if grid["steady"][channel] else _DRIFTING
        # What is mostly near its least value, as rain is, has a long tail.
        if middle - low < 0.15 * (high - low):
            above = _STORM
        usual = low - below * width <= np.median(values) <= high + above * width
        if not (usual and low - _OUTLIER * width <= values.min() and values.max() <= high + _OUTLIER * width):
            offset = grid["offset"][channel] if "offset" in grid else 0
            ends = [f"{float(end) + offset:.{12 if offset else 4}g}" for end in (values.min(), values.max(), low, high)]
            label = config.labels[channel] if config.labels else f"Channel {channel + 1}"
            raise UserError(
                f"{label} of {name} runs from {ends[0]} to {ends[1]}, and in the run's data from {ends[2]} to "
                f"{ends[3]}. Check its units and --missing, or pass --any_range to go on."
            )


def check_conditioning(config: Config, given: np.ndarray | None, name: object) -> None:
    """Refuses actions or maps that are not finite, unless they are gaps and training had such gaps too."""
    if given is None or not config.layout.conditioning_size:
        return
    gaps = config.grid.get("conditioning_has_gaps", not config.layout.vectors)
    if (np.isinf(given) if gaps else ~np.isfinite(given)).any():
        what = "actions" if config.actions else "conditioning values"
        raise UserError(f"Some {what} for {name} are NaN or infinite. Give finite ones with --conditioning.")
