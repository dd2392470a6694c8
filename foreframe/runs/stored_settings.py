"""Settings that come from a stored run: for resuming it, and for starting a new run from it."""

import dataclasses
import os
from collections.abc import Collection
from pathlib import Path

from foreframe.config import pretrained
from foreframe.config.presets import BY_KIND, GENERAL, PRESETS
from foreframe.config.settings import MAY_CHANGE, Flags, LaunchOptions, Settings
from foreframe.data.files.inventory import Inventory
from foreframe.data.options import DataOptions
from foreframe.models import GENERATORS, OBJECTIVES, stored_models
from foreframe.models.options import LossOptions
from foreframe.runs.checkpoints import named
from foreframe.runs.folder import Config, read_digests
from foreframe.utils.errors import UserError

_CLIP_SHAPE = {"context", "horizon", "stride", "height", "width", "channels", "conditioned", "log_scale"}
_CLIP_SHAPE |= {"labels", "instructions", "inputs"}


def parent_settings(flags: Flags) -> Settings | None:
    """Those of --init_from, unless it is `pretrained` or --preset replaces them. Other data is read in its own way."""
    if not flags.get("init_from") or pretrained.is_named(flags["init_from"]) or "preset" in flags:
        return None
    parent = Config.read(named(flags["init_from"])[0])
    require_named(parent.settings.override(flags), flags, folder=flags["init_from"])
    if not flags.keys() & {"data", "dataset"}:
        return parent.settings
    kept = _CLIP_SHAPE if parent.layout.bounded else _CLIP_SHAPE - {"channels"}
    data = DataOptions(**{name: getattr(parent.settings.data, name) for name in kept})
    return dataclasses.replace(parent.settings, data=data)


def resumed_settings(flags: Flags, config: Config, folder: Path) -> Settings:
    """The stored settings with the flags over them, or a refusal if those would change the run."""
    stored, steps = config.settings.flat(), config.settings.run.steps
    asked = {name: value for name, value in flags.items() if name not in LaunchOptions.names()}
    if asked.get("fit") == "auto":
        del asked["fit"]  # The run stores what it stood for.
    may_change = MAY_CHANGE | _movable_paths(config.settings.data, asked, folder)
    may_change |= {"lr_decay_steps"} if asked.get("steps", 0) > steps else set()
    if "minutes" in asked and config.settings.optimizer.falls_once:
        asked.pop("lr_decay_steps", None)  # The time budget sets it.
    changes = [
        f"--{name}={value} (the run has {stored.get(name)})"
        for name, value in asked.items()
        if value != stored.get(name) and name not in may_change
    ]
    if "run" not in flags:
        # Without --run, a shorter command is more likely a new experiment than a wish to resume.
        left_out = set(config.flags) - asked.keys() - MAY_CHANGE - {"preset", "dataset"}
        changes += [f"--{name} left out (the run has {stored[name]})" for name in sorted(left_out & stored.keys())]
        # The plain command after a short trial asks for the whole run.
        if "minutes" not in asked:
            asked.setdefault("steps", max(steps, _preset_steps(config)))
    if changes:
        raise UserError(
            f"{folder} holds a run with other settings: {', '.join(changes)}. "
            f"Give a new --run, with --init_from={folder} to start from its weights."
        )
    require_named(config.settings, asked, folder=folder)
    settings = config.settings.override(asked | ({"minutes": None} if "steps" in asked else {}))
    extended = settings.run.steps > steps and "lr_decay_steps" not in asked
    return settings.with_schedule_to_last_step() if extended else settings


def _preset_steps(config: Config) -> int:
    """The steps of a run's preset. Its stored schedule tells if that preset was shorter when it began."""
    run = config.settings.run
    steps = (PRESETS.get(str(run.preset)) or BY_KIND.get(config.layout.kind, GENERAL)).run.steps
    own_schedule = run.preset or run.minutes or {"minutes", "lr_decay_steps", "init_from"} & set(config.flags)
    return steps if own_schedule else min(steps, config.settings.optimizer.lr_decay_steps)


def _movable_paths(stored: DataOptions, asked: Flags, folder: Path) -> set[str]:
    """The paths that may be given anew: those that have gone, or all, if the new ones hold a copy of the data."""
    paths = {name: path for name in ("data", "conditioning", "captions") if (path := getattr(stored, name))}
    new = {name: asked[name] for name in paths.keys() & asked.keys() if asked[name] != paths[name]}
    digests = read_digests(folder) if new and all(map(os.path.exists, new.values())) else {}
    if digests and Inventory(stored.override(new)).holds(digests):
        return set(paths)
    return {name for name, path in paths.items() if not os.path.exists(path)}


def require_named(
    settings: Settings, flags: Flags, *, folder: object, components: Collection[str] = ("model", "objective")
) -> None:
    """Refuses code that a run folder names and the user does not: importing it would run it."""
    model = settings.model.model
    unnamed = {
        "model": not (
            model in GENERATORS or stored_models.is_stored(model) or model in flags.get("model", "").split(",")
        ),
        "objective": set(settings.loss.terms) - OBJECTIVES.keys() - set(LossOptions.pick(flags).terms),
    }
    for name in components:
        if name == "model" and unnamed[name] and model.startswith(stored_models.OBJECT):
            raise UserError(
                f"{folder} was trained on a model with layers of your own. From Python, pass it as `model`."
            )
        if unnamed[name]:
            raise UserError(
                f"{folder} was trained with code that is not Foreframe's. If you trust it, "
                f"name it yourself so that it is imported: --{name}={settings.flat()[name]}"
            )
