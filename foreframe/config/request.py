"""What a job was asked to do, checked before any work starts."""

import dataclasses
import difflib
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.config import pretrained
from foreframe.config.presets import PRESETS
from foreframe.config.settings import FIELDS, GROUPS, RESERVED_NAMES, Flags, LaunchOptions, UseOptions, flags_of
from foreframe.data.files.cache import cache_root
from foreframe.data.options import DataOptions
from foreframe.models import backends, components, stored_models
from foreframe.models.options import LossOptions, ModelOptions
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options

# What a job takes when neither a flag nor the run decides. Its keys are the jobs that exist.
JOB_DEFAULTS: dict[str, dict[str, Any]] = {
    "train": {},
    "evaluate": {"samples": 8, "batch_size": 16},
    "predict": {"samples": 1, "batch_size": 16},
    "plan": {"samples": 1},
    "inspect": {},
    "compare": {"samples": 4, "batch_size": 16, "max_clips": 128, "output": "trained/compare.html"},
    "export": {},
    "score": {},
}
# These may repeat the flags that their run was trained with; `Trained` checks that they do.
_TAKE_TRAINING_FLAGS = ("evaluate", "predict", "plan", "export")
_INPUT_FLAGS = ("data", "conditioning", "captions", "input", "goal", "truth", "past", "features", "lpips", "coastlines")


def declared_groups(flags: Flags) -> list[type[Options]]:
    """The groups of flags that the generator and objectives named here declare in their own modules.

    This imports those modules, and with them Keras.
    """
    start_backend(LaunchOptions.pick(flags))
    kinds = [components.generator_class(flags["model"])] if "model" in flags else []
    if "objective" in flags:
        kinds += map(components.objective_class, LossOptions(objective=flags["objective"]).terms)
    groups = [kind.options_class for kind in kinds if kind.options_class not in GROUPS]
    for group in groups:
        shared = ModelOptions if issubclass(group, ModelOptions) else LossOptions
        if taken := sorted((group.names() - shared.names()) & (FIELDS.keys() | RESERVED_NAMES)):
            raise UserError(f"{group.__name__} declares --{taken[0]}, a name that Foreframe uses. Rename it.")
    return groups


