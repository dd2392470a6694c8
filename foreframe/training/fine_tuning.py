"""Warm starts: beginning a run from the weights of another."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from foreframe.config import pretrained
from foreframe.data.clips.source import Source
from foreframe.data.mixture import rehearsal
from foreframe.data.splits.division import is_generated
from foreframe.runs.checkpoints import Checkpoints, named
from foreframe.runs.folder import Config

if TYPE_CHECKING:
    from foreframe.models.learner import Learner

_SQUASHED = 1.15  # A change of the aspect ratio by this factor is visible.
_NETWORK = ("model", "g_filter_size", "z_channels")


def warnings(flags: Mapping[str, Any], source: Source) -> list[str]:
    """Warns if the other run's clip shape distorts this data or drops its colour, unless the user asked for that."""
    layout, (height, width), found = source.layout, source.native, []
    if not flags.get("init_from") or pretrained.is_named(flags["init_from"]) or "data" not in flags:
        return []
    stretch = layout.width * height / (layout.height * width)
    if max(stretch, 1 / stretch) > _SQUASHED and not flags.keys() & {"height", "width", "fit"}:
        fitting = max(1, round(layout.height * width / height))
        found.append(
            f"Warning: frames of {height}x{width} are squashed to the other run's {layout.height}x{layout.width}. "
            f"--width={fitting} keeps their shape, and --fit=crop cuts their edges instead."
        )
    if layout.bounded and layout.channels == 1 and source.native_channels == 3 and "channels" not in flags:
        found.append("Warning: colour is turned to grey, as the other run was trained. --channels=3 keeps it.")
    return found


def rehearsal_share(flags: Mapping[str, Any], source: Source) -> float:
    """The --rehearsal of a new run: the flag, or for the usual fine-tuning of the pretrained weights, by the data."""
    if "rehearsal" in flags:
        return float(flags["rehearsal"])
    if not rehearsal.suits(source.layout):
        return 0.0  # Another run's share is not passed on to clips that have gained actions or text.
    from_pretrained = pretrained.starts_run(flags, source.layout.kind, source.options.dataset)
    if from_pretrained and "preset" not in flags and not is_generated(source):
        return rehearsal.usual_share(source.training.table)
    return source.options.rehearsal


def initialise(learner: "Learner", config: Config) -> None:
    """Takes the generator of --init_from, adapted to any new channels or conditioning, and its critics if they fit."""
    from foreframe.models.warm_start import inputs_differ, load_adapted

    folder, which = named(str(config.settings.run.init_from))
    checkpoints, parent = Checkpoints(folder), Config.read(folder)
    checkpoint = (checkpoints.newest() or checkpoints.pick("best")) if which == "latest" else checkpoints.pick(which)
    generator = {name: weight for name, weight in learner.weights.items() if name.startswith("generator/")}
    generator.pop("generator/measured", None)  # The range and step size of a series are those of the new data.
    ours, theirs, adapted = config.settings.flat(), parent.settings.flat(), ""
    if inputs_differ(parent.layout, config.layout) and all(ours[name] == theirs[name] for name in _NETWORK):
        fresh = load_adapted(learner.generator, generator, checkpoint.arrays("generator/"), parent.layout)
        adapted = " It is adapted to the new channels or conditioning"
        adapted += f"; {fresh} of its {len(generator)} arrays start afresh." if fresh else "."
    else:
        checkpoint.restore(generator)
    critics = {name: weight for name, weight in learner.weights.items() if not name.startswith("generator/")}
    taken = "generator"
    if critics and checkpoint.holds(critics):
        checkpoint.restore(critics)
        taken = "generator and critics"
    if folder == pretrained.FOLDER:
        print("Starting from the pretrained weights; --init_from=none would start from scratch.")
    else:
        print(f"Starting from the {taken} of {folder} at step {checkpoint.step}.{adapted}")
