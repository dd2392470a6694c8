"""Scoring a generator and the baselines on some clips: the content of evaluation.json."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.formats import ar1
from foreframe.evaluation import metrics
from foreframe.evaluation.baselines import baselines
from foreframe.evaluation.bootstrap import RESAMPLES, Tally
from foreframe.reports.progress import Progress
from foreframe.runs.cases import Case, Selection, cases
from foreframe.runs.folder import FORMAT_VERSION, Config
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
    "sample_mean": "The mean of the samples' scores: what one sample is expected to score.",
    "ensemble_mean": "The score of the mean of the samples.",
    "best_of_n": "For each clip and score, the sample that does best over the whole horizon.",
    "crps": "The fair CRPS of a pixel. For a single forecast it would equal mae_pixel.",
    "spread_skill": "Root of (N+1)/N times the samples' variance, over the ensemble mean's RMSE. 1 is right.",
    "interval": f"95%, from {RESAMPLES} Poisson bootstrap resamples of the clips.",
}


class Result(NamedTuple):
    scores: dict[str, Any]
    extremes: list[Case]  # From the best to the worst.


def score(
    clips: Selection,
    forecaster: Any,
    config: Config,
    *,
    step: int,
    samples: int,
    seed: int,
    batch_size: int = 16,
    thresholds: Sequence[float] = (),
    distances: Any = None,
) -> Result:
    layout, options, scaling = clips.source.layout, clips.source.options, config.scaling
    model, others = Tally(), Tally()
    ranked: list[tuple[float, Case]] = []
    series = []
    with contextlib.closing(Progress(len(clips.numbers), unit="clip")) as progress:
        for done, case in enumerate(cases(clips, forecaster, samples=samples, seed=seed, batch_size=batch_size), 1):
            if not np.isfinite(case.samples).all():
                raise RunError(
                    f"The forecast of {case.name} is not finite: the run has diverged. Try --checkpoint=best."
                )
            truth = metrics.Truth(
                case.truth, data_range=scaling.high - scaling.low, picture=layout.bounded, thresholds=thresholds
            )
            model.add(found := truth.score_ensemble(case.samples))
            simple = baselines(case.context, layout.horizon, kind=layout.kind, fill=(scaling.low + scaling.high) / 2)
            others.add({name: truth.score(frames) for name, frames in simple.items()})
            total, cells = found["sample_mean"]["mse_pixel"].sum(axis=1)
            if cells:
                kept = Case(case.name, case.context.copy(), case.truth.copy(), case.samples.copy())
                ranked = sorted([*ranked, (total / cells, kept)], key=lambda entry: entry[0])
                del ranked[_EXTREMES:-_EXTREMES]
            if distances:
                distances.add(case)
            if options.dataset == "ar1" and done <= _AR1_CLIPS:
                series += [np.concatenate([case.context[-1:], sample]) for sample in case.samples[:4]]
            progress.show(done)
    scores = {
        "format_version": FORMAT_VERSION,
        **{"step": step, "data": options.data or options.dataset, "split": clips.split, "clips": len(clips.numbers)},
        **{"context": layout.context, "horizon": layout.horizon, "samples": samples, "seed": seed},
        "data_range": scaling.high - scaling.low,
        "model": model.summary(),
        "baselines": others.summary(),
        "conventions": CONVENTIONS,
    }
    if distances:
        scores["video_distances"] = distances.result()
    if series:
        scores["ar1"] = ar1.recover(np.stack(series)[:, :, 0, 0], stride=options.stride)
    names = _names(len(ranked))
    return Result(
        scores, [case._replace(name=f"{name}: {case.name}") for name, (_, case) in zip(names, ranked, strict=True)]
    )


def _names(count: int) -> list[str]:
    return ["best" if place < (count + 1) // 2 else "worst" for place in range(count)]
