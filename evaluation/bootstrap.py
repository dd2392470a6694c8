"""Means and bootstrap intervals over clips, in memory that does not grow with their number."""

import warnings
from typing import Any

import numpy as np

RESAMPLES = 500


class Bootstrap:
    """A Poisson bootstrap: each resample counts each clip a Poisson(1) number of times."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._sums: dict[str, dict[str, np.ndarray]] = {}

    def add(self, forecasts: dict[str, dict[str, np.ndarray]]) -> None:
        """Takes one clip's ratios [2,T], by forecast and score."""
        weights = np.r_[1.0, self._random.poisson(1, RESAMPLES)][:, None, None]
        for forecast, scores in forecasts.items():
            sums = self._sums.setdefault(forecast, {})
            for name, ratio in scores.items():
                sums[name] = sums.get(name, 0) + weights * ratio

    def summary(self) -> dict[str, dict[str, dict[str, Any]]]:
        """For each score: its value and 95% interval, overall and by lead time. None where undefined."""
        return {
            forecast: {name: _summarise(sums, root=name == "spread_skill") for name, sums in scores.items()}
            for forecast, scores in self._sums.items()
        }


def _summarise(sums: np.ndarray, *, root: bool) -> dict[str, Any]:
    """From sums [1+RESAMPLES,2,T], whose first row counts every clip once. `root` takes each ratio's square root."""
    overall_and_leads = np.concatenate([sums.sum(axis=2, keepdims=True), sums], axis=2)
    numerator, denominator = overall_and_leads.swapaxes(0, 1)
    values = np.divide(numerator, denominator, out=np.full_like(numerator, np.nan), where=denominator > 0)
    values = np.sqrt(values) if root else values
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        table = np.r_[values[:1], np.nanquantile(values[1:], [0.025, 0.975], axis=0)].T
    overall, *leads = ([value if np.isfinite(value) else None for value in row] for row in table.tolist())
    return {
        "value": overall[0],
        "interval": overall[1:],
        "by_lead": [lead[0] for lead in leads],
        "by_lead_interval": [lead[1:] for lead in leads],
    }
