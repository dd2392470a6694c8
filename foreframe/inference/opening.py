"""Opening the run that a request names, which may be the pretrained weights. Those take any clip as it comes."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.config import pretrained
from foreframe.config.request import Request
from foreframe.config.settings import READER_FLAGS
from foreframe.data.arrays import in_memory
from foreframe.data.clips import framing
from foreframe.data.clips.source import read_dataset
from foreframe.data.dataset import Dataset
from foreframe.data.files.survey import recognise
from foreframe.data.options import DataOptions
from foreframe.data.video.decoding import frame_rate
from foreframe.inference import input_checks
from foreframe.inference.inputs import input_options, read_input
from foreframe.inference.trained import Trained
from foreframe.runs import outputs
from foreframe.runs.folder import Config
from foreframe.utils.errors import UserError

_SHORTER_SIDE = 80  # Larger frames are reduced to this, at which things are about as large as in pre-training.
_FRAME_RATE = 14  # About what `predict --plain` thins a film to, so that the trained horizon lasts nearly a second.
_CLIP_FLAGS = ("context", "height", "width", "channels", "fit")


def open_run(request: Request, folder: str | None = None) -> Trained:
    """Unless it is named, it is the run that training with the same flags would make, or else the pretrained one."""
    flags = request.flags
    unnamed = request.job == "predict" and not flags.keys() & {"run", "preset", "dataset", "data"}
    if unnamed or pretrained.is_named(folder or flags.get("run")):
        return Pretrained(request)
    by_data = "data" in flags and not {"run", "preset"} & flags.keys() and not folder
    return Trained(request, Path(folder or request.folder(recognise(DataOptions.pick(flags)) if by_data else None)))


class Pretrained(Trained):
    """It has no data of its own, and its results are written under trained/, never into the package."""

    shortest_context = 2

    def __init__(self, request: Request, config: Config | None = None) -> None:
        self._fitted: dict[tuple[Any, ...], Pretrained] = {}
        super().__init__(request, pretrained.FOLDER, results=Path("trained", pretrained.NAME))
        self.config = config or self.config

    def check(self, request: Request) -> None:
        """As for any run, but the form of the clips is free."""
        super().check(
            dataclasses.replace(request, flags={k: v for k, v in request.flags.items() if k not in _CLIP_FLAGS})
        )
        if "output" not in request.flags:
            outputs.check([self.results / "evaluation.json"], [])

    def fitted(self, request: Request) -> Trained:
        """With the size, channels and stride that suit the request's input or data."""
        flags = request.flags
        clips = {name: flags[name] for name in _CLIP_FLAGS if name in flags}
        asked = {"height": None if "width" in flags else _SHORTER_SIDE, "width": None, "channels": None, "fit": "auto"}
        options, dataset = self._read(request, asked | clips)
        input_checks.check_kind(self.config, dataset.kind, options.data or "The array")
        first = dataset.parts[0].read(0, np.arange(1)).frames
        native, grey = dataset.size or first.shape[1:3], (dataset.channels or first.shape[-1]) == 1
        if not flags.keys() & {"height", "width"} and options.fit != "patch":
            options = dataclasses.replace(options, height=round(native[0] * min(1, _SHORTER_SIDE / min(native))))
        height, width = framing.clip_size(options, native)
        found = {"height": height, "width": width, "channels": 1 if grey else 3} | clips
        found["fit"] = dataset.fit if options.fit == "auto" else options.fit
        return self.for_clips(found | {"stride": _stride(dataset) if request.use.plain else 1})

    def for_clips(self, values: dict[str, Any]) -> Trained:
        """With these of the data's settings."""
        if (key := tuple(sorted(values.items()))) not in self._fitted:
            settings = self.config.settings.override(values)
            sizes = {name: getattr(settings.data, name) for name in ("context", "height", "width", "channels")}
            layout = dataclasses.replace(self.config.layout, **sizes)
            self._fitted[key] = Pretrained(
                self._request, dataclasses.replace(self.config, settings=settings, layout=layout)
            )
        return self._fitted[key]

    def _read(self, request: Request, form: dict[str, Any]) -> tuple[DataOptions, Dataset]:
        flags, name = request.flags, "data" if request.job == "evaluate" else "input"
        if name not in {*flags, *request.arrays} and "dataset" not in flags:
            raise UserError("The pretrained weights have no data of their own. Give --data.")
        given = {flag: flags[flag] for flag in flags.keys() & READER_FLAGS} | (
            {"data": flags[name]} if name in flags else {}
        )
        options = input_options(self.config, given, is_array=name in request.arrays).override(form)
        array = request.arrays.get(name)
        if name == "input":
            return options, read_input(options, array, name="input.npy")
        return options, read_dataset(options) if array is None else in_memory.read(array, options, name="data.npy")


def _stride(dataset: Dataset) -> int:
    """A short film keeps enough frames to show how things move."""
    part = dataset.parts[0]
    rate = frame_rate(part.file) if part.file else None
    return max(1, min(round((rate or 0) / _FRAME_RATE), int(min(min(one.lengths) for one in dataset.parts)) // 8))
