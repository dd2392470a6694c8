"""Ensemble diagnostics: rank histograms, reliability diagrams and power spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foreframe.utils.thresholds import reaches


def rank_counts(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The rank histogram [S+1] of the truth among samples [S,...], in cells. A tie is shared among its ranks.

    Cells in which all are equal, such as dry ones, say nothing and are left out.
    """
    count = len(samples)
    below, equal = (samples < truth).sum(axis=0), (samples == truth).sum(axis=0)
    informative = np.isfinite(truth) & (equal < count)
    below, ranks = below[informative], equal[informative] + 1
    steps = np.bincount(below, 1 / ranks, count + 2) - np.bincount(below + ranks, 1 / ranks, count + 2)
    return np.maximum(np.cumsum(steps)[:-1], 0)


def reliability_counts(samples: np.ndarray, truth: np.ndarray, threshold: float) -> np.ndarray:
    """[2,S+1]: the cells in which 0 to S samples reach the threshold, and those of them in which the truth does."""
    valid = np.isfinite(truth)
    reaching, reached = reaches(samples, threshold).sum(axis=0)[valid], reaches(truth[valid], threshold)
    return np.stack([np.bincount(reaching, weights, len(samples) + 1) for weights in (None, reached)])


def power_spectrum(frame: np.ndarray) -> np.ndarray:
    """The radially averaged power spectrum of [H,W,C], by wavenumber and averaged over channels."""
    height, width = frame.shape[:2]
    power = np.square(np.abs(np.fft.fft2(frame.astype("float64"), axes=(0, 1)))).mean(axis=-1) / (height * width)
    rings = np.hypot(np.fft.fftfreq(height, 1 / height)[:, None], np.fft.fftfreq(width, 1 / width)).round().astype(int)
    count = (max(height, width) + 1) // 2
    return np.bincount(rings.ravel(), power.ravel())[:count] / np.bincount(rings.ravel())[:count]


class Diagnostics:
    """Accumulates over clips. Spectra are taken at the last lead time, from clips of the same size as the first."""

    def __init__(self, thresholds: Sequence[float]) -> None:
        self._reliability: dict[float, Any] = dict.fromkeys(thresholds, 0)
        self._ranks: Any = 0
        self._spectra: Any = 0
        self._frames, self._size = 0, tuple[int, ...]()

    def add(self, samples: np.ndarray, truth: np.ndarray) -> None:
        """Takes samples [S,T,H,W,C] and the truth [T,H,W,C], in which NaN marks cells that are not scored."""
        if len(samples) > 1:
            self._ranks += rank_counts(samples, truth)
            for threshold in self._reliability:
                self._reliability[threshold] += reliability_counts(samples, truth, threshold)
        valid, self._size = np.isfinite(truth[-1]), self._size or truth.shape[1:3]
        if valid.any() and truth.shape[1:3] == self._size and min(self._size) > 2:
            frames = [np.where(valid, frame, frame[valid].mean()) for frame in (truth[-1], samples[0, -1])]
            self._spectra += np.stack([power_spectrum(frame) for frame in frames])
            self._frames += 1

    def summary(self) -> dict[str, Any]:
        """Those of `rank_histogram`, `reliability` and `power_spectrum` that these forecasts have."""
        found: dict[str, Any] = {}
        if total := np.sum(self._ranks):
            found["rank_histogram"] = (self._ranks / total).tolist()
        for threshold, counts in self._reliability.items():
            if np.ndim(counts):
                cells, reached = counts.tolist()
                found.setdefault("reliability", {})[f"{threshold:g}"] = {
                    "forecast": np.linspace(0, 1, len(cells)).tolist(),
                    "observed": [hits / every if every else None for every, hits in zip(cells, reached, strict=True)],
                    "cells": cells,
                }
        if self._frames:
            truth, sample = (self._spectra / self._frames).tolist()
            found["power_spectrum"] = {"truth": truth, "sample": sample}
        return found
