"""The text of `--help` and `--helpfull`: a job's flags, each with the value that the job would take without it."""

import dataclasses
import textwrap
from typing import Any

from foreframe.config.presets import PRESETS
from foreframe.config.request import JOB_DEFAULTS, Request, declared_groups
from foreframe.config.resolve import choose_preset, with_format_defaults
from foreframe.config.settings import FIELDS, GROUPS, Flags, LaunchOptions, UseOptions, flags_of
from foreframe.data import FORMATS
from foreframe.runs.stored_settings import parent_settings
from foreframe.utils.options import Options

SUMMARIES = {
    "train": "Train, or resume (the default job). Alone, it trains on moving digits in a few minutes.",
    "evaluate": "Score --run on a split, beside forecasts that need no training.",
    "predict": "Continue --input with --run, or else with the pretrained weights, and write --output.",
    "plan": "Find the actions that bring a conditioned --run from --input to --goal.",
    "score": "Score anyone's forecasts in --input against --truth.",
    "inspect": "Say what --data holds, and save a contact sheet.",
    "compare": "Put runs or NetCDF forecasts side by side in a page, a table or a figure: compare RUN RUN...",
    "export": "Write --run as a SavedModel, or as an .onnx file.",
}
_CLIPS = "data context horizon stride height width channels fit include key axes columns conditioned"
# What `--help` lists. The jobs that are left out have few flags, and list them all.
MAIN_FLAGS = {
    "train": f"{_CLIPS} run preset steps minutes batch_size seed init_from backend max_minutes "
    "model g_filter_size objective kernel lr",
    "inspect": f"{_CLIPS} dataset output value_range missing level camera time_column group_columns held_out labels",
    "evaluate": "run checkpoint data output split samples horizon stride passes max_clips thresholds scales features "
    "lpips i3d seed batch_size backend",
    "predict": "run checkpoint input output start every horizon stride samples mean passes quantiles thresholds "
    "plain with_context with_truth fps label text conditioning axes seed batch_size backend",
    "plan": "run checkpoint input goal output start horizon candidates rounds samples conditioning label text seed "
    "backend",
    "compare": "checkpoint data truth output formats split samples horizon max_clips thresholds scales features "
    "lpips i3d seed batch_size backend",
}
_NEW_RUN = "Values are those of a new run on video given by --data. `--preset=NAME --help` shows a preset's."
_STORED_RUN = "A flag that has no value here follows the run."


def usage(request: Request, *, overview: bool = False, full: bool = False) -> str:
    """The main flags of the request's job, or with `full` all of them; with `overview`, after a list of the jobs."""
    job = request.job
    if overview:
        lines = ["Foreframe trains video-prediction models.", "", "  python main.py [JOB] --flags", ""]
        lines += [f"  {name:10} {summary}" for name, summary in SUMMARIES.items()]
        lines += ["", "`JOB --help` lists a job's flags. Those of train follow."]
    else:
        lines = [f"python main.py {job} --flags", "", SUMMARIES[job]]
    is_new_run = job in ("train", "inspect")
    lines.append("--flagfile=FILE reads flags from a file. Write --flag=false to turn one off.")
    if not request.flags.keys() & {"preset", "init_from"} and job != "score":
        lines.append(_NEW_RUN if is_new_run else _STORED_RUN)

    cases = _new_run_values(request.flags, full=full) if is_new_run else {"": _stored_run_values(job)}
    shown = flags_of(job) if full or job not in MAIN_FLAGS else set(MAIN_FLAGS[job].split())
    own = declared_groups(request.flags) if job == "train" and request.flags.keys() & {"model", "objective"} else []
    groups: list[type[Options]] = [*GROUPS, *own]
    for group in groups:
        listed = shown if group in GROUPS else group.names() - FIELDS.keys()
        if fields := [field for field in dataclasses.fields(group) if field.name in listed]:
            lines += ["", f"{group.__doc__}:", *(_entry(field, cases) for field in fields)]
    if hidden := flags_of(job) - shown:
        lines += ["", f"--helpfull lists {len(hidden)} more flags."]
    return "\n".join(lines)


def describe(field: dataclasses.Field[Any]) -> str:
    """A flag's help, with its choices and the components or formats that it belongs to."""
    text = field.metadata["help"]
    if choices := PRESETS if field.name == "preset" else field.metadata["choices"]:
        text += f" One of {', '.join(map(str, choices))}."
    for setting, wanted in field.metadata["needs"].items():
        text += f" For --{setting}={' or '.join(wanted)}."
    if formats := [name for name, entry in FORMATS.items() if field.name in entry.flags.split()]:
        text += f" For {', '.join(formats)}."
    return text


def _new_run_values(flags: Flags, *, full: bool) -> dict[str, dict[str, Any]]:
    """The settings of a run on video, under the key "", and those of the runs that differ from it."""
    flags = {name: value for name, value in flags.items() if name not in ("data", "dataset")}

    def values(kind: str, dataset: str | None) -> dict[str, Any]:
        given = flags | ({"dataset": dataset, "data": "PATH"} if dataset else {})
        preset = choose_preset(given, kind, parent_settings(given))
        settings = preset.override(flags)
        data = with_format_defaults(settings.data, FORMATS[dataset].defaults if dataset else {}, preset, flags)
        unset = {"dataset": None, "preset": flags.get("preset")}
        unset |= {"batch_size": flags.get("batch_size")} if preset.batch_follows_size else {}
        return settings.flat() | vars(data) | unset

    if flags.get("init_from") or "preset" in flags:
        return {"": values("picture", None if "preset" in flags or parent_settings(flags) else "videos")}
    cases = {"": values("picture", "videos"), "without data": values("picture", None)}
    cases |= {"for fields": values("field", "arrays"), "for series": values("series", "series")}
    kinds = {name: "series" if one.generated else "field" for name, one in FORMATS.items() if one.defaults and full}
    return cases | {f"for {name}": values(kind, name) for name, kind in kinds.items()}


def _stored_run_values(job: str) -> dict[str, Any]:
    """What a job that uses a run takes. None stands for whatever the run has."""
    unstored = LaunchOptions.names() | UseOptions.names()
    return {name: None for name in FIELDS if name not in unstored} | JOB_DEFAULTS[job]


def _entry(field: dataclasses.Field[Any], cases: dict[str, dict[str, Any]]) -> str:
    values = {case: found.get(field.name, field.default) for case, found in cases.items()}
    usual, text = values.pop(""), describe(field)
    if others := [f"{'none' if value is None else value} {case}" for case, value in values.items() if value != usual]:
        text += f" ({'; '.join(others)})"
    name = f"--{field.name}" if usual is None else f"--{field.name}={usual}"
    return textwrap.fill(text, 110, initial_indent=f"  {name:27} ", subsequent_indent=" " * 30)
