"""The compare job: several runs or NetCDF forecasts on the same clips, as a page, tables or figures."""

import base64
import contextlib
import dataclasses
import io
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.config.keywords import as_request
from foreframe.config.request import Request
from foreframe.data.fields import forecasts
from foreframe.data.fields.forecasts import Forecasts
from foreframe.data.tables.csv_files import is_unnamed
from foreframe.evaluation import comparison, costs, scoring
from foreframe.evaluation.extras import Extras
from foreframe.evaluation.matching import Matched, open_truth
from foreframe.inference.cases import Case, Selection, cases
from foreframe.inference.opening import Pretrained, open_run
from foreframe.inference.trained import MEMORY_FLAGS, Trained
from foreframe.models.backends import memory_advice
from foreframe.reports import charts, gallery, pages, tables, text
from foreframe.reports.particles import as_pictures
from foreframe.reports.plots import Series, plot_series, save_charts
from foreframe.runs import outputs
from foreframe.runs.folder import Config
from foreframe.utils.clip import Clip
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json, write_text

_SHOWN_CLIPS, _CHOOSING = 6, 64
_MUST_AGREE = ("context", "height", "width", "channels", "kind")
_TABLES = {".csv": tables.as_csv, ".md": tables.as_markdown, ".tex": tables.as_latex}
_SUFFIXES = (".html", ".htm", *_TABLES, ".json", ".pdf", ".png")


class _Compared(NamedTuple):
    """The scores of what is compared, by name, and what the outputs need beside them."""

    results: dict[str, scoring.Result]
    groups: dict[str, list[str]]  # The names in each row.
    heading: str
    view: Callable[[], dict[str, Any]]  # Draws the picture for the page.
    clips: Selection | None = None  # Those that the runs were scored on.


def compare(*folders: str | os.PathLike[str], **flags: Any) -> None:
    """Scores runs on the first one's clips, and NetCDF forecasts beside them. Prints the table, and writes it."""
    request = as_request("compare", flags, folders)
    paths = request.output_paths()
    if len(set(request.runs)) < 2:
        raise UserError("compare needs two or more different run folders or NetCDF forecasts: compare RUN RUN...")
    if odd := [path for path in paths if path.suffix.lower() not in _SUFFIXES]:
        raise UserError(f"--output of compare must end in {', '.join(_SUFFIXES)}, got {odd[0]}.")
    short = [Path(name).resolve().name for name in request.runs]
    names = short if len(set(short)) == len(short) and "truth" not in short else [f"{name}/" for name in request.runs]
    named = dict(zip(names, request.runs, strict=True))
    files = {name.rstrip("/"): Forecasts(path) for name, path in named.items() if forecasts.are_at(path)}
    if "truth" in request.flags and not files:
        raise UserError("--truth is for NetCDF forecasts. To score runs on other data, give --data.")
    outputs.check(paths, [*request.input_paths(), *(one.path for one in files.values())])
    runs = _open_runs(request, {name: path for name, path in named.items() if name.rstrip("/") not in files})
    with memory_advice(MEMORY_FLAGS):
        results, groups, heading, view, clips = _with_files(request, runs, files) if files else _of_runs(request, runs)

    lead, rows = next(iter(results.values())).scores, comparison.rows(groups, results)
    if clips and any(path.suffix.lower() in (*_TABLES, ".json") for path in paths):
        clip = clips.source.clips(clips.windows, clips.numbers[:1])
        for row in (row for row in rows if row["runs"] and row["runs"][0] in runs):
            row |= costs.of(runs[row["runs"][0]].forecaster, clip)
    heading += ", and those of an ensemble baseline's mean"
    heading += "; RMSE, bias and ACC are of every ensemble's mean" * ("rmse" in rows[0]["scores"])
    heading += f"; {text.POOLED}" if "variables" in lead else ""
    every = {name: result.scores for name, result in results.items()}
    by_variable, provenance = text.by_variable(every) if "variables" in lead else [], text.provenance(lead)
    findings = [f"{name}: {line}" for name, result in results.items() for line in text.findings(result.scores)]
    configs = {name: run.config for name, run in runs.items()}
    for name, config in configs.items():
        findings += [f"Warning: {name} {caveat}." for caveat in _caveats(config, next(iter(configs.values())))]
    if clips and not files and clips.split == "test" and len(groups) > 1:
        findings += _chosen(clips, runs, groups, request)
    settings = _differing(runs)
    for part in (heading, tables.means(rows), tables.difference_heading(rows), tables.differences(rows, brief=True)):
        print(*([part] if isinstance(part, str) else [*text.aligned(part), ""]), sep="\n")
    if by_variable:
        print(*text.aligned(by_variable), "", sep="\n")
    print(*provenance, *findings, "", *text.aligned(settings if len(runs) > 1 else []), sep="\n")

    for output in paths:
        suffix = output.suffix.lower()
        if suffix in _TABLES:
            write_text(output, _TABLES[suffix](rows, heading))
        elif suffix == ".json":
            write_json(output, {"heading": heading, "rows": rows, "runs": every, "findings": findings})
        elif suffix in (".pdf", ".png"):
            save_charts(charts.by_lead({row["name"]: row["scores"] for row in rows}), output, caption=heading)
        else:
            scores = {"heading": heading, "findings": findings, "conventions": lead["conventions"]}
            scores |= {"provenance": provenance, "by_variable": by_variable}
            pages.write_comparison(output, runs, rows, scores, settings, view())
        print(f"Wrote {output}")


