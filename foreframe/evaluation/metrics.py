"""Scores of forecasts against one clip's truth [T,H,W,C], in which NaN marks cells that are not scored.

Every score is a ratio, kept as its numerator and denominator for each lead time: [...,2,T]. Sums of those
pool clips and lead times correctly, whatever is missing.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from scipy.ndimage import uniform_filter

from foreframe.utils.thresholds import reaches

WINDOW = 7
MOST_DECIBELS = 100
_CELLS = (-3, -2, -1)
_LOWER_IS_BEST = ("mse", "mse_pixel", "rmse", "mae", "mae_pixel", "lpips")
_HIGHER_IS_BEST = ("psnr", "ssim", "ssim_openstl")


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.stack(np.broadcast_arrays(numerator, denominator), axis=-2).astype("float64")


def fair_crps(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The fair (unbiased) CRPS of each cell, for two or more samples: [S,...], [...] -> float64 [...]."""
    count = len(samples)
    # In sorted order, the sum of |x_i - x_j| over pairs is a weighted sum of the samples.
    pairs = np.tensordot(2.0 * np.arange(count) - count + 1, np.sort(samples, axis=0), 1)
    return sum(np.abs(sample - truth, dtype="float64") for sample in samples) / count - pairs / (count * (count - 1))


class Truth:
    """Scores forecasts of one clip. What depends on the truth alone is computed once."""

    def __init__(
        self,
        frames: np.ndarray,
        *,
        data_range: float | np.ndarray,
        picture: bool,
        thresholds: Sequence[float] = (),
        scales: Sequence[int] = (),
        lpips: Callable[[np.ndarray], np.ndarray] | None = None,
        on_grid: bool = True,
        variables: int = 1,
        physical: bool = False,
        area: np.ndarray | None = None,
        climatology: np.ndarray | None = None,
    ) -> None:
        """`scales` are the neighbourhoods of the fractions skill score. `lpips` gives a forecast's distances [T].

        Sharpness needs frames `on_grid`. With several `variables`, the frames come from `variables.along_time`,
        and `data_range` is [T]. Maps of `physical` values also get the RMSE and the bias, and with a `climatology`
        [T,H,W,C] the anomaly correlation. The cells' relative `area` [H,1,1] weights every sum over cells.
        """
        self._has_edges = on_grid and max(frames.shape[1:3]) > 1
        self._scales, self._lpips = scales if min(frames.shape[1:3]) > 1 else (), lpips
        self.valid = np.isfinite(frames)
        self._raw, self.frames = frames, np.where(self.valid, frames, 0).astype("float64")
        self._area, self._physical, self._climatology = area, physical, climatology
        self.counts = self._sum(self.valid)
        self._range, self._thresholds, self._variables = data_range, thresholds, variables
        self._ssim_ranges: dict[str, float | np.ndarray] = {}
        if min(frames.shape[1:3]) >= WINDOW:
            self._ssim_ranges["ssim"] = np.reshape(data_range, (-1, 1, 1, 1))
            if picture:
                self._ssim_ranges["ssim_openstl"] = 2.0
            self._valid_windows = _local_mean(self.valid.astype("float64")) > 1 - 1e-6
            self._mean = _local_mean(self.frames)
            self._variance = _local_mean(self.frames**2) - self._mean**2
        self._truth_energy = self._neighbour_energy(self.frames)

    def _sum(self, cells: np.ndarray) -> np.ndarray:
        """[T,H,W,C] -> [T]. The cells that are not scored must be 0."""
        return (cells if self._area is None else cells * self._area).sum(axis=_CELLS)

    def score(self, forecast: np.ndarray) -> dict[str, np.ndarray]:
        """[2,T] for each score of one forecast [T,H,W,C]."""
        masked = np.where(self.valid, forecast, 0).astype("float64")
        error = masked - self.frames
        cells, scored = forecast[0].size, self.counts > 0
        squares, distances = self._sum(np.square(error)), self._sum(np.abs(error))
        relative = squares / np.where(scored, self.counts, 1) / self._range**2
        scores = {
            "mse": _ratio(squares * cells, self.counts),
            "mse_pixel": _ratio(squares, self.counts),
            "mae": _ratio(distances * cells, self.counts),
            "mae_pixel": _ratio(distances, self.counts),
            "psnr": _ratio(-10 * np.log10(np.maximum(relative, 10 ** (-MOST_DECIBELS / 10))) * scored, scored),
        }
        if self._physical:
            scores |= {"rmse": scores["mse_pixel"], "bias": _ratio(self._sum(error), self.counts)}
        if self._climatology is not None:
            scores["acc"] = self._anomaly_correlation(masked, self._climatology)
        scores.update(self._ssim(masked))
        if self._has_edges:
            scores["sharpness"] = _ratio(self._neighbour_energy(masked), self._truth_energy)
        if self._lpips:
            scores["lpips"] = _ratio(self._lpips(masked) * scored, scored)
        for threshold in self._thresholds:
            predicted, observed = self._reach(forecast, threshold), self._reach(self._raw, threshold)
            scores[f"csi_{threshold:g}"] = _ratio(self._sum(predicted & observed), self._sum(predicted | observed))
            for scale in self._scales:
                one, other = (
                    uniform_filter(cells.astype("float64"), (1, scale, scale, 1), mode="constant")
                    for cells in (predicted, observed)
                )
                scores[f"fss_{threshold:g}_{scale}"] = _ratio(self._sum(2 * one * other), self._sum(one**2 + other**2))
        return scores

    def _anomaly_correlation(self, forecast: np.ndarray, climatology: np.ndarray) -> np.ndarray:
        """Uncentred, of each map. It is undefined for the climatology itself."""
        ours, real = (np.where(self.valid, frames - climatology, 0) for frames in (forecast, self.frames))
        norms = np.sqrt(self._sum(ours**2) * self._sum(real**2))
        return _ratio(self._sum(ours * real) / np.where(norms > 0, norms, 1), norms > 0)

    def brier(self, samples: np.ndarray) -> dict[str, np.ndarray]:
        """The squared error of the share of samples [S,T,H,W,C] that reach each threshold."""
        errors = {
            f"brier_{value:g}": self._reach(samples, value).mean(axis=0) - self._reach(self._raw, value)
            for value in self._thresholds
        }
        return {name: _ratio(self._sum(np.square(error)), self.counts) for name, error in errors.items()}

    def _reach(self, frames: np.ndarray, threshold: float) -> np.ndarray:
        return reaches(frames, threshold) & self.valid

    def score_ensemble(self, samples: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
        """Scores samples [S,T,H,W,C] as `sample_mean` and, for several, `ensemble_mean`, `best_of_n` and `ensemble`."""
        each, count = [self.score(sample) for sample in samples], len(samples)
        found = {"sample_mean": {name: np.mean([scores[name] for scores in each], axis=0) for name in each[0]}}
        if count == 1:
            return found
        found["ensemble_mean"], together = self.score_together(samples)
        ranked = (name for name in each[0] if name in _LOWER_IS_BEST + _HIGHER_IS_BEST)
        found["best_of_n"] = {name: self._best(name, np.stack([scores[name] for scores in each])) for name in ranked}
        return found | {"ensemble": together}

    def score_together(self, samples: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """For two or more samples [S,T,H,W,C]: the scores of their mean, and the probabilistic scores."""
        count, mean = len(samples), samples.mean(axis=0, dtype="float64")
        of_mean = self.score(mean)
        spread = sum(np.square(sample - mean) for sample in samples) / (count - 1) * (count + 1) / count
        return of_mean, {
            "crps": _ratio(self._sum(np.where(self.valid, fair_crps(samples, self.frames), 0)), self.counts),
            "spread_skill": _ratio(self._sum(np.where(self.valid, spread, 0)), of_mean["mse_pixel"][0]),
        } | self.brier(samples)

    def _best(self, name: str, ratios: np.ndarray) -> np.ndarray:
        """[S,2,T] -> [2,T], from the sample that does best in each variable."""
        totals = ratios[:, 0].reshape(len(ratios), self._variables, -1).sum(axis=-1)
        best = totals.argmin(axis=0) if name in _LOWER_IS_BEST else totals.argmax(axis=0)
        return np.take_along_axis(ratios, best.repeat(ratios.shape[-1] // self._variables)[None, None], axis=0)[0]

    def _ssim(self, forecast: np.ndarray) -> dict[str, np.ndarray]:
        """Wang et al. (2004) with scikit-image's defaults, over the windows that have no missing cell."""
        if not self._ssim_ranges:
            return {}
        mean, unbiased = _local_mean(forecast), WINDOW**2 / (WINDOW**2 - 1)
        product, powers = 2 * mean * self._mean, mean**2 + self._mean**2
        covariance = unbiased * (2 * _local_mean(forecast * self.frames) - product)
        variances = unbiased * (_local_mean(forecast**2) - mean**2 + self._variance)
        windows, scores = self._valid_windows.sum(axis=_CELLS), {}
        for name, data_range in self._ssim_ranges.items():
            c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
            local = (product + c1) * (covariance + c2) / ((powers + c1) * (variances + c2))
            scores[name] = _ratio((local * self._valid_windows).sum(axis=_CELLS) / np.maximum(windows, 1), windows > 0)
        return scores

    def _neighbour_energy(self, frames: np.ndarray) -> np.ndarray:
        down = np.square(np.diff(frames, axis=1)) * (self.valid[:, 1:] & self.valid[:, :-1])
        across = np.square(np.diff(frames, axis=2)) * (self.valid[:, :, 1:] & self.valid[:, :, :-1])
        return down.sum(axis=_CELLS) + across.sum(axis=_CELLS)


def _local_mean(frames: np.ndarray) -> np.ndarray:
    """Means of the windows that lie wholly inside a frame: [T,H,W,C] -> [T,H-6,W-6,C]."""
    edge = WINDOW // 2
    means = [
        cv2.blur(np.ascontiguousarray(plane).reshape(-1, frames.shape[2]), (WINDOW, WINDOW))
        for plane in np.moveaxis(frames, -1, 0)
    ]
    return np.stack(means, axis=-1).reshape(frames.shape)[:, edge:-edge, edge:-edge]
