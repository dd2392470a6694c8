"""From flags, a preset and whatever a run folder already holds, to the settings of a run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foreframe.data import FORMATS
from foreframe.data.options import DataOptions
from foreframe.data.survey import recognise
from foreframe.runs.folder import Config
from foreframe.runs.presets import BY_KIND, PRESETS
from foreframe.runs.settings import FORMAT_FLAGS, LaunchOptions, Request, RunOptions, Settings
from foreframe.utils.errors import UserError

# These leave the course of training alone.
MAY_CHANGE = {"steps", "save_every", "log_every", "keep_checkpoints", "cache_dir", "recompute"}
_CLIP_SHAPE = {"context", "horizon", "stride", "height", "width", "channels", "conditioned", "log_scale"}
_TERM_FLAGS = {
    "cot": "cot_weight sinkhorn_eps sinkhorn_l scaling_coef reg_penalty mixed_sinkhorn bi_causal shared_pass "
    "critic d_filter_size d_state_size",
    "energy": "energy_samples",
}
_SMOOTHING_FLAGS = "init_sigma sigma_decay_rate sigma_decay_steps past_only temporal_radius spatial_radius"


def for_new_run(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The values chosen so far, with the format known. Without a preset, the data decides the rest."""
    names_data = bool({"data", "dataset"} & flags.keys())
    if "preset" in flags:
        base = dict(PRESETS[flags["preset"]])
    elif "init_from" in flags:
        dropped = RunOptions.names() - {"batch_size"} | (DataOptions.names() - _CLIP_SHAPE if names_data else set())
        parent = Config.read(Path(flags["init_from"])).settings.flat()
        base = {name: value for name, value in parent.items() if name not in dropped}
    else:
        base = {} if names_data else {**PRESETS["quickstart"], "preset": "quickstart"}
    if "data" in flags and os.path.exists(flags["data"]):
        base.pop("dataset", None)
    if "digits" in flags and "init_from" not in flags:
        base["objects"] = flags["digits"]
    values = base | dict(flags)
    if not (values.get("data") or values.get("dataset")):
        values["dataset"] = "digits"
    dataset = recognise(DataOptions.pick(values))
    check_format_flags(flags, dataset)
    return {**FORMATS[dataset].defaults, **values, "dataset": dataset}


def check_format_flags(flags: Mapping[str, Any], dataset: str) -> None:
    if foreign := sorted(flags.keys() & FORMAT_FLAGS - set(FORMATS[dataset].flags.split())):
        raise UserError(f"--{foreign[0]} has no effect on {dataset} data.")


def for_resumed_run(request: Request, config: Config, folder: Path) -> dict[str, Any]:
    """The stored settings with the flags over them, or a refusal if those would change the run."""
    stored = config.settings.flat()
    asked = {name: value for name, value in request.flags.items() if name not in LaunchOptions.names()}
    moved = {name for name in ("data", "conditioning") if stored[name] and not os.path.exists(stored[name])}
    changes = [
        f"--{name}={value} (the run has {stored[name]})"
        for name, value in asked.items()
        if value != stored[name] and name not in MAY_CHANGE | moved
    ]
    if "run" not in request.flags:
        # Without --run, a shorter command is more likely a new experiment than a wish to resume.
        left_out = set(config.flags) - asked.keys() - MAY_CHANGE - {"preset", "dataset"}
        changes += [f"--{name} left out (the run has {stored[name]})" for name in sorted(left_out & stored.keys())]
        # The plain command after a short trial asks for the whole run.
        usual = PRESETS.get(stored["preset"]) or BY_KIND[config.layout.kind]
        asked.setdefault("steps", max(stored["steps"], usual["steps"]))
    if changes:
        raise UserError(
            f"{folder} holds a run with other settings: {', '.join(changes)}. "
            f"Give a new --run, with --init_from={folder} to start from its weights."
        )
    return stored | asked


def idle_flags(flags: Mapping[str, Any], settings: Settings) -> list[str]:
    """Warnings about flags that the other settings switch off. A sweep may pass them to every run."""
    loss = settings.loss
    switched_off = {
        f"--objective={loss.objective}": " ".join(
            names for term, names in _TERM_FLAGS.items() if term not in loss.terms
        ),
        f"--model={settings.model.model}": "objects" * (settings.model.model != "sprites"),
        f"--kernel={loss.kernel}": {
            "none": _SMOOTHING_FLAGS,
            "1d": "spatial_radius",
            "2d": "temporal_radius past_only",
        }.get(loss.kernel, ""),
    }
    return [
        f"Warning: --{name} has no effect with {cause}."
        for cause, names in switched_off.items()
        for name in names.split()
        if name in flags
    ]