def _open_runs(request: Request, paths: dict[str, str]) -> dict[str, Trained]:
    """Runs that can all read the first one's clips."""
    if not (runs := {name: open_run(request, path) for name, path in paths.items()}):
        return {}
    if isinstance(lead := next(iter(runs.values())), Pretrained):
        raise UserError("The first run chooses the clips, and the pretrained weights have none. Name them second.")
    clip_form = {name: getattr(lead.config.layout, name) for name in ("context", "height", "width", "channels")}
    runs = {name: run.for_clips(clip_form) if isinstance(run, Pretrained) else run for name, run in runs.items()}
    _check(runs)
    return runs


def _of_runs(request: Request, runs: dict[str, Trained]) -> _Compared:
    first, *others = runs.values()
    forecasters = {name: _by_name(run, first.config.labels) for name, run in runs.items()}
    clips, results, groups = first.clips(beside=others), {}, comparison.seed_groups(runs)
    drawing: dict[str, Any] = {name: request.value(name) for name in ("samples", "batch_size")} | {"seed": first.seed}
    for name, run in runs.items():
        extras = Extras.asked(request, picture=first.config.layout.bounded, horizon=clips.source.layout.horizon)
        step = run.checkpoint.step
        results[name] = scoring.score(clips, forecasters[name], first.config, step=step, extras=extras, **drawing)

    def view() -> dict[str, Any]:
        shown = clips._replace(numbers=clips.numbers[:: -(-len(clips.numbers) // _SHOWN_CLIPS)])
        drawn = {group[0]: list(cases(shown, forecasters[group[0]], **drawing)) for group in groups.values()}
        return _side_by_side(drawn, first.config)

    name, lead = next((name, result.scores) for name, result in results.items())
    return _Compared(
        results,
        groups,
        f"{text.clips(lead)}, chosen by {name}; the mean of {lead['samples']} samples' scores",
        view,
        clips,
    )


def _chosen(clips: Selection, runs: dict[str, Trained], groups: dict[str, list[str]], request: Request) -> list[str]:
    """Says which row is best on validation clips, since a choice by the table would be tuned on the test clips."""
    first, *others = runs.values()
    validation = dataclasses.replace(request, flags={**request.flags, "split": "validation", "max_clips": _CHOOSING})
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # The notes on the data have been printed.
            choosing = first.clips(validation, beside=others)
    except UserError:
        choosing = None
    # On other data, every frame that was not trained on is a test frame.
    if not choosing or clips.foreign:
        return ["There are no validation clips to choose a run by. A choice by this table flatters it."]
    drawing: dict[str, Any] = {name: request.value(name) for name in ("samples", "batch_size")} | {"seed": first.seed}
    crps = {
        name: comparison.crps(choosing, _by_name(run, first.config.labels), first.config, **drawing)
        for name, run in runs.items()
    }
    means = {label: np.mean([crps[name] for name in names]) for label, names in groups.items()}
    best, second = sorted(means, key=means.__getitem__)[:2]
    return [
        f"Choose {best}: on {len(choosing.numbers)} validation clips its CRPS is {means[best]:.4g}, "
        f"and that of {second} is {means[second]:.4g}. The table is of test clips, which must not choose."
    ]


def _with_files(request: Request, runs: dict[str, Trained], files: dict[str, Forecasts]) -> _Compared:
    """Runs come first, and forecast from the files' issue times."""
    if runs:
        first, *others = runs.values()
        data = {"data": os.path.abspath(request.flags["truth"])} if "truth" in request.flags else {}
        request = dataclasses.replace(request, flags={"seed": first.seed, **request.flags, **data})
        clips = first.clips(request, beside=others)
        forecasters = {name: _by_name(run, first.config.labels) for name, run in runs.items()}
        matched = Matched(files, clips.source, request, clips, forecasters)
    else:
        source = open_truth(request, next(iter(files.values())))
        matched = Matched(files, source, request)
        matched.notes[:0] = source.dataset.notes
    for note in matched.notes:
        print(note)
    results = matched.score()

    def view() -> dict[str, Any]:
        found = [matched.case(issued) for issued in matched.spread(_SHOWN_CLIPS).tolist()]
        drawn = {name: [case._replace(samples=samples[name]) for case, samples in found] for name in results}
        return _side_by_side(drawn, matched.config())

    lead = next(iter(results.values())).scores
    members = ", ".join(str(result.scores["samples"]) for result in results.values())
    heading = f"{text.clips(lead)}, matched by valid time; the mean of the scores of {members} members"
    return _Compared(results, comparison.seed_groups(runs) | {name: [name] for name in files}, heading, view)


def _differing(runs: dict[str, Trained]) -> list[list[str]]:
    """A table of the settings in which the runs differ."""
    settings = [run.config.settings.flat() for run in runs.values()]
    keys = dict.fromkeys(key for values in settings for key in values)
    cells = [[f"--{key}", *(str(values.get(key)) for values in settings)] for key in keys]
    return [["", *runs], *(row for row in cells if len(set(row[1:])) > 1)]


def _check(runs: dict[str, Trained]) -> None:
    """Refuses a run that cannot read the first one's clips."""
    (lead, first), *others = runs.items()
    for name, run in others:
        ours, theirs = first.config.layout, run.config.layout
        needed = [*_MUST_AGREE, *(key for key in ("vectors", "maps") if getattr(theirs, key))]
        needed += ["classes", "text", "vectors"] if theirs.worded else []
        for key in needed:
            if getattr(ours, key) != getattr(theirs, key):
                advice = "" if key in _MUST_AGREE else " Name the conditioned run first."
                raise UserError(
                    f"{lead} and {name} cannot see the same clips: "
                    f"{key} is {getattr(ours, key)} and {getattr(theirs, key)}.{advice}"
                )
        if theirs.classes and run.config.classes != first.config.classes:
            raise UserError(f"{lead} and {name} were trained on different labels.")
        wanted, own = first.config.labels, run.config.labels
        if not (is_unnamed(wanted) or is_unnamed(own)) and sorted(wanted) != sorted(own):
            raise UserError(f"{lead} predicts {', '.join(wanted)}, but {name} predicts {', '.join(own)}.")
        if theirs.maps and run.config.settings.data.inputs != first.config.settings.data.inputs:
            raise UserError(f"{lead} and {name} cannot see the same clips: their --inputs differ.")


def _by_name(run: Trained, labels: list[str]) -> Any:
    """The run's forecaster, for clips whose channels stand in the order of `labels`."""
    own = run.config.labels
    if own == labels or sorted(own) != sorted(labels):
        return run.forecaster
    there, back = [labels.index(label) for label in own], [own.index(label) for label in labels]

    def forecast(clip: Clip, numbers: Sequence[int], **drawing: int) -> np.ndarray:
        clip = clip._replace(frames=clip.frames[..., there], mask=None if clip.mask is None else clip.mask[..., there])
        return run.forecaster(clip, numbers, **drawing)[..., back]

    return forecast


def _caveats(config: Config, first: Config) -> Iterator[str]:
    """Why the first run's clips may be no fair test of a run."""
    ours, theirs = config.settings.data, first.settings.data
    if (ours.stride, ours.fit) != (theirs.stride, theirs.fit):
        yield "was trained with another --stride or --fit than these clips have"


def _side_by_side(drawn: dict[str, list[Case]], first: Config) -> dict[str, Any]:
    drawn = {name: list(as_pictures(found, first)[0]) for name, found in drawn.items()}
    config, caption = as_pictures([], first)[1], "one sample of each"
    shown = next(iter(drawn.values()))
    futures = [{name: found[index].samples for name, found in drawn.items()} for index in range(len(shown))]
    if config.layout.kind == "series":
        panels = {name: samples[:, :, 0, 0] for name, samples in futures[0].items()}
        series = Series(shown[0].name, shown[0].context[:, 0, 0], panels, shown[0].truth[:, 0, 0])
        view = gallery.View(plot_series([series], caption="", labels=first.labels), {})
    else:
        firsts = [{name: samples[0] for name, samples in found.items()} for found in futures]
        view = gallery.side_by_side(shown, firsts, config)
    view.image.save(encoded := io.BytesIO(), "png")
    return view.facts | {
        "caption": caption,
        "source": f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}",
    }
