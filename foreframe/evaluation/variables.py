"""Channels that are different variables, and so may have different units. Each is scored by itself."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from foreframe.evaluation.bootstrap import Ratios
from foreframe.inference.cases import Selection
from foreframe.runs.folder import Config
from foreframe.utils.kinds import KINDS

# The power of the variable's unit in a score's numerator and denominator. Scores at thresholds are not pooled.
_POWERS = {"mse": (2, 0), "mse_pixel": (2, 0), "mae": (1, 0), "mae_pixel": (1, 0), "crps": (1, 0)}
_POWERS |= {"psnr": (0, 0), "ssim": (0, 0), "sharpness": (2, 2), "spread_skill": (2, 2)}
_POWERS |= {"rmse": (2, 0), "bias": (1, 0), "acc": (0, 0)}
_MEASURED_CLIPS, _MEASURED_VALUES = 256, 2**26


def are_several(kind: str, channels: int) -> bool:
    """Whether the channels are separate variables. Colours, or the components of a vector, are one variable."""
    return KINDS[kind].separate_channels and channels > 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variables:
    """The variables' names, and statistics [C] in their own units."""

    names: list[str]
    low: np.ndarray
    ranges: np.ndarray
    deviations: np.ndarray

    @classmethod
    def measure(cls, truths: Iterable[np.ndarray], labels: Sequence[str] = ()) -> Self:
        """Measures true frames [...,C] with NaN where missing. A constant variable gets a range and deviation of 1."""
        rows = []
        for truth in truths:
            cells = np.ma.masked_invalid(truth.reshape(-1, truth.shape[-1]).astype("float64"))
            rows.append(np.ma.stack([cells.count(0), cells.min(0), cells.max(0), cells.mean(0), cells.var(0)]))
        counts, lows, highs, means, variances = np.ma.stack(rows, axis=1)
        mean = np.ma.average(means, axis=0, weights=counts)
        deviations = np.ma.sqrt(np.ma.average(variances + (means - mean) ** 2, axis=0, weights=counts)).filled(0)
        ranges = (highs.max(axis=0) - lows.min(axis=0)).filled(0)
        names = list(labels) if len(labels) == len(ranges) else [f"x{number + 1}" for number in range(len(ranges))]
        return cls(
            names=[name if names.count(name) == 1 else f"{name} #{number}" for number, name in enumerate(names)],
            low=lows.min(axis=0).filled(0),
            ranges=np.where(ranges > 0, ranges, 1),
            deviations=np.where(ranges > 0, deviations, 1),
        )

    @classmethod
    def of_run(cls, clips: Selection, config: Config) -> Self | None:
        """Measures these clips. Returns None if the run has only one variable."""
        source, layout = clips.source, clips.source.layout
        if not are_several(layout.kind, layout.channels):
            return None
        count = np.clip(_MEASURED_VALUES // (source.largest * layout.channels * layout.horizon), 2, _MEASURED_CLIPS)
        batches = (source.clips(clips.windows, [n]) for n in sorted(clips.numbers)[:: -(-len(clips.numbers) // count)])
        frames = (
            clip.frames if clip.mask is None else np.where(clip.mask > 0, clip.frames, np.nan) for clip in batches
        )
        return cls.measure((one[:, layout.context :] for one in frames), config.labels)._with_training_deviations(
            config
        )

    def _with_training_deviations(self, config: Config) -> Self:
        """Takes the standard deviations of the training clips, unless the run stores only those of logarithms."""
        if config.scaling.log_scale or "frames" not in config.scaling.moments:
            return self
        return dataclasses.replace(self, deviations=np.array(config.scaling.moments["frames"][1]))

    def pooled(self, forecasts: Ratios) -> Ratios:
        """Ratios [2,C*T] of `along_time` frames -> [2,T] of all variables together, each standardised."""

        def pool(name: str, ratio: np.ndarray) -> np.ndarray:
            scales = self.deviations[:, None] ** np.array(_POWERS[name])[:, None, None]
            summed = (ratio.reshape(2, len(self.names), -1) / scales).sum(axis=1)
            return summed * [[len(self.names)], [1]] if name in ("mse", "mae") else summed

        return {
            forecast: {name: pool(name, ratio) for name, ratio in scores.items() if name in _POWERS}
            for forecast, scores in forecasts.items()
        }


def along_time(frames: np.ndarray) -> np.ndarray:
    """[...,T,H,W,C] -> [...,C*T,H,W,1]: joins the variables along time, so that one pass scores them all."""
    return np.moveaxis(frames, -1, -4).reshape(*frames.shape[:-4], -1, *frames.shape[-3:-1], 1)


def deviations(truths: Iterable[np.ndarray], config: Config) -> np.ndarray:
    """The standard deviations [C] by which the errors of several variables are divided before they are summed."""
    return Variables.measure(truths)._with_training_deviations(config).deviations
