"""A run folder opened for use: its settings, its generator, and the clips to score it on."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from foreframe.config.request import Request, start_backend
from foreframe.data.clips.source import Source
from foreframe.data.options import DataOptions
from foreframe.data.sequences import Sequences
from foreframe.data.splits import division
from foreframe.data.splits.division import Division
from foreframe.data.splits.history import History
from foreframe.inference import input_checks
from foreframe.inference.cases import Selection, select
from foreframe.models import stored_models
from foreframe.runs import history, migration, outputs
from foreframe.runs.checkpoints import Checkpoint, Checkpoints
from foreframe.runs.folder import Config, MetricsLog
from foreframe.runs.stored_settings import require_named
from foreframe.utils.clip import Layout
from foreframe.utils.errors import UserError
from foreframe.utils.scaling import Scaling

if TYPE_CHECKING:
    from foreframe.models.forecast import Forecaster

MEMORY_FLAGS = "--batch_size, --samples or --horizon"


def usual_checkpoint(folder: Path, config: Config) -> str:
    """`best`, if there is one that held-out clips have chosen, and else `latest`."""
    on_training_clips = any("train_mse" in line for line in MetricsLog(folder).read())
    trusted = not on_training_clips and not migration.predicts_from_latest(config.reading)
    return "best" if trusted and Checkpoints(folder).best() else "latest"


def restored_forecaster(config: Config, checkpoint: Checkpoint, stored: Layout | None = None) -> "Forecaster":
    """It runs in float32, whatever the training precision was. `stored` is the weights' layout, if not the config's."""
    # These import Keras, whose backend had to be chosen first.
    from foreframe.models.forecast import Forecaster
    from foreframe.models.layers import named_weights
    from foreframe.models.rollout import build_generator
    from foreframe.models.warm_start import inputs_differ, load_adapted

    options = dataclasses.replace(config.settings.model, precision="float32", recompute=False)
    generator = build_generator(config.layout, options, config.settings.extra)
    weights = named_weights(generator, "generator")
    if stored and inputs_differ(stored, config.layout):
        load_adapted(generator, weights, checkpoint.arrays("generator/"), stored)
    else:
        checkpoint.restore(weights)
    return Forecaster(generator, config.scaling)


class Trained:
    """One checkpoint of a run. The network is built when it is first needed."""

    shortest_context: int | None = None  # Set if it also takes fewer frames than those of its layout.

    def __init__(self, request: Request, folder: Path, *, results: Path | None = None) -> None:
        """`results` is where jobs write without --output; unset, the run's folder."""
        self.folder, self.results, self.config, self._request = folder, results or folder, Config.read(folder), request
        self._stored_layout = self.config.layout
        self.check(request)
        model, stored = self.config.settings.model.model, folder / stored_models.FILE
        if ":" in model and model not in request.flags.get("model", "").split(",") and stored.is_file():
            # The user's function made a model of stock layers, so its code is not needed.
            settings = self.config.settings.override({"model": stored_models.name_file(stored)})
            self.config = dataclasses.replace(self.config, settings=settings)
        require_named(self.config.settings, request.flags, folder=folder, components=["model"])
        self.checkpoint = Checkpoints(folder).pick(request.use.checkpoint or usual_checkpoint(folder, self.config))
        self.seed = self.seed_of(request)

    def check(self, request: Request) -> None:
        """Refuses training flags that differ from the run's, and an output that would destroy its data."""
        stored = self.config.settings.flat()
        for name, value in request.training_flags.items():
            if stored.get(name) != value:
                known = f" The run was trained with {stored[name]}." if name in stored else ""
                raise UserError(f"--{name}={value} has no effect on {request.job}.{known}")
        if "run" in request.flags and request.flags.get("preset", stored["preset"]) != stored["preset"]:
            raise UserError(f"{self.folder} was not trained with --preset={request.flags['preset']}.")
        outputs.check_request(request, self.results, self.config.settings.data)

    def fitted(self, request: Request) -> "Trained":
        """The run as it takes a request's input. A user's run has one form of clip, so it is the run itself."""
        return self

    def seed_of(self, request: Request) -> int:
        """The seed of a request's forecasts: its own, or else the run's."""
        return request.flags.get("seed", self.config.settings.run.seed)

    @functools.cached_property
    def forecaster(self) -> "Forecaster":
        """With the checkpoint's weights."""
        start_backend(self._request.launch)
        return restored_forecaster(self.config, self.checkpoint, self._stored_layout)

    @functools.cached_property
    def action_scaling(self) -> Scaling:
        """The run's scaling, with the ranges of its actions."""
        scaling = migration.with_action_ranges(self.config.scaling, lambda: self.source().measure_scaling())
        if not any(scaling.vector_ranges[2]):
            raise UserError(
                f"The conditioning of {self.folder} never changes within a clip, so there is nothing to plan."
            )
        return scaling

    def clips(self, request: Request | None = None, *, beside: Sequence["Trained"] = ()) -> Selection:
        """The clips that a request, by default the one that opened the run, asks to score.

        Held-out clips have no frame that this run or one `beside` it was trained on.
        """
        request = request or self._request
        options, dataset = input_checks.read_for_scoring(self.config, request)
        split, own = request.use.split, False
        # Names and lengths alone would take any array of the same shape for the run's own data.
        is_array = bool(request.arrays) and not options.data

        def splits(sequences: Sequences) -> Division:
            nonlocal own
            histories = [history.read_history(run.folder, None if is_array else sequences) for run in (self, *beside)]
            own = (not is_array and history.is_own(self.folder, self.config, sequences, histories[0])) or (
                division.is_generated(sequences) and sequences.fingerprint == self.config.fingerprint
            )
            if split == "all":
                return division.as_stated(sequences)
            found = division.for_scoring(sequences, histories, split, is_own=own)
            unknown = [run.folder for run, one in zip((self, *beside), histories, strict=True) if not one.complete]
            notes = [*found.notes, *map(history.UNKNOWN.format, unknown)]
            return dataclasses.replace(found, history=History(complete=not unknown), notes=notes)

        source = Source(options, dataset, division=splits, classes=self.config.classes)
        input_checks.check_source(self.config, source, request)
        for note in source.notes:
            print(note)
        source.watch()
        clips = select(source, split, request.use.max_clips, every=request.use.every)
        held_out = clips.held_out and source.division.history.complete
        return clips._replace(foreign=not own, held_out=held_out, left_out=source.division.left_out)

    def source(self, options: DataOptions | None = None) -> Source:
        """The run's own data under its own splits. `options` may ask for other clips of it."""
        return history.own_source(self.folder, self.config, options or self.config.settings.data)
