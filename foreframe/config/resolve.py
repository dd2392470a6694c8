"""The settings of a new run: the declared defaults, then one preset, then the flags.

The preset may depend on the kind of data, so `data_options` first says how to open the data, and `resolve` settles
the rest. With --init_from, the other run's settings (`parent`) take the place of a preset.
"""

import os
from dataclasses import replace

from foreframe.config import pretrained
from foreframe.config.presets import BY_KIND, FINE_TUNING, GENERAL, PRESETS, Preset
from foreframe.config.request import declared_groups
from foreframe.config.settings import FIELDS, FORMAT_FLAGS, Flags, Settings
from foreframe.data import FORMATS
from foreframe.data.arrays import positions
from foreframe.data.files.survey import format_defaults, recognise
from foreframe.data.options import DataOptions
from foreframe.models import GENERATORS
from foreframe.utils.clip import Layout
from foreframe.utils.errors import UserError
from foreframe.utils.kinds import KINDS

_PARTICLE_CLIPS = {"context": 4, "horizon": 20}


def choose_preset(
    flags: Flags, kind: str = "picture", parent: Settings | None = None, dataset: str | None = None
) -> Preset:
    """--preset, or else the parent's settings, or the preset for this kind of data. Without data, the quickstart."""
    preset = _named_or_usual(flags, kind, parent)
    if not pretrained.starts_run(flags, kind, dataset):
        return preset
    if kind in BY_KIND:
        raise UserError(f"The pretrained weights are for frames, and the data holds {KINDS[kind].noun}.")
    return (FINE_TUNING if preset is GENERAL else preset).override(pretrained.NETWORK | {"init_from": pretrained.NAME})


def _named_or_usual(flags: Flags, kind: str, parent: Settings | None) -> Preset:
    if name := flags.get("preset", None if parent or flags.keys() & {"data", "dataset"} else "quickstart"):
        return PRESETS[name].override({"preset": name})
    usual = BY_KIND.get(kind, GENERAL)
    if not parent:
        return usual
    # The new run has its own length, and a learning rate that falls once must fall over that length.
    period = (usual if parent.optimizer.falls_once else parent).optimizer.lr_decay_steps
    run, optimizer = (
        replace(usual.run, batch_size=parent.run.batch_size),
        replace(parent.optimizer, lr_decay_steps=period),
    )
    return Preset(run, parent.data, parent.model, parent.loss, optimizer, parent.extra)


def data_options(flags: Flags, parent: Settings | None = None, *, is_array: bool = False) -> DataOptions:
    """How a new run reads its data, whose format this recognises. `is_array`: it is an array, of flags["dataset"]."""
    preset = choose_preset(flags, parent=parent)
    if "data" in flags and os.path.exists(flags["data"]) and preset.data.dataset != "mixture":
        preset = preset.override({"dataset": None})
    settings = preset.override(flags)
    data = settings.data if settings.data.data or settings.data.dataset else replace(settings.data, dataset="digits")
    data = data if is_array else replace(data, dataset=recognise(data))
    check_format_flags(flags, str(data.dataset))
    if settings.model.model == "graph":
        data = replace(data, axes=data.axes or "NTPD")
    defaults = _PARTICLE_CLIPS if positions.wanted(data) and data.dataset != "run" else format_defaults(data)
    return with_format_defaults(data, defaults, preset, flags)


def with_format_defaults(data: DataOptions, defaults: Flags, preset: Preset, flags: Flags) -> DataOptions:
    """A format's own defaults replace the declared ones, and give way to the preset and the flags."""
    settled = {*flags, *preset.changes(), *(() if preset.clips_follow_format else ("context", "horizon"))}
    return data.override({name: value for name, value in defaults.items() if name not in settled})


def resolve(flags: Flags, layout: Layout, data: DataOptions | None = None, parent: Settings | None = None) -> Settings:
    """All the settings of a new run. `layout` is that of its data, as opened under `data`."""
    preset = choose_preset(flags, layout.kind, parent, data.dataset if data else None)
    chosen = preset.override(flags)
    data = replace(data or chosen.data, channels=layout.channels)
    if layout.traits.on_grid:
        data = replace(data, height=layout.height, width=layout.width)
    settings = Settings(chosen.run, data, chosen.model, chosen.loss, chosen.optimizer)
    _check_particles(settings, layout)
    if preset.batch_follows_size and "batch_size" not in flags:
        # About as many pixels as 4 clips of 64x64 have, so that a step takes as long.
        pixels = layout.height * layout.width
        settings = settings.override({"batch_size": 4 if pixels > 2048 else 8 if pixels > 1024 else 16})
    if "steps" in flags and "lr_decay_steps" not in flags:
        settings = settings.with_schedule_to_last_step()
    # A component's own defaults are stored too, so that changing them later leaves this run alone.
    stated = chosen.flat() if parent else settings.changes() | dict(flags)
    for group in declared_groups({**flags, "model": settings.model.model, "objective": settings.loss.objective}):
        settings = settings.override(vars(group.pick(stated)))
    return settings


def _check_particles(settings: Settings, layout: Layout) -> None:
    """Of Foreframe's generators, only the graph takes positions, and it takes nothing else."""
    model, loss = settings.model.model, settings.loss
    if model == "graph" and layout.kind != "particles":
        raise UserError("--model=graph needs positions: arrays [N,T,P,D], or learning-to-simulate records.")
    if layout.kind == "particles" and ((model != "graph" and model in GENERATORS) or loss.kernel != "none"):
        raise UserError("Positions of particles need --model=graph, without a preset or smoothing.")
    if model == "graph" and layout.context < 3:
        raise UserError("--model=graph needs a --context of at least 3, to see an acceleration.")
    if "acceleration" in loss.terms and model != "graph":
        raise UserError("--objective=acceleration is for --model=graph.")


def check_format_flags(flags: Flags, dataset: str) -> None:
    """Refuses a flag that belongs to other formats alone."""
    if foreign := sorted(flags.keys() & FORMAT_FLAGS - set(FORMATS[dataset].flags.split())):
        raise UserError(f"--{foreign[0]} has no effect on {dataset} data.")


def unused_flag_warnings(flags: Flags, settings: Settings) -> list[str]:
    """For flags whose component is not in use. They are no error, since a sweep may pass them to every run."""
    values = settings.flat()
    warnings = []
    for name in (name for name in flags if name in FIELDS):
        for setting, wanted in FIELDS[name].metadata["needs"].items():
            in_use = settings.loss.terms if setting == "objective" else [values[setting]]
            # A user's own component may read any flag.
            if not any(one in wanted or ":" in one for one in in_use):
                warnings.append(f"Warning: --{name} has no effect with --{setting}={values[setting]}.")
    return warnings
