"""The data of the charts in pages and figures, as JSON values: a title, the name of the x axis, and lines."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foreframe.evaluation import score_names
from foreframe.evaluation.verdicts import BASELINES, Scores
from foreframe.runs.folder import Config, MetricsLog

Chart = dict[str, Any]
_BY_LEAD = ("mse", "rmse", "crps", "acc", "ssim", "sharpness", "lpips")
_POINTS = 20_000  # The most points in a curve. A longer log is subsampled.
_OFF_SCALE = 3  # A baseline this many times as far from the ideal as any model does not set the axis.
_CURVES = {
    "loss": "Loss under {}",
    "validation_mse": "Validation MSE of a pixel (lower is better)",
    "validation_crps": "Validation CRPS of a pixel (lower is better)",
    "train_mse": "MSE of a pixel on training clips (lower is better)",
    "sigma": "Smoothing sigma",
    "lr": "Learning rate",
    "plan_diagonal": "Transport plan's mass on its diagonal",
    "marginal_error": "Sinkhorn marginal error",
}


def training(runs: Mapping[str, tuple[Path, Config]], colours: Mapping[str, int] | None = None) -> list[Chart]:
    """Training curves: a chart for each metric and kind of loss, with a line for each run. Nothing is averaged."""
    logs, charts = {name: MetricsLog(folder).read() for name, (folder, _) in runs.items()}, dict[str, Chart]()
    for key, title in _CURVES.items():
        for name, log in logs.items():
            points = np.array([(line["step"], line[key]) for line in log if key in line])
            if len(points) and (key != "sigma" or points[:, 1].any()):
                loss = runs[name][1].settings.loss
                own = title.format(loss.objective + ("" if loss.kernel == "none" else f", smoothed {loss.kernel}"))
                if key.endswith(("_mse", "_crps")) and any("standardised" in line for line in log):
                    own = own.replace("of a pixel", "in standard deviations")
                steps, values = points[:: -math.ceil(len(points) / _POINTS)][::-1].T
                chart = charts.setdefault(own, {"title": own, "axis": "step", "lines": []})
                chart["lines"].append(_line(name, steps, values.tolist()) | {"colour": colours[name] if colours else 0})
    return list(charts.values())


def lead_scores(rows: Mapping[str, Scores]) -> list[str]:
    """Those that are shown against lead time."""
    shown = score_names.shown(name for row in rows.values() for name in row)
    return [name for name in _BY_LEAD if name in shown]


def by_lead(rows: Mapping[str, Scores]) -> list[Chart]:
    """Scores against lead time, with a line for each forecast. `limits` leave out baselines that are far off."""
    charts = []
    for key in lead_scores(rows):
        lines = [
            _line(label, range(1, len(row[key]["by_lead"]) + 1), row[key]["by_lead"])
            | {"colour": colour, "dashed": label in BASELINES.values()}
            for colour, (label, row) in enumerate(rows.items())
            if key in row
        ]
        if any(line["points"] and not line["dashed"] for line in lines):
            title = f"{score_names.words(key)}: {score_names.short(key)} ({score_names.better(key)})"
            ideal = 0 if score_names.better(key) == score_names.LOWER else 1
            charts.append({"title": title, "axis": "lead time", "lines": lines, "limits": _limits(lines, ideal)})
    return charts


def diagnostics(found: Mapping[str, Any], prefix: str = "") -> list[Chart]:
    """The charts of `Diagnostics.summary`. `prefix` goes before each title."""
    charts: list[Chart] = []
    if shares := found.get("rank_histogram"):
        ranks, flat = range(len(shares)), [1 / len(shares)] * len(shares)
        lines = [_line("model", ranks, shares), _line("ideal", ranks, flat) | {"dashed": True}]
        title = "Where the truth ranks (flat is right; high ends mean too little variety)"
        charts.append({"title": title, "axis": "samples below the truth", "lines": lines, "limits": [0, max(shares)]})
    for threshold, curve in found.get("reliability", {}).items():
        chances = curve["forecast"]
        lines = [_line("model", chances, curve["observed"]), _line("ideal", chances, chances) | {"dashed": True}]
        title = f"How often {threshold} was reached (the diagonal is right)"
        charts.append({"title": title, "axis": "forecast chance", "lines": lines})
    if spectra := found.get("power_spectrum"):
        waves = range(1, len(spectra["truth"]))
        lines = [_line(name, waves, [power or None for power in spectra[name][1:]]) for name in ("sample", "truth")]
        title = "Power of coarse to fine detail at the last lead (on the truth is right)"
        charts.append({"title": title, "axis": "waves across the frame", "lines": lines, "log": True})
    return [chart | {"title": prefix + chart["title"]} for chart in charts if chart["lines"][0]["points"]]


def _line(name: str, places: Any, values: Sequence[float | None]) -> dict[str, Any]:
    return {"name": name, "points": [[float(x), y] for x, y in zip(places, values, strict=True) if y is not None]}


def _limits(lines: list[dict[str, Any]], ideal: float) -> list[float]:
    """The limits of the y axis. It sets `beyond` on each line that lies wholly outside them."""
    reach = _OFF_SCALE * max(abs(y - ideal) for line in lines if not line["dashed"] for _, y in line["points"])
    shown = []
    for line in lines:
        if any(abs(y - ideal) <= reach for _, y in line["points"]):
            # A line that only just enters would otherwise be a stub in a corner.
            shown += [y for _, y in line["points"] if abs(y - ideal) <= 2 * reach]
        elif line["points"]:
            line["beyond"] = True
    return [min(shown), max(shown)]
