"""A run folder opened for use: its settings, its generator, and the clips to score it on."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

from foreframe.data.clips.source import Source, read_corpus
from foreframe.data.options import DataOptions
from foreframe.data.survey import recognise
from foreframe.runs import devices
from foreframe.runs import merge as resolve
from foreframe.runs.cases import Selection, select
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.folder import Config
from foreframe.runs.settings import READING, Request
from foreframe.utils.errors import UserError

MEMORY_FLAGS = "--batch_size, --samples or --horizon"


class Trained:
    def __init__(self, request: Request, folder: Path | None = None) -> None:
        """Unless it is named, the folder is the one that training with the same flags would use."""
        if folder is None:
            by_data = "data" in request.flags and not {"run", "preset"} & request.flags.keys()
            folder = request.folder(recognise(DataOptions.pick(request.flags)) if by_data else None)
        self.folder, self.config, self._request = folder, Config.read(folder), request
        stored = self.config.settings.flat()
        for name, value in request.repeated.items():
            if stored.get(name) != value:
                known = f" The run was trained with {stored[name]}." if name in stored else ""
                raise UserError(f"--{name}={value} has no effect on {request.job}.{known}")
        if "run" in request.flags and request.flags.get("preset", stored["preset"]) != stored["preset"]:
            raise UserError(f"{folder} was not trained with --preset={request.flags['preset']}.")
        request.spare(folder / "config.json", stored["data"], stored["conditioning"])
        self.checkpoint = Checkpoints(folder).pick(request.use.checkpoint)
        self.seed: int = request.flags.get("seed", self.config.settings.run.seed)

    @functools.cached_property
    def forecaster(self) -> Any:
        """Runs in float32, whatever the training precision was."""
        devices.prepare(self._request.launch)
        from foreframe.models.forecast import Forecaster
        from foreframe.models.layers import named_weights
        from foreframe.models.rollout import build_generator

        options = dataclasses.replace(self.config.settings.model, precision="float32", recompute=False)
        generator = build_generator(self.config.layout, options)
        self.checkpoint.restore(named_weights(generator, "generator"))
        return Forecaster(generator, self.config.scaling)

    def reading(self, flags: dict[str, Any]) -> DataOptions:
        """The run's data options under `flags`. Another format does not inherit the way that files were read."""
        stored = dataclasses.asdict(self.config.settings.data)
        stored["conditioned"] = bool(self.config.layout.vectors or self.config.layout.maps)
        if any(flags.get(name, stored[name]) != stored[name] for name in ("data", "dataset")):
            dataset = recognise(DataOptions.pick(flags))
            moved = stored["data"] and not os.path.exists(stored["data"])
            if dataset != stored["dataset"]:
                stored = {name: value for name, value in stored.items() if name not in READING - {"cache_dir"}}
            if not moved:
                stored |= {"conditioning": None, "resplit": False}
            stored |= {"dataset": dataset, "data": None}
        options = DataOptions.pick(stored | flags)
        resolve.check_format_flags(flags, str(options.dataset))
        if options.dataset == "arrays" and not options.value_range:
            # Values mean what they meant in training, even if these happen to lie between 0 and 1.
            known = self.config.value_range if self.config.layout.bounded else "physical"
            options = dataclasses.replace(options, value_range=None if known in ("0,1", "0,255") else known)
        if options.dataset == "series" and not options.columns and (labels := self.config.labels):
            # A column is known by its name, wherever it stands in another table.
            found = read_corpus(options).labels
            if found != labels and set(labels) <= set(found):
                options = dataclasses.replace(options, columns=",".join(labels))
        return options

    def check_kind(self, kind: str, data: object) -> None:
        trained = self.config.layout.kind
        if {kind, trained} != {"field", "flow"} and kind != trained:
            words = {"picture": "pictures", "series": "series"}
            raise UserError(
                f"{data} holds {words.get(kind, 'physical values')}, and the run was trained on "
                f"{words.get(trained, 'physical values')}. For an array, check --value_range and --axes."
            )

    def clips(self, default_limit: int | None = None) -> Selection:
        """The clips that the request asks to score."""
        flags, use = dict(self._request.flags), self._request.use
        options = self.reading({name: flags[name] for name in flags.keys() & DataOptions.names()})
        source, layout = Source(options, divided_by=self.config.settings.data), self.config.layout
        self.check_kind(source.layout.kind, options.data)
        if (source.layout.vectors, source.layout.maps) != (layout.vectors, layout.maps):
            raise UserError(f"{options.data} has other conditioning than the run was trained with.")
        for note in source.notes:
            print(note)
        split = use.split
        if source.fingerprint != self.config.fingerprint:
            if options.data == self.config.settings.data.data and options.data:
                print(
                    f"Warning: {options.data} has changed since training, so held-out clips may have been trained on."
                )
            elif split == "test" and not any(part.split for part in source.corpus.parts):
                print(f"{options.data} is not the run's own data and names no splits, so all of it is scored.")
                split = "all"
        elif options.resplit != self.config.settings.data.resplit:
            print("Warning: --resplit is not as in training, so held-out clips may have been trained on.")
        return select(source, split, use.max_clips or default_limit)
