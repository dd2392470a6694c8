"""What was asked for, checked before TensorFlow is imported, and the frozen settings of a run."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from foreframe.data import FORMATS
from foreframe.data.options import DataOptions
from foreframe.jobs import JOBS
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions
from foreframe.runs.presets import PRESETS
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options, option


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """The run"""

    preset: str | None = option(None, "Defaults for everything else.", choices=PRESETS)
    steps: int = option(1000, "Train to this step. Raise it to extend a finished run.", low=1, high=2**31 - 2)
    batch_size: int = option(8, "Clips in a step, over all devices.", low=1, high=4096)
    seed: int = option(1, "Of weights, noise and the order of clips; not of the splits.", low=0, high=2**31 - 1)
    save_every: int = option(250, "Steps between checkpoints, validation and pictures.", low=1)
    log_every: int = option(10, "Steps between lines of metrics.jsonl.", low=1)
    keep_checkpoints: int = option(3, "Newest checkpoints to keep.", low=2)
    init_from: str | None = option(None, "Start from the weights, and by default the settings, of this run.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaunchOptions(Options):
    """This launch (not stored with the run)"""

    run: str | None = option(None, "The run folder; unset, trained/<preset or dataset>.")
    max_minutes: float | None = option(None, "Save and stop after training this long.", above=0)
    require_gpu: bool = option(False, "Fail at once if TensorFlow sees no GPU.")
    cpu_devices: int = option(1, "Split the CPU into this many replicas, to try a cluster job.", low=1, high=64)
    worker_timeout: float = option(600.0, "Seconds to wait for other workers before giving up.", above=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class UseOptions(Options):
    """Using a trained run"""

    input: str | None = option(None, "predict: a video, a folder of frames, or an array to continue.")
    output: str | None = option(None, "Where to write the result.")
    samples: int | None = option(None, "Futures for each clip; unset, 1 to predict and 8 to score.", low=1, high=1000)
    split: str = option("test", "The clips to score.", choices=("train", "validation", "test", "all"))
    checkpoint: str = option("latest", "Which weights: best is by validation error.", choices=("latest", "best"))
    max_clips: int | None = option(None, "Score at most this many clips, evenly spread.", low=1)
    thresholds: str | None = option(None, "evaluate: values at which to give the CSI, such as 0.1,0.5.")
    quantiles: str | None = option(None, "predict: also write these quantile maps, such as 0.1,0.5,0.9.")
    features: str | None = option(None, "evaluate: a SavedModel of video features, for Frechet distances.")
    i3d: bool = option(False, "evaluate: --features is the Kinetics I3D network, so give FVD and KVD.")


GROUPS = (RunOptions, LaunchOptions, DataOptions, ModelOptions, LossOptions, OptimizerOptions, UseOptions)
FORMAT_FLAGS = {name for entry in FORMATS.values() for name in entry.flags.split()}
# Flags that say how to read files, as against those that a trained network depends on.
READING = FORMAT_FLAGS - {"conditioned", "action_clip"} | {"dataset", "cache_dir"}
_SCORING = READING | {"data", "horizon", "stride", "resplit", "split", "samples", "seed", "batch_size", "max_clips"}
_USING = {"run", "preset", "output", "checkpoint", "require_gpu"}
_TRAINING = {name for group in GROUPS[:-1] for name in group.names()}
_JOB_FLAGS = {
    "train": _TRAINING,
    "inspect": DataOptions.names() | {"run", "preset", "output"},
    "evaluate": _USING | _SCORING | {"thresholds", "features", "i3d"},
    "compare": _USING - {"run", "preset"} | _SCORING,
    "predict": _USING | READING | {"input", "horizon", "stride", "samples", "seed", "batch_size", "quantiles"},
    "export": _USING | {"height", "width"},
}
_STORED_PATHS = ("data", "conditioning", "init_from", "cache_dir")
_PATHS = (*_STORED_PATHS, "run", "input", "output", "features")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """A job, and only those flags that the user gave."""

    job: str
    flags: Mapping[str, Any]
    runs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.job not in JOBS:
            raise UserError(f"The job must be one of {', '.join(JOBS)}, got {self.job!r}. Write flags as --flag=value.")
        if self.runs and self.job != "compare":
            raise UserError(f"{self.job} takes flags only, got {self.runs[0]!r}. Write flags as --flag=value.")
        if empty := [name for name, value in self.flags.items() if value == ""]:
            raise UserError(f"--{empty[0]} is empty.")
        # A forecast may be longer than any training clip.
        checked = dict(self.flags)
        if self.job == "predict" and checked.get("horizon", 0) > 0:
            del checked["horizon"]
        for group in GROUPS:
            group.pick(checked)
        # A job that uses a run may repeat the flags it was trained with; `trained.py` checks those.
        allowed = _JOB_FLAGS[self.job] | (_TRAINING if self.job in ("evaluate", "predict", "export") else set())
        if foreign := sorted(self.flags.keys() - allowed):
            raise UserError(f"--{foreign[0]} has no effect on {self.job}.")
        paths = {name: os.path.expanduser(self.flags[name]) for name in _PATHS if name in self.flags}
        paths |= {name: os.path.abspath(paths[name]) for name in _STORED_PATHS if name in paths}
        object.__setattr__(self, "flags", {**self.flags, **paths})
        self.spare(*map(paths.get, ("data", "conditioning", "input", "features")))

    def spare(self, *paths: str | Path | None) -> None:
        """Refuses an --output that is one of these."""
        for path in filter(None, paths):
            if "output" in self.flags and os.path.realpath(self.flags["output"]) == os.path.realpath(path):
                raise UserError(f"--output would write over {path}.")

    @property
    def launch(self) -> LaunchOptions:
        return LaunchOptions.pick(self.flags)

    @property
    def use(self) -> UseOptions:
        return UseOptions.pick(self.flags)

    @property
    def repeated(self) -> dict[str, Any]:
        """Training flags given to a job on which they do not act."""
        return {name: value for name, value in self.flags.items() if name not in _JOB_FLAGS[self.job]}

    def folder(self, dataset: str | None = None) -> Path:
        """The run folder."""
        name = self.flags.get("preset") or dataset or self.flags.get("dataset") or "quickstart"
        return Path(self.launch.run) if self.launch.run else Path("trained", name)


@dataclasses.dataclass(frozen=True)
class Settings:
    run: RunOptions
    data: DataOptions
    model: ModelOptions
    loss: LossOptions
    optimizer: OptimizerOptions

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Settings that `values` lacks take their defaults, which is how older runs open."""
        groups: Any = (field.type for field in dataclasses.fields(cls))
        return cls(*(group.pick(values) for group in groups))

    def flat(self) -> dict[str, Any]:
        return {name: value for group in dataclasses.asdict(self).values() for name, value in group.items()}