def start_backend(launch: LaunchOptions) -> str:
    """Starts the backend that a launch asks for, and returns a description of its devices."""
    return backends.start(
        launch.backend, require_gpu=launch.require_gpu, cpu_devices=launch.cpu_devices, cache=cache_root(None)
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """A job, and only those flags that the user gave."""

    job: str
    flags: Flags
    runs: tuple[str, ...] = ()  # The folders to compare.
    arrays: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # From Python, in place of paths.
    scratch: object = None  # A temporary folder of inputs, which lasts as long as the request.

    def __post_init__(self) -> None:
        if platform.system() == "Windows":
            raise UserError("Foreframe needs Linux or macOS. On Windows, run it inside WSL2: `wsl --install`.")
        if self.job not in JOB_DEFAULTS:
            raise UserError(
                f"The job must be one of {', '.join(JOB_DEFAULTS)}, got {self.job!r}. Write flags as --flag=value."
            )
        if self.runs and self.job != "compare":
            raise UserError(f"{self.job} takes flags only, got {self.runs[0]!r}. Write flags as --flag=value.")
        if empty := [name for name, value in self.flags.items() if isinstance(value, str) and not value]:
            raise UserError(f"--{empty[0]} is empty.")
        if {"steps", "minutes"} <= self.flags.keys():
            raise UserError("Give --steps or --minutes, not both. --max_minutes limits one launch of either.")
        if str(self.flags.get("model")).endswith(".keras"):
            named = stored_models.name_file(Path(self.flags["model"]).expanduser())
            object.__setattr__(self, "flags", {**self.flags, "model": named})
        self._check_values()
        # Every job that loads a run takes --model, since a user's own generator must be named to be imported.
        allowed = flags_of(self.job) | (flags_of("train") if self.job in _TAKE_TRAINING_FLAGS else set())
        if foreign := sorted(
            {*self.flags, *self.arrays} & FIELDS.keys() - allowed - ({"model"} if self.runs else set())
        ):
            raise UserError(f"--{foreign[0]} has no effect on {self.job}.")
        if self.job == "train" and "checkpoint" in self.flags and self.flags.get("init_from", "none") == "none":
            raise UserError("--checkpoint has no effect on train without --init_from, whose weights it chooses.")
        object.__setattr__(self, "flags", {**self.flags, **self._paths()})
        object.__setattr__(self, "runs", tuple(map(pretrained.unless_local, self.runs)))

    def _check_values(self) -> None:
        checked = dict(self.flags)
        if self.job in ("predict", "plan") and isinstance(checked.get("horizon"), int) and checked["horizon"] > 0:
            del checked["horizon"]  # A forecast may be longer than any training clip.
        if self.job == "compare":
            checked.pop("model", None)  # It may list several.
        groups: list[type[Options]] = list(GROUPS)
        if checked.keys() - FIELDS.keys() and checked.keys() & {"model", "objective"}:
            groups += declared_groups(checked)
        known = {name for group in groups for name in group.names()}
        if unknown := sorted(checked.keys() - known):
            close = difflib.get_close_matches(unknown[0], known, n=1)
            raise UserError(f"There is no flag --{unknown[0]}." + (f" Did you mean --{close[0]}?" if close else ""))
        for group in groups:
            group.pick(checked)
        if "preset" in checked and checked["preset"] not in PRESETS:
            raise UserError(f"--preset must be one of {', '.join(PRESETS)}, got {checked['preset']!r}.")

    def _paths(self) -> dict[str, str | None]:
        """With ~ expanded. Those that are stored with a run are absolute, so that it works from any folder."""
        names = [
            name for name, value in self.flags.items() if value and name in FIELDS and FIELDS[name].metadata["path"]
        ]
        unstored = LaunchOptions.names() | UseOptions.names()
        paths = {name: os.path.expanduser(self.flags[name]) for name in names}
        found: dict[str, str | None] = {
            name: path if name in unstored else os.path.abspath(path) for name, path in paths.items()
        }
        found |= {
            name: pretrained.unless_local(paths[name])
            for name in ("run", "init_from")
            if pretrained.is_named(paths.get(name))
        }
        return found | ({"init_from": None} if paths.get("init_from") == "none" else {})

    def input_paths(self, stored: DataOptions | None = None) -> list[str]:
        """The paths that the job reads, and those that its run was trained on."""
        paths = [self.flags.get(name) for name in _INPUT_FLAGS]
        paths += [stored.data, stored.conditioning, stored.captions] if stored else []
        return [path for path in paths if path]

    def output_paths(self) -> list[Path]:
        """--output, and a file of the same name for each of --formats."""
        output, formats = Path(self.value("output")), (self.use.formats or "").split(",")
        return [output, *(output.parent / f"{output.stem}.{name.strip(' .')}" for name in formats if name)]

    def value(self, name: str) -> Any:
        """A flag's value, or else this job's default for it, or else None."""
        return self.flags.get(name, JOB_DEFAULTS[self.job].get(name))

    @property
    def launch(self) -> LaunchOptions:
        """The flags that belong to this launch, and not to the run."""
        return LaunchOptions.pick(self.flags)

    @property
    def use(self) -> UseOptions:
        """The flags of input and output, with this job's defaults."""
        return UseOptions.pick(JOB_DEFAULTS[self.job] | dict(self.flags))

    @property
    def training_flags(self) -> dict[str, Any]:
        """The flags that do not act on this job, and so must repeat those that its run was trained with."""
        acting = flags_of(self.job) | ({"model"} if self.runs else set())
        return {name: value for name, value in self.flags.items() if name not in acting}

    def folder(self, dataset: str | None = None) -> Path:
        """The run folder."""
        name = self.flags.get("preset") or dataset or self.flags.get("dataset") or "quickstart"
        return Path(self.launch.run) if self.launch.run else Path("trained", name)
