"""Scoring a generator and the baselines on some clips: the content of evaluation.json."""

import contextlib
import functools
import math
import time
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.formats import ar1
from foreframe.evaluation import actions, metrics
from foreframe.evaluation.baselines import baselines
from foreframe.evaluation.bootstrap import RESAMPLES, Bootstrap, Resampled
from foreframe.evaluation.diagnostics import Diagnostics
from foreframe.evaluation.extras import Extras
from foreframe.models.backends import memory_advice
from foreframe.reports.progress import Progress
from foreframe.runs.cases import Case, Selection, cases
from foreframe.runs.folder import FORMAT_VERSION, Config
from foreframe.runs.request import Request
from foreframe.runs.trained import MEMORY_FLAGS, Trained
from foreframe.utils.errors import RunError

_EXTREMES = 2  # Best clips kept to look at, and as many worst.
_AR1_CLIPS = 1024

CONVENTIONS = {
    "frames": "Only predicted frames are scored, unsmoothed, in the data's units. Missing cells are left out.",
    "mse, mae": "Summed over a frame's pixels and channels, averaged over frames and clips.",
    "mse_pixel, mae_pixel": "Averaged over pixels and channels.",
    "psnr": f"For each frame with data_range, at most {metrics.MOST_DECIBELS} dB, then averaged.",
    "ssim": "For each frame with data_range: 7x7 uniform windows and sample covariance, as scikit-image.",
    "ssim_openstl": "The same with data range 2, as OpenSTL reports it. It is higher, and not comparable with ssim.",
    "sharpness": "Energy of the differences between neighbouring pixels, over the truth's. 1 is right.",
    "csi": "Hits over hits, misses and false alarms, for values at or above the threshold.",
    "fss": "Fractions skill score: how well the shares of cells that reach the threshold agree in squares that wide.",
    "brier": "Squared error of the share of samples at or above the threshold, against whether the truth is.",
    "lpips": "Perceptual distance of each frame, from the given network.",
    "sample_mean": "The mean of the samples' scores: what one sample is expected to score.",
    "ensemble_mean": "The score of the mean of the samples.",
    "best_of_n": "For each clip and score, the sample that does best over the whole horizon.",
    "crps": "The fair CRPS of a pixel. For a single forecast it would equal mae_pixel.",
    "spread_skill": "Root of (N+1)/N times the samples' variance, over the ensemble mean's RMSE. 1 is right.",
    "interval": f"95%, from {RESAMPLES} Poisson bootstrap resamples of the clips. One clip has none.",
}


class Result(NamedTuple):
    """The content of evaluation.json, and some clips to look at."""

    scores: dict[str, Any]
    extremes: list[Case]  # From the best to the worst.
    resampled: Resampled | None = None


class Scorer:
    """Scores forecasts, and the baselines, one clip at a time. `low` and `high` span the data's values."""

    def __init__(self, *, kind: str, low: float, high: float, extras: Extras | None = None) -> None:
        self._kind, self._low, self._high, self._extras = kind, low, high, extras or Extras()
        self._model, self._baselines, self._diagnostics = Bootstrap(), Bootstrap(), Diagnostics(self._extras.thresholds)

    def add(self, case: Case) -> float | None:
        """Returns the squared error of a cell, or None if the truth is wholly missing.

        A case with an empty context gets no baselines.
        """
        extras = self._extras
        truth = metrics.Truth(
            case.truth,
            data_range=self._high - self._low,
            picture=self._kind == "picture",
            thresholds=extras.thresholds,
            scales=extras.scales,
            lpips=extras.lpips.against(np.nan_to_num(case.truth)) if extras.lpips else None,
            on_grid=self._kind != "particles",
        )
        self._model.add(found := truth.score_ensemble(case.samples))
        self._diagnostics.add(case.samples, case.truth)
        if extras.distances:
            extras.distances.add(case)
        if len(case.context):
            simple = baselines(case.context, len(case.truth), kind=self._kind, fill=(self._low + self._high) / 2)
            self._baselines.add({name: truth.score(one) | truth.brier(one[None]) for name, one in simple.items()})
        total, cells = found["sample_mean"]["mse_pixel"].sum(axis=1)
        return total / cells if cells else None

    def summary(self, **facts: Any) -> dict[str, Any]:
        """The scores so far, after these facts about what was scored."""
        distances = self._extras.distances
        return {
            "format_version": FORMAT_VERSION,
            **facts,
            "data_range": self._high - self._low,
            "model": self._model.summary(),
            "baselines": self._baselines.summary(),
            "diagnostics": self._diagnostics.summary(),
            **({"video_distances": distances.result()} if distances else {}),
            "conventions": CONVENTIONS,
        }

    def resampled(self) -> Resampled:
        """Of the model's rows and the baselines, for paired differences."""
        return self._model.resampled() | self._baselines.resampled()


def score_run(run: Trained, request: Request) -> Result:
    """Scores a run as an evaluate request asks."""
    clips, batch_size, seed = run.clips(request), request.value("batch_size"), run.seed_of(request)
    layout = clips.source.layout
    extras = Extras.asked(request, picture=layout.bounded, horizon=layout.horizon)
    drawing = {"step": run.checkpoint.step, "samples": request.value("samples"), "seed": seed, "batch_size": batch_size}
    passes = min(request.use.passes, layout.horizon)
    with memory_advice(MEMORY_FLAGS):
        forecaster = functools.partial(run.forecaster, passes=passes)
        result = score(clips, forecaster, run.config, extras=extras, **drawing)
        if passes > 1:
            result.scores["passes"] = passes
        # Whole maps may differ in size, so that one's conditioning need not fit another.
        maps = layout.maps and clips.source.options.fit != "patch" and layout.kind != "particles"
        swappable = layout.vectors or layout.worded or maps
        if swappable and (effect := actions.effect(clips, forecaster, seed=seed, batch_size=batch_size)):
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
) -> Result:
    """Draws and scores `samples` futures of each selected clip, or of as many batches as it begins in `seconds`."""
    layout, options, scaling = clips.source.layout, clips.source.options, config.scaling
    scorer = Scorer(kind=layout.kind, low=scaling.low, high=scaling.high, extras=extras)
    ranked: list[tuple[float, Case]] = []
    series, done, scored, deadline = [], 0, 0, time.monotonic() + seconds
    with contextlib.closing(Progress(len(clips.numbers), unit="clip")) as progress:
        for done, case in enumerate(cases(clips, forecaster, samples=samples, seed=seed, batch_size=batch_size), 1):
            if not np.isfinite(case.samples).all():
                raise RunError(
                    f"The forecast of {case.name} is not finite: the run has diverged. Try --checkpoint=best."
                )
            if (error := scorer.add(case)) is not None:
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
        clips=done,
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
    return Result(scores, _labelled(ranked, scored), scorer.resampled())


def _labelled(ranked: list[tuple[float, Case]], scored: int) -> list[Case]:
    """The best and the worst clips, whose names now give their rank and their error."""
    best, labelled = (len(ranked) + 1) // 2, []
    for place, (error, case) in enumerate(ranked, 1):
        word, rank = ("best", place) if place <= best else ("worst", scored - len(ranked) + place)
        labelled.append(case._replace(name=f"{word}: rank {rank} of {scored}, MSE/pixel {error:.3g}, {case.name}"))
    return labelled
