"""Frozen groups of settings, each field of which is also a command-line flag."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import Any, Self

from foreframe.utils.errors import UserError


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    above: float | None = None,
    high: float | None = None,
    choices: Collection[Any] | None = None,
) -> Any:
    """Declares a setting. `low` and `high` are allowed values themselves; `above` is not."""
    limits = {"low": low, "above": above, "high": high, "choices": choices}
    return dataclasses.field(default=default, metadata={"help": help, **limits})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Refuses bad values on construction, before any work starts."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None and (need := _unmet(value, field.metadata)):
                raise UserError(f"--{field.name} must be {need}, got {value!r}.")

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in dataclasses.fields(cls)}

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Builds the group from those of `values` that belong to it."""
        return cls(**{name: values[name] for name in cls.names() & values.keys()})


def _unmet(value: Any, limits: Mapping[str, Any]) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "a finite number"
    if limits["choices"] is not None and value not in limits["choices"]:
        return "one of " + ", ".join(map(str, limits["choices"]))
    if limits["low"] is not None and value < limits["low"]:
        return f"at least {limits['low']}"
    if limits["above"] is not None and value <= limits["above"]:
        return f"more than {limits['above']}"
    if limits["high"] is not None and value > limits["high"]:
        return f"at most {limits['high']}"
    return None


def numbers(text: str, *, flag: str) -> tuple[float, ...]:
    """Reads a flag that holds numbers between commas."""
    try:
        values = tuple(float(part) for part in text.split(","))
    except ValueError:
        values = (math.nan,)
    if not all(map(math.isfinite, values)):
        raise UserError(f"--{flag} takes numbers separated by commas, got {text!r}.")
    return values
