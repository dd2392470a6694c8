"""Opening data as a new run would, and other data as a trained run reads it."""

import dataclasses
import functools
import os

import numpy as np

from foreframe.config.request import Request
from foreframe.config.resolve import check_format_flags, data_options
from foreframe.config.settings import MAY_CHANGE, READER_FLAGS, Flags
from foreframe.data.arrays import arrays, in_memory, positions
from foreframe.data.clips.source import Source, read_dataset
from foreframe.data.dataset import Dataset
from foreframe.data.files.progress import reporting
from foreframe.data.files.survey import recognise
from foreframe.data.options import DataOptions
from foreframe.data.tables.csv_files import is_unnamed
from foreframe.data.tables.series import as_flag
from foreframe.runs.folder import Config
from foreframe.runs.history import new_division
from foreframe.runs.stored_settings import parent_settings

_AXES = {3: "THW", 4: "THWC", 5: "NTHWC"}
_SERIES_AXES = _AXES | {1: "T", 2: "TD", 3: "NTD"}


def open_new_source(request: Request) -> Source:
    """The request's data with the splits of a new run, which hold out nothing that its ancestors were trained on."""
    flags, frames, dataset = request.flags, request.arrays.get("data"), None
    if frames is None:
        options = data_options(flags, parent_settings(flags))
    else:
        conditioning = request.arrays.get("conditioning")
        flags = {"dataset": "arrays", **flags, **({} if conditioning is None else {"conditioned": True})}
        options = data_options(flags, parent_settings(flags), is_array=True)
        # The name is the one that training would save it under.
        dataset = in_memory.read(frames, options, name="data.npy", conditioning=conditioning)
    dataset = dataset or read_dataset(options)
    if "preset" in flags and options.fit == "patch" and dataset.size:  # A preset's patches shrink to fit small maps.
        sides = {name: side for name, side in zip(("height", "width"), dataset.size, strict=True) if name not in flags}
        options = options.override({name: side for name, side in sides.items() if side < (getattr(options, name) or 0)})
    source = Source(
        options,
        dataset,
        division=functools.partial(new_division, {**flags, **dict.fromkeys(request.arrays, "array")}),
    )
    source.dataset.require_unambiguous()
    return source


def input_options(config: Config, flags: Flags, *, is_array: bool = False) -> DataOptions:
    """A run's data options under `flags`. Another format does not inherit the way that files were read.

    `is_array`: the data is an array, so the options have no path.
    """
    own, layout = config.settings.data, config.layout
    options = dataclasses.replace(own, conditioned=bool(layout.vectors or layout.maps))
    if is_array or any(flags.get(name, getattr(own, name)) != getattr(own, name) for name in ("data", "dataset")):
        dataset = flags.get("dataset", "arrays") if is_array else recognise(DataOptions.pick(flags))
        if (own.dataset, dataset) == ("videos", "geotiff") and "dataset" not in flags:
            dataset = "videos"  # A run that took its TIFFs as they are stored must get the same values again.
        if dataset != own.dataset:
            options = options.override({name: getattr(DataOptions, name) for name in READER_FLAGS - MAY_CHANGE})
        if not own.data or os.path.exists(own.data):  # Otherwise this may be the run's own data, moved.
            options = dataclasses.replace(options, conditioning=None, captions=None, resplit=False, include=None)
        options = dataclasses.replace(options, dataset=dataset, data=None)
    options = options.override(flags)
    check_format_flags(flags, str(options.dataset))
    if options.dataset == "arrays" and not options.value_range:
        # Values mean what they meant in training, even if these happen to lie between 0 and 1.
        known = config.value_range if layout.bounded else "physical"
        options = dataclasses.replace(options, value_range=None if known in ("0,1", "0,255") else known)
    if layout.kind == "particles":
        # Arrays do not say where their walls are, so they are the run's.
        walls = positions.as_flag(config.grid["bounds"]) if options.data != own.data else None
        bounds = options.bounds or (walls if options.dataset == "arrays" else None)
        options = dataclasses.replace(options, axes=options.axes or "NTPD", bounds=bounds)
    # A column or a variable is known by its name, wherever it stands in another file.
    if options.dataset == "series" and not options.columns and not is_unnamed(config.labels):
        options = dataclasses.replace(options, columns=as_flag(config.labels))
    if options.dataset == own.dataset in ("netcdf", "odim", "grib", "geotiff") and not options.key:
        options = dataclasses.replace(options, key=",".join(dict.fromkeys(name.split()[0] for name in config.labels)))
    return options


def read_input(
    options: DataOptions,
    frames: np.ndarray | None,
    *,
    name: str,
    types: np.ndarray | str | None = None,
    series: bool = False,
) -> Dataset:
    """An input, from `frames` or else from its files. `types` are those of particles."""
    by_rank = {} if options.dataset != "arrays" else _SERIES_AXES if series else _AXES
    if isinstance(types, np.ndarray) and frames is None:
        types = str(in_memory.save(types, "conditioning", options.cache_dir))
    if isinstance(types, str):
        options, types = dataclasses.replace(options, conditioning=types), None
    if frames is not None:
        return in_memory.read(frames, options, name=name, conditioning=types, by_rank=by_rank)
    if options.dataset != "arrays":
        return read_dataset(options)
    with reporting(f"Reading {options.data}"):
        return arrays.read(options, by_rank=by_rank)
