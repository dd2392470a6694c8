"""Scoring forecasts and the baselines one clip at a time: the content of evaluation.json."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from foreframe.evaluation import metrics
from foreframe.evaluation.archive import Archived
from foreframe.evaluation.baselines import baselines
from foreframe.evaluation.bootstrap import RESAMPLES, Bootstrap, Ratios, Resampled, difference, ratio_values, summaries
from foreframe.evaluation.diagnostics import Diagnostics
from foreframe.evaluation.ensembles import ensembles
from foreframe.evaluation.extras import Extras
from foreframe.evaluation.variables import Variables, along_time
from foreframe.evaluation.verdicts import BASELINES, score_pairs
from foreframe.inference.cases import Case
from foreframe.runs.folder import FORMAT_VERSION
from foreframe.utils.kinds import KINDS

_MEMBERS = 8  # The size of the ensemble baselines when the model gives one sample.

CONVENTIONS = {
    "frames": "Only predicted frames are scored, unsmoothed, in the data's units. Missing cells are left out.",
    "variables": "Several variables are scored each by itself. Where they are pooled, each is first divided by its "
    "standard deviation.",
    "mse, mae": "Summed over a frame's pixels and channels, averaged over frames and clips.",
    "mse_pixel, mae_pixel": "Averaged over pixels and channels.",
    "rmse, bias": "Of maps of physical values: the root of mse_pixel, and the mean of forecast minus truth. On a grid "
    "in degrees, cells are weighted by their area in all scores but ssim and sharpness.",
    "acc": "For each map, the uncentred correlation of its departures from the climatology with the truth's, averaged.",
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
    "crps": "The fair CRPS of a pixel. For a single forecast it equals mae_pixel.",
    "spread_skill": "Root of (N+1)/N times the samples' variance, over the ensemble mean's RMSE. 1 is right.",
    "ensemble baselines": f"They have as many members as the model, or {_MEMBERS} beside a single forecast. Their "
    "scores other than crps, spread_skill and brier are those of their mean.",
    "interval": f"95%: Student's t times the standard error over {RESAMPLES} bootstrap resamples of whole sequences, "
    "or of blocks of them if they are few, and wider on the side of any skew. One has none.",
    "differences": "The model's score minus a baseline's, with the interval from the same resamples of both.",
}


class Scorer:
    """`low` and `high` span the data's values. With `variables`, each channel is scored by itself, in its own range."""

    def __init__(
        self, *, kind: str, low: float, high: float, extras: Extras | None = None, variables: Variables | None = None
    ) -> None:
        self._kind, self._extras, self._variables = kind, extras or Extras(), variables
        self._range = variables.ranges if variables else np.array([high - low])
        self._fill = (variables.low if variables else low) + self._range / 2
        self._pooled, self._each, self._horizon = Bootstrap(), Bootstrap(), 0
        self._diagnostics = [Diagnostics(self._extras.thresholds) for _ in self._range]
        # For each unit and variable, whether the truth had any value, and whether it ever varied.
        self._coverage: dict[int, np.ndarray] = {}

    def add(
        self, case: Case, *, number: int, unit: int, area: np.ndarray | None = None, archived: Archived | None = None
    ) -> dict[str, float]:
        """Returns the clip's own scores, NaN where undefined. Its `number` seeds the ensemble baselines.

        A case with an empty context gets no baselines. `area` is that of `Grid`.
        """
        extras, self._horizon = self._extras, len(case.truth)
        archived = archived or Archived()
        if (climatology := archived.climatology()) is not None:
            climatology = np.where(np.isnan(climatology), _mean_or(climatology, self._fill), climatology)
        truth = metrics.Truth(
            self._joined(case.truth),
            data_range=self._range.repeat(self._horizon),
            picture=self._kind == "picture",
            thresholds=extras.thresholds,
            scales=extras.scales,
            lpips=extras.lpips.against(np.nan_to_num(case.truth)) if extras.lpips else None,
            on_grid=KINDS[self._kind].on_grid,
            variables=len(self._range),
            physical=self._kind == "field",
            area=area,
            climatology=None if climatology is None else self._joined(climatology),
        )
        each = truth.score_ensemble(self._joined(case.samples))
        if len(case.context):
            each |= self._baselines(case, truth, number, archived, climatology)
        pooled = self._variables.pooled(each) if self._variables else each
        self._pooled.add(pooled, unit)
        own = _of_clip(pooled, slice(None))
        if self._variables:
            self._each.add(each, unit)
            for name, leads in self._leads().items():
                own |= {f"{score}:{name}": value for score, value in _of_clip(each, leads).items()}
        parts = [np.split(frames, len(self._range), axis=-1) for frames in (case.context, case.truth, case.samples)]
        for diagnostics, _, happened, samples in zip(self._diagnostics, *parts, strict=True):
            diagnostics.add(samples, happened)
        self._coverage[unit] = self._coverage.get(unit, False) | np.array(list(map(_coverage, *parts[:2])))
        if extras.distances:
            extras.distances.add(case)
        return own

    def _joined(self, frames: np.ndarray) -> np.ndarray:
        return along_time(frames) if self._variables else frames

    def _leads(self) -> dict[str, slice]:
        """Each variable's slice of the time axis that `along_time` makes."""
        names = self._variables.names if self._variables else []
        return {name: slice(place * self._horizon, (place + 1) * self._horizon) for place, name in enumerate(names)}

    def _baselines(
        self, case: Case, truth: metrics.Truth, number: int, archived: Archived, climatology: np.ndarray | None
    ) -> Ratios:
        found, data = {}, dict[str, Any](kind=self._kind, fill=self._fill)
        members = len(case.samples) if len(case.samples) > 1 else _MEMBERS
        single = baselines(case.context, self._horizon, **data)
        drawn: Iterable[tuple[str, np.ndarray]] = ensembles(
            case.context, self._horizon, members=members, seed=number, **data
        )
        if archived.day_before is not None:
            single["day_before"] = np.where(np.isnan(archived.day_before), single["last_frame"], archived.day_before)
        if archived.climate and climatology is not None:
            single["climatology"], shares = climatology, np.random.default_rng(number).random(members)
            climate = np.stack([maps[(shares * len(maps)).astype(int)] for maps in archived.climate], axis=1)
            drawn = itertools.chain(drawn, [("climate_ensemble", np.where(np.isnan(climate), climatology, climate))])
        for name, frames in single.items():
            one = self._joined(frames)
            found[name] = truth.score(one) | truth.brier(one[None])
        for name, samples in drawn:
            of_mean, together = truth.score_together(self._joined(samples))
            found[name] = of_mean | together
        return found

    def summary(self, *, units: str, **facts: Any) -> dict[str, Any]:
        """The content of evaluation.json, which begins with `facts`. `units` names what the bootstrap resamples."""
        content, distances = np.array(list(self._coverage.values())), self._extras.distances

        def part(resampled: Resampled, own: np.ndarray) -> dict[str, Any]:
            with_data, varying = own.sum(axis=0).tolist()
            return {"units": {"kind": units, "with_data": with_data, "varying": varying}} | _scores(resampled)

        found = {
            "format_version": FORMAT_VERSION,
            **facts,
            "data_range": None,
            **part(self.resampled(), content.max(axis=1)),
        }
        if self._variables:
            found["diagnostics"] = {}
            found["variables"] = {
                name: {
                    "data_range": float(self._range[place]),
                    "deviation": float(self._variables.deviations[place]),
                    **part(self._each.resampled(leads), content[:, place]),
                    "diagnostics": self._diagnostics[place].summary(),
                }
                for place, (name, leads) in enumerate(self._leads().items())
            }
        else:
            found |= {"data_range": float(self._range[0]), "diagnostics": self._diagnostics[0].summary()}
        return found | ({"video_distances": distances.result()} if distances else {}) | {"conventions": CONVENTIONS}

    def resampled(self) -> Resampled:
        """The resamples of the model and the baselines, for paired differences. Several variables are pooled."""
        return self._pooled.resampled()


