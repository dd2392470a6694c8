"""Means and bootstrap intervals over clips, in memory that does not grow with their number."""

import warnings
from typing import Any

import numpy as np

RESAMPLES = 500
Resampled = dict[str, dict[str, np.ndarray]]  # By forecast and score.


class Bootstrap:
    """A Poisson bootstrap: each resample counts each clip a Poisson(1) number of times."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._sums: dict[str, dict[str, np.ndarray]] = {}
        self._clips = 0

    def add(self, forecasts: dict[str, dict[str, np.ndarray]]) -> None:
        """Takes one clip's ratios [2,T], by forecast and score."""
        weights = np.r_[1.0, self._random.poisson(1, RESAMPLES)][:, None, None]
        self._clips += 1
        for forecast, scores in forecasts.items():
            sums = self._sums.setdefault(forecast, {})
            for name, ratio in scores.items():
                sums[name] = sums.get(name, 0) + weights * ratio

    def summary(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each score: its value and 95% interval, overall and by lead time. None where undefined."""
        return {
            forecast: {name: summarise(values) for name, values in scores.items()}
            for forecast, scores in self.resampled().items()
        }

    def resampled(self) -> Resampled:
        """Each score [1+RESAMPLES,1+T]: as it is and in each resample, overall and by lead. One clip has no resamples.

        Every bootstrap draws the same resamples, so those of two forecasts of the same clips are paired.
        """
        rows = slice(None if self._clips > 1 else 1)
        return {
            forecast: {name: _values(sums[rows], root=name == "spread_skill") for name, sums in scores.items()}
            for forecast, scores in self._sums.items()
        }


def _values(sums: np.ndarray, *, root: bool) -> np.ndarray:
    """From sums [1+RESAMPLES,2,T], whose first row counts every clip once. `root` takes each ratio's square root."""
    overall_and_leads = np.concatenate([sums.sum(axis=2, keepdims=True), sums], axis=2)
    numerator, denominator = overall_and_leads.swapaxes(0, 1)
    values = np.divide(numerator, denominator, out=np.full_like(numerator, np.nan), where=denominator > 0)
    return np.sqrt(values) if root else values


def summarise(values: np.ndarray) -> dict[str, Any]:
    """One score of `Bootstrap.resampled`, or a mean or difference of several, as evaluation.json has it."""
    resamples = values[1:] if len(values) > 1 else values * np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        table = np.r_[values[:1], np.nanquantile(resamples, [0.025, 0.975], axis=0)].T
    overall, *leads = ([value if np.isfinite(value) else None for value in row] for row in table.tolist())
    return {
        "value": overall[0],
        "interval": overall[1:],
        "by_lead": [lead[0] for lead in leads],
        "by_lead_interval": [lead[1:] for lead in leads],
    }
