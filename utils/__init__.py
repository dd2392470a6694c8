"""Leaves with one job each. The names below load on first use, because they import Keras."""

import pkgutil
from typing import Any

_PUBLIC = {
    "KernelSmoothing": "foreframe.utils.smoothing",
    "WarmUp": "foreframe.utils.schedules",
    "exponential_decay_with_warmup": "foreframe.utils.schedules",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'utils' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_PUBLIC[name]}:{name}")


if __name__ == "utils":
    from foreframe import aliases

    aliases.install(__name__)