def _mean_or(frames: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """The mean [C] of each channel of [T,H,W,C], or `fill` for one that has no value."""
    means = np.ma.masked_invalid(frames).mean(axis=(0, 1, 2))
    return np.where(np.ma.getmaskarray(means), fill, np.ma.getdata(means)).astype(frames.dtype)


def _scores(resampled: Resampled) -> dict[str, Any]:
    model = {name: row for name, row in resampled.items() if name not in BASELINES}
    others = {name: row for name, row in resampled.items() if name in BASELINES}
    differences = {
        name: {key: difference(*pair) for key, pair in score_pairs(model, row).items()} for name, row in others.items()
    }
    return {"model": summaries(model), "baselines": summaries(others), "differences": differences}


def _of_clip(found: Ratios, leads: slice) -> dict[str, float]:
    """The model's scores on one clip."""
    scores = found["sample_mean"] | found.get("ensemble", {"crps": found["sample_mean"]["mae_pixel"]})
    return {name: float(ratio_values(ratio[:, leads], name)[0]) for name, ratio in scores.items()}


def _coverage(context: np.ndarray, truth: np.ndarray) -> tuple[bool, bool]:
    """Whether the truth has any values, and whether they vary. A rain map of a dry day does not."""
    known = truth[np.isfinite(truth)]
    if not known.size:
        return False, False
    if known.size == 1:
        known = np.append(known, context[np.isfinite(context)][-1:])
    return True, bool(known.min() < known.max())
