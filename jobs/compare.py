"""The compare job: several runs on the first one's clips, in one self-contained page."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.data.io.tables import is_unnamed
from foreframe.evaluation import scoring
from foreframe.models.backends import memory_advice
from foreframe.reports import gallery, pages, text
from foreframe.reports.plots import Series, plot_series
from foreframe.runs.cases import Case, cases
from foreframe.runs.folder import Config
from foreframe.runs.request import Request
from foreframe.runs.trained import MEMORY_FLAGS, Trained
from foreframe.utils.clip import Clip
from foreframe.utils.errors import UserError

_SHOWN_CLIPS = 6
_MUST_AGREE = ("context", "height", "width", "channels", "kind")


def compare(request: Request) -> None:
    """Scores every run on the first one's clips, prints the table, and writes the page."""
    output = Path(request.value("output"))
    if len(set(request.runs)) < 2:
        raise UserError("compare needs two or more different run folders: compare RUN RUN...")
    if output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--output of compare must end in .html, got {output}.")
    short = [Path(name).resolve().name for name in request.runs]
    names = short if len(set(short)) == len(short) and "truth" not in short else [f"{name}/" for name in request.runs]
    runs = {name: Trained(request, Path(path)) for name, path in zip(names, request.runs, strict=True)}
    first = _check(runs)
    forecasters = {name: _by_name(run, first.config.labels) for name, run in runs.items()}
    clips = first.clips()
    shown = clips._replace(numbers=clips.numbers[:: -(-len(clips.numbers) // _SHOWN_CLIPS)])
    drawing: dict[str, Any] = {
        "samples": request.value("samples"),
        "seed": first.seed,
        "batch_size": request.value("batch_size"),
    }
    scores, drawn = {}, {}
    with memory_advice(MEMORY_FLAGS):
        for name, run in runs.items():
            scores[name] = scoring.score(
                clips, forecasters[name], first.config, step=run.checkpoint.step, **drawing
            ).scores
            drawn[name] = list(cases(shown, forecasters[name], **drawing))

    lead = scores[names[0]]
    rows = {f"{name} (step {found['step']})": found["model"]["sample_mean"] for name, found in scores.items()}
    rows |= {text.BASELINES[name]: row for name, row in lead["baselines"].items()}
    heading = f"{lead['clips']} {lead['split']} clips of {names[0]}; the mean of {lead['samples']} samples' scores"
    findings = [f"{name}: {line}" for name, found in scores.items() for line in text.findings(found)]
    findings += [
        f"Warning: {name} {doubt}." for name, run in runs.items() for doubt in _doubts(run.config, first.config)
    ]
    settings = [run.config.settings.flat() for run in runs.values()]
    differing = [key for key in settings[0] if len({values[key] for values in settings}) > 1]
    differences = [["", *runs], *([f"--{key}", *(str(values[key]) for values in settings)] for key in differing)]
    pages.render(
        "compare.html",
        output,
        title=" · ".join(runs),
        differences=differences,
        scores={
            "heading": heading,
            "table": text.table(rows),
            "findings": findings,
            "conventions": lead["conventions"],
        },
        players={"samples": [_side_by_side(drawn, first)]},
        charts={
            "curves": pages.training_charts({name: run.folder for name, run in runs.items()}),
            "leads": pages.lead_charts(rows),
        },
    )
    print(heading, *text.aligned(text.table(rows)), *findings, "", *text.aligned(differences), sep="\n")
    print(f"Wrote {output}")


def _check(runs: dict[str, Trained]) -> Trained:
    """Returns the first run, once it is clear that every run can read its clips."""
    (lead, first), *others = runs.items()
    for name, run in others:
        ours, theirs = first.config.layout, run.config.layout
        needed = [*_MUST_AGREE, *(key for key in ("vectors", "maps") if getattr(theirs, key))]
        for key in needed:
            if getattr(ours, key) != getattr(theirs, key):
                advice = "" if key in _MUST_AGREE else " Name the conditioned run first."
                raise UserError(
                    f"{lead} and {name} cannot see the same clips: "
                    f"{key} is {getattr(ours, key)} and {getattr(theirs, key)}.{advice}"
                )
        wanted, own = first.config.labels, run.config.labels
        if not (is_unnamed(wanted) or is_unnamed(own)) and sorted(wanted) != sorted(own):
            raise UserError(f"{lead} predicts {', '.join(wanted)}, but {name} predicts {', '.join(own)}.")
    return first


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


def _doubts(config: Config, first: Config) -> Iterator[str]:
    """Why the first run's clips may be no fair test of a run."""
    ours, theirs = config.settings.data, first.settings.data
    if (config.fingerprint, ours.resplit) != (first.fingerprint, theirs.resplit):
        yield "was trained on other data, which may include these clips"
    if (ours.stride, ours.fit) != (theirs.stride, theirs.fit):
        yield "was trained with another --stride or --fit than these clips have"


def _side_by_side(drawn: dict[str, list[Case]], first: Trained) -> dict[str, Any]:
    layout, caption = first.config.layout, "one sample of each run"
    shown = next(iter(drawn.values()))
    futures = [{name: found[index].samples for name, found in drawn.items()} for index in range(len(shown))]
    if layout.kind == "series":
        panels = {"real": shown[0].truth[None], **futures[0]}
        series = Series(shown[0].name, shown[0].context[:, 0, 0], {k: v[:, :, 0, 0] for k, v in panels.items()})
        view = gallery.View(plot_series([series], caption="", labels=first.config.labels), {})
    else:
        palette = gallery.palette_of(shown, layout.kind)
        strips = [
            gallery.strip(case, {"truth": case.truth} | {name: samples[0] for name, samples in found.items()}, palette)
            for case, found in zip(shown, futures, strict=True)
        ]
        view = gallery.sprite(strips, context=layout.context, palettes={"values": palette})
    view.image.save(encoded := io.BytesIO(), "png")
    return view.facts | {
        "caption": caption,
        "source": f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}",
    }
