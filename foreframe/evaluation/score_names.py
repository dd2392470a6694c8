"""What each score is called, and which way it is better."""

from collections.abc import Iterable
from typing import NamedTuple

LOWER, HIGHER, ONE, ZERO = "lower is better", "higher is better", "1 is best", "0 is best"
OF_FIELDS = ("rmse", "bias", "acc")  # Only maps of physical values have these,
_OF_PICTURES = ("mse", "mse_pixel", "mae", "psnr", "ssim")  # and tables of such maps leave these out.


class _Score(NamedTuple):
    short: str  # With a {} for each number that follows its name in evaluation.json, as in csi_0.5.
    words: str
    better: str


_SCORES = {
    "mse": _Score("MSE/frame", "Squared error of a frame", LOWER),
    "mse_pixel": _Score("MSE/pixel", "Squared error of a pixel", LOWER),
    "mae": _Score("MAE/frame", "Absolute error of a frame", LOWER),
    "mae_pixel": _Score("MAE/pixel", "Absolute error of a pixel", LOWER),
    "rmse": _Score("RMSE", "Root of the mean squared error", LOWER),
    "bias": _Score("bias", "Forecast minus truth, on average", ZERO),
    "acc": _Score("ACC", "Correlation of the departures from climatology", HIGHER),
    "psnr": _Score("PSNR", "Signal over error, in decibels", HIGHER),
    "ssim": _Score("SSIM", "Likeness of structure", HIGHER),
    "ssim_openstl": _Score("SSIM (OpenSTL)", "The same on OpenSTL's scale", HIGHER),
    "sharpness": _Score("sharpness", "Fine detail, over the truth's", ONE),
    "lpips": _Score("LPIPS", "How different it looks", LOWER),
    "csi": _Score("CSI at {}", "Hits over hits, misses and false alarms", HIGHER),
    "fss": _Score("FSS at {}, {} px", "Agreement within a neighbourhood", HIGHER),
    "brier": _Score("Brier at {}", "Error of the forecast chance", LOWER),
    "crps": _Score("CRPS", "Error of the samples as a whole, or of the one forecast", LOWER),
    "spread_skill": _Score("spread/skill", "Variety of the samples, over their error", ONE),
    "fvd": _Score("FVD", "How unlike real video the clips are", LOWER),
    "kvd": _Score("KVD", "The same by a kernel", LOWER),
    "frechet": _Score("frechet distance", "How unlike real clips the features are", LOWER),
    "kernel": _Score("kernel distance", "The same by a kernel", LOWER),
}


def _entry(name: str) -> _Score:
    return _SCORES.get(name) or _SCORES[name.partition("_")[0]]


def short(name: str) -> str:
    """The heading of a score's column."""
    return _entry(name).short.format(*name.split("_")[1:])


def words(name: str) -> str:
    """What it measures, for a reader without the manual."""
    return _entry(name).words


def better(name: str) -> str:
    """`LOWER`, `HIGHER`, `ONE` or `ZERO`."""
    return _entry(name).better


def arrow(name: str) -> str:
    """The arrow with which papers mark the better direction."""
    return {LOWER: "↓", HIGHER: "↑", ONE: "→1", ZERO: "→0"}[better(name)]


def shown(names: Iterable[str]) -> list[str]:
    """Those of a forecast's scores that a table shows, in order."""
    names = list(names)
    if "rmse" not in names:
        return names
    first = [name for name in ("crps", *OF_FIELDS) if name in names]
    return first + [name for name in names if name not in (*first, *_OF_PICTURES)]
