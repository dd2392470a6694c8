"""Confidence intervals by a cluster bootstrap. It resamples independent units: sequences, or blocks of one."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 500
Ratios = dict[str, dict[str, np.ndarray]]  # [2,T] by forecast and score, as in `metrics`.


class Draws(NamedTuple):
    """The bootstrap replicates of one score, or of a mean or difference of scores."""

    values: np.ndarray  # [1+RESAMPLES,1+T]: the estimate and then the resamples; overall and then by lead time.
    units: int  # How many units had data.


Resampled = dict[str, dict[str, Draws]]  # By forecast and score.


class Bootstrap:
    """Keeps sums for each unit. Two instances with the same units draw the same resamples, so they are paired."""

    def __init__(self) -> None:
        self._sums: dict[int, Ratios] = {}

    def add(self, forecasts: Ratios, unit: int | None = None) -> None:
        """Takes one clip's ratios. Without `unit`, the clip is a unit by itself."""
        own = self._sums.setdefault(len(self._sums) if unit is None else unit, {})
        for forecast, scores in forecasts.items():
            sums = own.setdefault(forecast, {})
            for name, ratio in scores.items():
                sums[name] = sums.get(name, 0) + ratio

    def resampled(self, leads: slice = slice(None)) -> Resampled:
        """The replicates of each score at these lead times."""
        stacked: dict[str, dict[str, list[np.ndarray]]] = {}
        for unit in sorted(self._sums):
            for forecast, scores in self._sums[unit].items():
                for name, ratio in scores.items():
                    stacked.setdefault(forecast, {}).setdefault(name, []).append(ratio[:, leads])
        weights: dict[int, np.ndarray] = {}

        def draws(sums: np.ndarray, name: str) -> Draws:
            if (count := len(sums)) not in weights:
                chosen = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
                weights[count] = np.vstack([np.ones(count), chosen])
            values = ratio_values(np.tensordot(weights[count], sums, 1), name)
            return Draws(values, int(sums[:, 1].any(axis=-1).sum()))

        return {
            forecast: {name: draws(np.stack(sums), name) for name, sums in scores.items()}
            for forecast, scores in stacked.items()
        }


def ratio_values(sums: np.ndarray, name: str) -> np.ndarray:
    """The score `name` from its sums [...,2,T] -> [...,1+T]: overall and by lead, and NaN where undefined."""
    numerator, denominator = np.moveaxis(np.concatenate([sums.sum(axis=-1, keepdims=True), sums], axis=-1), -2, 0)
    values = np.divide(numerator, denominator, out=np.full_like(numerator, np.nan), where=denominator > 0)
    return np.sqrt(values) if name in ("spread_skill", "rmse") else values


def summaries(resampled: Resampled) -> dict[str, dict[str, dict[str, Any]]]:
    """`summarise` of every score of every forecast."""
    return {row: {name: summarise(draws, name) for name, draws in scores.items()} for row, scores in resampled.items()}


def summarise(draws: Draws, name: str = "") -> dict[str, Any]:
    """A score's value and 95% interval, overall and by lead time. If it is never negative, neither is the interval."""
    low, high = _interval(draws)
    low = np.where((draws.values < 0).any(axis=0) | (name == "bias"), low, np.maximum(low, 0))
    overall, *leads = (_json_values(row) for row in np.stack([draws.values[0], low, high], axis=1))
    return {
        "value": overall[0],
        "interval": overall[1:],
        "by_lead": [lead[0] for lead in leads],
        "by_lead_interval": [lead[1:] for lead in leads],
    }


def difference(ours: Draws, theirs: Draws) -> dict[str, Any]:
    """The `value` of ours minus theirs over all leads, and its paired 95% `interval`."""
    draws = Draws(ours.values[:, :1] - theirs.values[:, :1], min(ours.units, theirs.units))
    value, *interval = _json_values(np.r_[draws.values[0], *_interval(draws)])
    return {"value": value, "interval": interval}


def _interval(draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Student's t times the standard error, since the resamples' own percentiles lie far too close for few units.

    Errors are skewed, so the side of the longer tail is widened by Johnson's (1978) correction.
    """
    value = draws.values[0]
    if draws.units < 2:
        return value * np.nan, value * np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        offsets = draws.values[1:] - np.nanmean(draws.values[1:], axis=0)
        deviation = np.sqrt(np.nanmean(offsets * offsets, axis=0))
        scaled = offsets / deviation
        skewness = np.nan_to_num(np.nanmean(scaled * scaled * scaled, axis=0))
    t = stdtrit(draws.units - 1, 0.975)
    # A smaller deviation is only rounding error.
    error = np.where(deviation < 1e-12 * np.abs(value), 0, deviation) * np.sqrt(draws.units / (draws.units - 1))
    shift = np.clip(skewness * (2 * t**2 + 1) / 6, -t, t)
    return value - error * (t - np.minimum(shift, 0)), value + error * (t + np.maximum(shift, 0))


def _json_values(values: np.ndarray) -> list[float | None]:
    return [value if abs(value) < np.inf else None for value in values.tolist()]
