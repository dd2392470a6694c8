"""A run folder opened for use: its settings, its generator, and the clips to score it on."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from foreframe.data.clips.source import Source
from foreframe.data.corpus import Corpus
from foreframe.data.options import DataOptions
from foreframe.data.survey import recognise
from foreframe.runs import merge
from foreframe.runs.cases import Selection, select
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.folder import Config, read_digests
from foreframe.runs.request import Request, start_backend
from foreframe.utils.errors import UserError

if TYPE_CHECKING:
    from foreframe.models.forecast import Forecaster

MEMORY_FLAGS = "--batch_size, --samples or --horizon"


class Trained:
    """One checkpoint of a run. The network is built when it is first needed."""

    def __init__(self, request: Request, folder: Path | None = None) -> None:
        """Unless it is named, the folder is the one that training with the same flags would use."""
        if folder is None:
            by_data = "data" in request.flags and not {"run", "preset"} & request.flags.keys()
            folder = request.folder(recognise(DataOptions.pick(request.flags)) if by_data else None)
        self.folder, self.config, self._request = folder, Config.read(folder), request
        self.check(request)
        merge.require_named(self.config.settings.flat(), request.flags, folder=folder, settings=["model"])
        self.checkpoint = Checkpoints(folder).pick(request.use.checkpoint)
        self.seed = self.seed_of(request)

    def check(self, request: Request) -> None:
        """Refuses training flags that differ from the run's, and an output that would destroy its data."""
        stored = self.config.settings.flat()
        for name, value in request.repeated.items():
            if stored.get(name) != value:
                known = f" The run was trained with {stored[name]}." if name in stored else ""
                raise UserError(f"--{name}={value} has no effect on {request.job}.{known}")
        if "run" in request.flags and request.flags.get("preset", stored["preset"]) != stored["preset"]:
            raise UserError(f"{self.folder} was not trained with --preset={request.flags['preset']}.")
        request.spare(stored["data"], stored["conditioning"], stored["captions"], run=self.folder)

    def seed_of(self, request: Request) -> int:
        """The seed of a request's forecasts: its own, or else the run's."""
        return request.flags.get("seed", self.config.settings.run.seed)

    @functools.cached_property
    def forecaster(self) -> "Forecaster":
        """Runs in float32, whatever the training precision was."""
        start_backend(self._request.launch)
        # These import Keras, whose backend had to be chosen first.
        from foreframe.models.forecast import Forecaster
        from foreframe.models.layers import named_weights
        from foreframe.models.rollout import build_generator

        settings = self.config.settings
        options = dataclasses.replace(settings.model, precision="float32", recompute=False)
        generator = build_generator(self.config.layout, options, settings.extra)
        self.checkpoint.restore(named_weights(generator, "generator"))
        return Forecaster(generator, self.config.scaling)

    def check_kind(self, kind: str, data: object) -> None:
        """Refuses data of another kind than the run's, such as physical values for a run of pictures."""
        trained = self.config.layout.kind
        if {kind, trained} != {"field", "flow"} and kind != trained:
            words = {"picture": "pictures", "series": "series", "particles": "particles"}
            raise UserError(
                f"{data} holds {words.get(kind, 'physical values')}, and the run was trained on "
                f"{words.get(trained, 'physical values')}. For an array, check --value_range and --axes."
            )

    def check_corpus(self, corpus: Corpus, data: object) -> list[str]:
        """Refuses other units, and a grid that runs the other way. Returns warnings."""
        ours, theirs = self.config.grid, corpus.grid
        for label, trained, given in zip(corpus.labels, ours.get("units", []), theirs.get("units", []), strict=False):
            if trained and given and trained != given:
                raise UserError(f"{label} of {data} is in {given}, and the run was trained on {trained}.")
        for name in ours.get("axes", {}).keys() & theirs.get("axes", {}).keys():
            trained, given = (grid["axes"][name]["values"] for grid in (ours, theirs))
            if (trained[-1] - trained[0]) * (given[-1] - given[0]) < 0:
                raise UserError(f"{name} of {data} runs the other way than in training. Reverse that axis.")
        corrected = self.config.corrected(corpus)
        return [f"Warning: {corrected}."] if corrected else []

    def clips(self, request: Request | None = None) -> Selection:
        """The clips that a request, by default the one that opened the run, asks to score."""
        request = request or self._request
        flags, own = request.flags, self.config.settings.data
        options = merge.for_reading(self.config, {name: flags[name] for name in flags.keys() & DataOptions.names()})
        source, layout = Source(options, divided_by=own, classes=self.config.classes), self.config.layout
        self.check_kind(source.layout.kind, options.data)
        if (source.layout.vectors, source.layout.maps) != (layout.vectors, layout.maps):
            raise UserError(f"{options.data} has other conditioning than the run was trained with.")
        if source.layout.text != layout.text:
            needs = "needs --captions or --instructions" if layout.text else "was trained without text"
            raise UserError(f"To be scored on {options.data}, the run {needs}.")
        if options.data != own.data:
            source.corpus.require_certain()
        for note in source.notes + self.check_corpus(source.corpus, options.data):
            print(note)
        split = request.use.split
        if changed := self._changed(source):
            if options.data == own.data and options.data:
                print(f"Warning: {changed} has changed since training, so held-out clips may have been trained on.")
            elif split == "test" and not any(part.split for part in source.corpus.parts):
                print(f"{options.data} is not the run's own data and names no splits, so all of it is scored.")
                split = "all"
        elif options.resplit != own.resplit:
            print("Warning: --resplit is not as in training, so held-out clips may have been trained on.")
        source.watch()
        return select(source, split, request.use.max_clips)._replace(foreign=bool(changed))

    def _changed(self, source: Source) -> object:
        """The data, or one file of it, if it is not what the run was trained on."""
        if source.fingerprint != self.config.fingerprint:
            return source.options.data or source.options.dataset
        return source.inventory.changed(read_digests(self.folder))
