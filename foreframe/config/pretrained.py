"""The weights that ship in the package: their name, their place, and which new runs start from them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foreframe import models

NAME = "pretrained"
FOLDER = Path(models.__file__).with_name(NAME)  # A run folder, as `runs.shipping` writes it.
NETWORK = {"model": "tracks", "g_filter_size": 16, "z_channels": 8}
_OWN_RECIPE = {*NETWORK, "preset", "objective"}
# With these, or on data that is generated without end, the weights are not known to beat training from scratch.
_CONDITIONING = ("conditioned", "conditioning", "episode_values", "labels", "instructions", "captions", "pad_short")
_ENDLESS = ("moving_mnist", "mixture", "run")


def is_named(path: str | os.PathLike[str] | None) -> bool:
    """Whether a path that has been through `unless_local` means the shipped weights."""
    return path is not None and os.fspath(path) == NAME


def unless_local(path: str) -> str:
    """A user's own run that is called `pretrained` comes first, and is told apart by its absolute path."""
    return os.path.abspath(path) if is_named(path) and Path(path, "config.json").exists() else path


def starts_run(flags: Mapping[str, Any], kind: str, dataset: str | None) -> bool:
    """Whether a new run with these flags, on data of this kind and format, is fine-tuned from them."""
    if "init_from" in flags:
        return is_named(flags["init_from"])
    plain = not (flags.keys() & _OWN_RECIPE or any(flags.get(name) for name in _CONDITIONING))
    return plain and kind == "picture" and "data" in flags and dataset not in _ENDLESS
