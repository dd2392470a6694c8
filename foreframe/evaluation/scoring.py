"""Scoring a generator and the baselines on the clips of a split."""

import contextlib
import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from foreframe.config.request import Request
from foreframe.data.splits.segments import TRAIN
from foreframe.data.synthetic import ar1
from foreframe.evaluation import actions, archive
from foreframe.evaluation.bootstrap import Resampled
from foreframe.evaluation.extras import Extras
from foreframe.evaluation.scorer import Scorer
from foreframe.evaluation.units import units_of
from foreframe.evaluation.variables import Variables
from foreframe.inference.cases import Case, Selection, cases, middle
from foreframe.inference.trained import MEMORY_FLAGS, Trained
from foreframe.models.backends import memory_advice
from foreframe.runs.folder import Config
from foreframe.utils.errors import RunError
from foreframe.utils.progress import Progress

_EXTREMES = 2  # How many of the best clips, and of the worst, are kept for the page.
_AR1_CLIPS = 1024


class Result(NamedTuple):
    """The content of evaluation.json, and some clips to look at."""

    scores: dict[str, Any]
    extremes: list[Case]  # From the best to the worst.
    resampled: Resampled
    by_clip: list[dict[str, Any]]  # If asked for: each clip's `sequence`, `start`, any `time`, and scores.


def score_run(run: Trained, request: Request, clips: Selection | None = None, *, by_clip: bool = False) -> Result:
    """Scores a run as an evaluate request asks. `clips` are the request's, if they have been selected already."""
    clips, batch_size, seed = clips or run.clips(request), request.value("batch_size"), run.seed_of(request)
    layout = clips.source.layout
    extras = Extras.asked(request, picture=layout.bounded, horizon=layout.horizon)
    drawing = {"step": run.checkpoint.step, "samples": request.value("samples"), "seed": seed, "batch_size": batch_size}
    passes = min(request.use.passes, layout.horizon)
    with memory_advice(MEMORY_FLAGS):
        forecaster = functools.partial(run.forecaster, passes=passes)
        result = score(clips, forecaster, run.config, extras=extras, by_clip=by_clip, **drawing)
        if passes > 1:
            result.scores["passes"] = passes
        # Whole maps may differ in size, so the conditioning of one clip may not fit another.
        swappable = (
            layout.vectors or layout.worded or (layout.conditioning_size and clips.source.options.fit != "patch")
        )
        scales = np.array([one["deviation"] for one in result.scores.get("variables", {}).values()] or [1.0])
        if swappable and (effect := actions.effect(clips, forecaster, seed=seed, batch_size=batch_size, scales=scales)):
            result.scores["conditioning"] = effect
    return result


def score(
    clips: Selection,
    forecaster: Any,
    config: Config,
    *,
    step: int,
    samples: int,
    seed: int,
    batch_size: int = 16,
    extras: Extras | None = None,
    seconds: float = math.inf,
    by_clip: bool = False,
) -> Result:
    """Draws and scores `samples` futures of each selected clip, and begins no new batch once `seconds` have passed."""
    layout, options, scaling = clips.source.layout, clips.source.options, config.scaling
    variables, places = Variables.of_run(clips, config), clips.places()
    scorer = Scorer(kind=layout.kind, low=scaling.low, high=scaling.high, extras=extras, variables=variables)
    units, rows, surroundings = units_of(places), [], _surroundings(clips)
    ranked: list[tuple[float, Case]] = []
    series, done, scored, deadline = [], 0, 0, time.monotonic() + seconds
    with contextlib.closing(Progress(len(clips.numbers), unit="clip")) as progress:
        for done, case in enumerate(cases(clips, forecaster, samples=samples, seed=seed, batch_size=batch_size), 1):
            if not np.isfinite(case.samples).all():
                raise RunError(
                    f"The forecast of {case.name} is not finite: the run has diverged. Try --checkpoint=best."
                )
            number, place = int(clips.numbers[done - 1]), places[done - 1]
            own = scorer.add(case, number=number, unit=units.numbers[done - 1], **surroundings(number))
            if by_clip:
                when = {"time": times[layout.context - 1]} if (times := case.times()) else {}
                rows.append({"sequence": place.sequence, "start": place.start} | when | own)
            if math.isfinite(error := own["mse_pixel"]):
                kept = case._replace(context=case.context.copy(), truth=case.truth.copy(), samples=case.samples.copy())
                scored += 1
                ranked = sorted([*ranked, (error, kept)], key=lambda entry: entry[0])
                del ranked[_EXTREMES:-_EXTREMES]
            if options.dataset == "ar1" and done <= _AR1_CLIPS:
                series += [np.concatenate([case.context[-1:], sample]) for sample in case.samples[:4]]
            progress.show(done)
            if done % batch_size == 0 and time.monotonic() > deadline:
                break
    scores = scorer.summary(
        step=step,
        data=options.data or options.dataset,
        split=clips.split,
        held_out=bool(clips.held_out),
        left_out=int(clips.left_out),
        clips=done,
        units=units.kind,
        context=layout.context,
        horizon=layout.horizon,
        samples=samples,
        seed=seed,
    )
    if clips.foreign:
        scores["other_data"] = True
    if clips.side:
        scores["middle"] = clips.side
    if series:
        scores["ar1"] = ar1.recover(np.stack(series)[:, :, 0, 0], stride=options.stride)
    measure = "standardised MSE" if variables else "MSE/pixel"
    return Result(scores, _labelled(ranked, scored, measure), scorer.resampled(), rows)


def _surroundings(clips: Selection) -> Callable[[int], dict[str, Any]]:
    """For the number of a clip of maps: the `area` of its cells, and what is `archived` for its dates."""
    source, context = clips.source, clips.source.layout.context
    if source.layout.kind != "field":
        return lambda number: {}

    def shape(maps: np.ndarray) -> np.ndarray:
        return maps[:, *middle(maps.shape[1:3], clips.side)] if clips.side else maps

    parts = {int(clips.windows[number][0]["part"]) for number in clips.numbers}
    archives = archive.of_parts(source, parts, source.segments[source.segments["split"] == TRAIN], shape)

    def of_clip(number: int) -> dict[str, Any]:
        segment, frames = clips.windows[number]
        found: dict[str, Any] = {}
        if (grid := source.grid(segment)) and (area := grid.area) is not None:
            found["area"] = shape(area[None])[0]
        if archives and source.dates:
            times = source.dates[segment["number"]][frames[context - 1 :]]
            found["archived"] = archives[segment["part"]].for_forecast(times[0], times[1:])
        return found

    return of_clip


def _labelled(ranked: list[tuple[float, Case]], scored: int, measure: str) -> list[Case]:
    """Puts the rank and the error of the best and the worst clips into their names."""
    best, labelled = (len(ranked) + 1) // 2, []
    for place, (error, case) in enumerate(ranked, 1):
        word, rank = ("best", place) if place <= best else ("worst", scored - len(ranked) + place)
        labelled.append(case._replace(name=f"{word}: rank {rank} of {scored}, {measure} {error:.3g}, {case.name}"))
    return labelled
