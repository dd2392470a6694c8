"""The groups of flags, and the frozen settings of a run. Each flag says here on which jobs it acts."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Self

from foreframe.data import FORMATS
from foreframe.data.options import DataOptions
from foreframe.models.backends import BACKENDS
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options, option

Flags = Mapping[str, Any]  # Only those that the user gave, by name.

_SCORING = ("evaluate", "compare")
_PREDICTING = (*_SCORING, "predict")
_SAMPLING = (*_PREDICTING, "plan")
_USING = (*_SAMPLING, "export")
_OF_ONE_RUN = ("inspect", "evaluate", "predict", "plan", "export")


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """The run"""

    preset: str | None = option(None, "A named set of defaults for the other flags.", jobs=_OF_ONE_RUN)
    steps: int = option(
        3000, "Train to this step. Raise it to extend a finished run.", low=1, high=2**31 - 2, free=True
    )
    minutes: float | None = option(
        None, "In place of --steps: fit the schedule to this much training, over all launches.", above=0, free=True
    )
    patience: int | None = option(
        None, "Stop after this many validations in a row without a better score.", low=1, free=True
    )
    batch_size: int = option(
        4,
        "Clips at a time, over all devices. The general model takes 4, or up to 16 if frames are small.",
        low=1,
        high=4096,
        jobs=_PREDICTING,
    )
    seed: int = option(
        1,
        "Seeds the weights, the noise and the order of clips, but not the splits.",
        low=0,
        high=2**31 - 1,
        jobs=_SAMPLING,
    )
    save_every: int = option(750, "Steps between checkpoints, validation and pictures.", low=1, free=True)
    log_every: int = option(10, "Steps between lines of metrics.jsonl.", low=1, free=True)
    keep_checkpoints: int = option(3, "Newest checkpoints to keep.", low=2, free=True)
    init_from: str | None = option(
        None,
        "Start from this run's weights and settings, from pretrained, or from none. Unset, pretrained for video.",
        path=True,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaunchOptions(Options):
    """This launch (not stored with the run)"""

    run: str | None = option(
        None,
        "The run folder, or pretrained. Unset, trained/<preset or dataset>; for predict, pretrained.",
        jobs=_OF_ONE_RUN,
        path=True,
    )
    backend: str | None = option(
        None, "What runs the networks; unset, tensorflow.", choices=BACKENDS, jobs=[*_USING, "score"]
    )
    max_minutes: float | None = option(None, "Save and stop once this launch has trained so long.", above=0)
    require_gpu: bool = option(False, "Fail at once if there is no GPU.", jobs=_USING)
    cpu_devices: int = option(
        1, "Split the CPU into this many devices, to try a cluster job.", low=1, high=64, jobs=_SAMPLING
    )
    worker_timeout: float = option(600.0, "Seconds to wait for other workers before giving up.", above=0)
    collectives: str | None = option(
        None, "How nodes exchange gradients; unset, nccl with GPUs.", choices=("nccl", "ring")
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class UseOptions(Options):
    """Input and output"""

    JOBS = ()

    input: str | None = option(
        None,
        "The video, frames or array to continue; for score, the forecasts.",
        jobs=["predict", "plan", "score"],
        path=True,
    )
    output: str | None = option(None, "Where to write the result.", jobs=[*_USING, "inspect", "score"], path=True)
    start: str | None = option(
        None,
        "Continue after this many frames (30), seconds (1.2s), frames before the end (-10), or the frame of a date. "
        "DATE..DATE makes a hindcast.",
        jobs=["predict", "plan"],
    )
    every: int | None = option(
        None,
        "Frames between a hindcast's forecasts (unset, 1), or between scored clips (unset, they lie end to end).",
        low=1,
        jobs=["predict", "evaluate"],
    )
    variables: str | None = option(None, "The variables that a map shows; unset, the first six.", jobs=["predict"])
    coastlines: str | None = option(None, "A GeoJSON file of lines to draw on a map.", jobs=["predict"], path=True)
    any_range: bool = option(False, "Take input whose values lie far outside those of training.", jobs=_SAMPLING)
    any_spacing: bool = option(False, "Take maps as they are, whatever their grid spacing.", jobs=_SAMPLING)
    plain: bool = option(False, "Write the frames alone, at the input's size and frame rate.", jobs=["predict"])
    with_context: bool = option(False, "With --plain, the context plays first.", jobs=["predict"])
    with_truth: bool = option(False, "With --plain, what really followed plays on the left.", jobs=["predict"])
    fps: float | None = option(
        None, "With --plain, frames a second; unset, the input's, or else 10.", low=0.01, high=1000, jobs=["predict"]
    )
    label: str | None = option(None, "The class to continue as, for a run with --labels.", jobs=["predict", "plan"])
    text: str | None = option(
        None, "The sentence to follow, for a run that was trained on text.", jobs=["predict", "plan"]
    )
    goal: str | None = option(
        None, "The frame to reach: an image, an array, or the last of a video.", jobs=["plan"], path=True
    )
    candidates: int = option(64, "Action sequences to try in each round.", low=4, high=100_000, jobs=["plan"])
    rounds: int = option(5, "Search iterations, each around the last one's best.", low=1, high=1000, jobs=["plan"])
    truth: str | None = option(
        None,
        "What happened: an .npy file [N,T,H,W,C], or for NetCDF forecasts the archive of maps.",
        jobs=["score", "compare"],
        path=True,
    )
    past: str | None = option(None, "An .npy file of the contexts, for the baselines.", jobs=["score"], path=True)
    data_range: float | None = option(None, "For PSNR and SSIM; unset, the truth's.", above=0, jobs=["score"])
    samples: int | None = option(None, "Futures for each clip.", low=1, high=1000, jobs=_SAMPLING)
    passes: int = option(
        1,
        "Predict the horizon in this many parts, each continuing the last: more motion, less detail.",
        low=1,
        high=100_000,
        jobs=["predict", "evaluate"],
    )
    split: str = option("test", "The clips to score.", choices=("train", "validation", "test", "all"), jobs=_SCORING)
    checkpoint: str | None = option(
        None,
        "Which weights: latest, best by validation score, or a kept step. Unset, best; for --init_from, latest.",
        jobs=[*_USING, "train"],
    )
    max_clips: int | None = option(None, "Score at most this many clips, evenly spread.", low=1, jobs=_SCORING)
    thresholds: str | None = option(
        None, "Forecast or score the exceedance of these values, such as 0.1,5.", jobs=[*_PREDICTING, "score"]
    )
    scales: str | None = option(
        None, "Pixels across the neighbourhoods of the fractions skill score; unset, 5.", jobs=[*_SCORING, "score"]
    )
    formats: str | None = option(None, "Further outputs beside --output, such as csv,tex,pdf.", jobs=["compare"])
    quantiles: str | None = option(None, "Also write these quantile maps, such as 0.1,0.5,0.9.", jobs=["predict"])
    mean: bool = option(
        False, "Give the mean of the samples: one forecast, with less error and less detail.", jobs=["predict"]
    )
    features: str | None = option(
        None, "For Frechet distances: I3D weights (.npz), or a SavedModel.", jobs=[*_SCORING, "score"], path=True
    )
    lpips: str | None = option(None, "For LPIPS: its weights (.npz).", jobs=[*_SCORING, "score"], path=True)
    i3d: bool = option(
        False, "The SavedModel is the Kinetics I3D network, so give FVD and KVD.", jobs=[*_SCORING, "score"]
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.checkpoint and not re.fullmatch("latest|best|[0-9]{1,10}", self.checkpoint):
            raise UserError(f"--checkpoint must be latest, best or the number of a step, got {self.checkpoint!r}.")


GROUPS = (RunOptions, LaunchOptions, DataOptions, ModelOptions, LossOptions, OptimizerOptions, UseOptions)
FIELDS = {field.name: field for group in GROUPS for field in dataclasses.fields(group)}
FORMAT_FLAGS = {name for entry in FORMATS.values() for name in entry.flags.split()}
# Flags that say how to read files, as against those that a trained network depends on.
READER_FLAGS = FORMAT_FLAGS - {"conditioned", "action_clip", "inputs"} | {"dataset", "cache_dir", "cache_gb"}
_OF_AN_ARCHIVE = {"dataset", "include", "key", "level", "missing", "cache_dir", "cache_gb"}  # For --truth of score.
RESERVED_NAMES = {"format_version", "versions", "facts"}  # The keys of config.json that are not settings.
# These leave the course of training alone.
MAY_CHANGE = {name for name, field in FIELDS.items() if field.metadata["free"]}


def flags_of(job: str) -> set[str]:
    """The flags that act on a job."""
    whole_groups = {name for group in GROUPS if job in group.JOBS for name in group.names()}
    single = {name for name, field in FIELDS.items() if job in field.metadata["jobs"]}
    return whole_groups | single | (READER_FLAGS if job in _SAMPLING else _OF_AN_ARCHIVE if job == "score" else set())


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that decides the course of a run. `Settings()` holds the declared defaults."""

    run: RunOptions = dataclasses.field(default_factory=RunOptions)
    data: DataOptions = dataclasses.field(default_factory=DataOptions)
    model: ModelOptions = dataclasses.field(default_factory=ModelOptions)
    loss: LossOptions = dataclasses.field(default_factory=LossOptions)
    optimizer: OptimizerOptions = dataclasses.field(default_factory=OptimizerOptions)
    # The flags that a generator or objective declares in its own module.
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def pick(cls, values: Flags) -> Self:
        """The declared defaults, with `values` over them."""
        return cls().override(values)

    def override(self, values: Flags) -> Self:
        """A copy with these flags. Those of a launch, or of input and output, are no settings and are passed over."""
        groups: dict[str, Any] = {name: group.override(values) for name, group in self._groups().items()}
        extra = {**self.extra, **{name: value for name, value in values.items() if name not in FIELDS}}
        return dataclasses.replace(self, **groups, extra=extra)

    def with_schedule_to_last_step(self) -> Self:
        """Lengthens the period of a learning rate that would otherwise have died away before the last step."""
        period = max(self.run.steps, self.optimizer.lr_decay_steps)
        return self.override({"lr_decay_steps": period}) if self.optimizer.falls_once else self

    def flat(self) -> dict[str, Any]:
        """Every setting under the name of its flag."""
        values = {name: value for group in self._groups().values() for name, value in vars(group).items()}
        return values | dict(self.extra)

    def changes(self) -> dict[str, Any]:
        """The settings that differ from their declared defaults."""
        return {
            name: value for name, value in self.flat().items() if name in self.extra or value != FIELDS[name].default
        }

    def _groups(self) -> dict[str, Options]:
        return {name: group for name, group in vars(self).items() if isinstance(group, Options)}
