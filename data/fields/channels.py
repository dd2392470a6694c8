"""Turns --key, --inputs and --level into the channels of gridded data."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from foreframe.data.dataset import choose
from foreframe.data.fields.variables import Variable
from foreframe.data.options import MAX_CHANNELS, DataOptions
from foreframe.data.times.cycles import CYCLES
from foreframe.utils.errors import UserError

VERSIONS = "expver"  # ERA5 keeps its newest maps in a second version, and each time has values in only one.


class Channel(NamedTuple):
    """One variable at one level."""

    label: str
    name: str  # The name of its variable.
    levels: dict[str, str]  # The value taken of each further dimension. One that is not listed is merged.


class Channels(NamedTuple):
    """Those that are predicted, and those that are only read."""

    predicted: list[Channel]
    inputs: list[Channel]
    cycles: list[str]  # Inputs that follow from the date: keys of `CYCLES`.

    @property
    def names(self) -> list[str]:
        """Of their variables."""
        return list(dict.fromkeys(channel.name for channel in (*self.predicted, *self.inputs)))


def pick(offered: Mapping[str, Variable], options: DataOptions, *, where: Path, every: bool) -> Channels:
    """Without --key, the only variable that has time, or with `every` all of them."""
    asked = options.inputs.split(",") if options.inputs else []
    read = [choose(key, [*offered, *CYCLES], flag="inputs", where=where) for key in asked]
    # Maps without time, such as a land mask, are candidates only if no variable has it.
    others = [name for name in offered if name not in read]
    usual = [name for name in others if offered[name].dimension("T")] or others
    if not usual and not options.key:
        problem = "no variable but those of --inputs" if offered else "no variable with two dimensions of space"
        raise UserError(f"{where} has {problem}." + " Save series as CSV or arrays." * (not offered))
    if not options.key and len(usual) > 1 and not every:
        raise UserError(f"{where} holds {', '.join(usual)}. Pick with --key, such as --key={','.join(usual[:2])}.")
    keys = (
        [choose(key, list(offered), flag="key", where=where) for key in options.key.split(",")]
        if options.key
        else usual
    )
    if both := [name for name in keys if name in read]:
        raise UserError(f"{both[0]} is in --key and in --inputs. What is predicted is always read.")
    predicted, inputs = (_at_levels(names, offered, options) for names in (keys, [n for n in read if n in offered]))
    if (count := len(predicted) + len(inputs)) > MAX_CHANNELS:
        raise UserError(f"--key and --level give {count} channels; the limit is {MAX_CHANNELS}.")
    if options.level and not any(channel.levels for channel in (*predicted, *inputs)):
        raise UserError(f"--level has no effect: {predicted[0].name} has no further dimension.")
    return Channels(predicted, inputs, [name for name in read if name not in offered])


def indices(channel: Channel, variable: Variable, path: Path) -> dict[str, int | None]:
    """The channel's index along each further dimension of a file's variable. None merges that dimension."""
    found: dict[str, int | None] = {}
    for dimension in channel.levels.keys() | variable.levels.keys():
        wanted, values = channel.levels.get(dimension), variable.levels.get(dimension, [])
        if len(values) == 1 or wanted in values:
            found[dimension] = values.index(wanted) if wanted in values else 0
        elif dimension == VERSIONS and wanted is None:
            found[dimension] = None
        else:
            raise UserError(f"{path} lacks {channel.label}, or has other dimensions than the first file.")
    return dict(sorted(found.items()))


def _at_levels(names: Sequence[str], offered: Mapping[str, Variable], options: DataOptions) -> list[Channel]:
    words = [word.rpartition("=")[::2] for word in options.level.split(",")] if options.level else []
    channels = []
    for name, variable in ((name, offered[name]) for name in names):
        levels = dict(variable.levels)
        is_only = not any(len(values) > 1 for other, values in levels.items() if other != VERSIONS)
        if not any(named == VERSIONS or (is_only and not named) for named, _ in words):
            levels.pop(VERSIONS, None)
        picks = {dimension: _values(dimension, levels, words, variable, name=name) for dimension in levels}
        for values in itertools.product(*picks.values()):
            chosen = dict(zip(picks, values, strict=True))
            shown = [f"{dimension}={value}" for dimension, value in chosen.items() if variable.sizes[dimension] > 1]
            channels.append(Channel(" ".join([name, *shown]), name, chosen))
    return channels


def _values(
    dimension: str, levels: Mapping[str, list[str]], words: list[tuple[str, str]], variable: Variable, *, name: str
) -> list[str]:
    """The values that --level names for a dimension. It need not name the dimension if that is the only one."""
    values = levels[dimension]
    if len(values) == 1:
        return values
    alone = sum(len(others) > 1 for others in levels.values()) == 1
    wanted = [value for named, value in words if named == dimension or (alone and not named)]
    wanted = [
        f"{float(value):g}" if value.lstrip("-").replace(".", "", 1).isdecimal() and value not in values else value
        for value in wanted
    ]
    if not wanted or not set(wanted) <= set(values):
        shown = ", ".join(values[:12]) + (", ..." if len(values) > 12 else "")
        or_time = "" if variable.dimension("T") else ", or if it is time say so with --axes, such as THW"
        raise UserError(
            f"{name} has the dimension {dimension} ({shown}). Pick with --level={dimension}={values[0]}{or_time}."
        )
    return wanted
