"""The content of evaluation.json in words and tables, for the terminal and the pages."""

from collections.abc import Mapping
from typing import Any

Scores = Mapping[str, Any]
BASELINES = {
    "last_frame": "last frame",
    "all_black": "all black",
    "context_mean": "context mean",
    "optical_flow": "optical flow",
}
_HEADINGS = {
    "mse": "MSE/frame",
    "mse_pixel": "MSE/pixel",
    "mae": "MAE/frame",
    "mae_pixel": "MAE/pixel",
    "psnr": "PSNR",
    "ssim": "SSIM",
    "ssim_openstl": "SSIM (OpenSTL)",
    "sharpness": "sharpness",
}
# The scores in which the model is compared with the baselines.
_HIGHER_IS_BETTER = {"mse": False, "mae": False, "psnr": True, "ssim": True}
_DIVERSE = 0.3  # The spread/skill from which samples are visibly unlike.


def number(value: float | None) -> str:
    """Four significant digits, or a whole number from 10,000 on. An undefined value is a dash."""
    if value is None:
        return "-"
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"


def with_interval(score: Scores) -> str:
    """A score as `value (low to high)`, or the value alone if the interval has no width, as for one clip."""
    low, high = score["interval"]
    value = number(score["value"])
    return value if low == high else f"{value} ({number(low)} to {number(high)})"


def forecasts(scores: Scores) -> dict[str, Scores]:
    """Every row of the table under its label."""
    count = scores["samples"]
    labels = {
        "sample_mean": f"model: mean of {count} samples' scores" if count > 1 else "model: one sample",
        "ensemble_mean": f"model: ensemble mean of {count}",
        "best_of_n": f"model: best of {count}",
    }
    rows = {label: scores["model"][name] for name, label in labels.items() if name in scores["model"]}
    return rows | {label: scores["baselines"][name] for name, label in BASELINES.items() if name in scores["baselines"]}


def table(rows: Mapping[str, Scores]) -> list[list[str]]:
    """A header, and a row for each forecast. The first score comes with its interval."""
    names = list(next(iter(rows.values())))
    header = ["", *(_HEADINGS.get(name) or name.replace("csi_", "CSI at ") for name in names)]
    header[1] += " (95% interval)"
    body = []
    for label, row in rows.items():
        others = [number(row[name]["value"]) if name in row else "-" for name in names[1:]]
        body.append([label, with_interval(row[names[0]]), *others])
    return [header, *body]


def aligned(cells: list[list[str]]) -> list[str]:
    """A line for each row of cells, padded so that the columns line up on the left."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def heading(scores: Scores) -> str:
    """One line that says what was scored: the clips, their length, the step and the data range."""
    return (
        f"{scores['clips']} {scores['split']} clips, {scores['context']}+{scores['horizon']} frames, "
        f"step {scores['step']}, data range {number(scores['data_range'])}"
    ).replace(" all clips", " clips")


def _is_ensemble(scores: Scores) -> bool:
    """Whether the samples differ on purpose, which makes one sample's error the wrong measure of the model."""
    model = scores["model"]
    return "ensemble" in model and (model["ensemble"]["spread_skill"]["value"] or 0) >= _DIVERSE


def verdicts(scores: Scores) -> list[str]:
    """Says in which scores, if any, the model does worse than a forecast that needs no training.

    An ensemble is judged by the squared error of its mean, and by its CRPS, which for a baseline is the MAE.
    """
    model = scores["model"]
    # The model's score, and the name of the baseline's, under the words for it.
    contests = {key.upper(): (model["sample_mean"].get(key), key) for key in _HIGHER_IS_BETTER}
    if _is_ensemble(scores):
        contests = {
            "CRPS": (model["ensemble"]["crps"], "mae_pixel"),
            "the MSE of its mean": (model["ensemble_mean"]["mse"], "mse"),
        }
    lines = []
    for name, label in BASELINES.items():
        theirs = scores["baselines"].get(name, {})
        lost = [words for words, (ours, key) in contests.items() if key in theirs and _loses(ours, theirs[key], key)]
        if lost:
            lines.append(f"The model loses to the {label.replace(' ', '-')} forecast in {', '.join(lost)}.")
    judged = f", as an ensemble: in {' and '.join(contests)}" if _is_ensemble(scores) else ""
    return lines or [f"The model beats every baseline{judged}."]


def _loses(ours: Scores, theirs: Scores, key: str) -> bool:
    if ours["value"] is None or theirs["value"] is None:
        return False
    return (ours["value"] < theirs["value"]) == _HIGHER_IS_BETTER.get(key, False)


def findings(scores: Scores) -> list[str]:
    """What does not fit in the table."""
    lines = []
    if ensemble := scores["model"].get("ensemble"):
        lines.append(
            f"Ensemble of {scores['samples']}: fair CRPS {with_interval(ensemble['crps'])}, "
            f"spread/skill {with_interval(ensemble['spread_skill'])}; 1 is right, and near 0 the samples are all alike."
        )
    distances = scores.get("video_distances", {})
    if "skipped" in distances:
        lines.append(distances["skipped"])
    for side in ("forecast_against_real", "real_against_real"):
        if found := distances.get(side):
            values = [f"{_distance_label(name)} {number(value)}" for name, value in found.items() if name != "clips"]
            lines.append(f"{side.replace('_', ' ').capitalize()}, {found['clips']} clips a side: {', '.join(values)}.")
    return lines + _ar1(scores) + verdicts(scores)


def _distance_label(name: str) -> str:
    """Names of three letters are abbreviations, such as FVD."""
    return name.upper() if len(name) == 3 else f"{name} distance"


def _ar1(scores: Scores) -> list[str]:
    rows = [
        [
            f"AR-1 {name}",
            " ".join(f"{value:.2f}" for value in fit["coefficients"]),
            f"noise correlation {fit['noise_correlation']:.2f}",
            f"deviation {fit['noise_deviation']:.2f}",
        ]
        for name, fit in scores.get("ar1", {}).items()
    ]
    return aligned(rows)


def full_report(scores: Scores) -> list[str]:
    """The lines of a whole evaluation: heading, table of scores, error by lead time and findings."""
    rows = forecasts(scores)
    leads = sorted({round(i * (scores["horizon"] - 1) / 9) for i in range(10)})
    by_lead = [["MSE/frame by lead time", *(f"+{lead + 1}" for lead in leads)]]
    by_lead += [[label, *(number(row["mse"]["by_lead"][lead]) for lead in leads)] for label, row in rows.items()]
    return [heading(scores), "", *aligned(table(rows)), "", *aligned(by_lead), "", *findings(scores)]


def closing_lines(scores: Scores) -> list[str]:
    """The short summary that ends training: the model's squared error beside the baselines'."""
    rows = {"model": scores["model"]["sample_mean"]} | {BASELINES[n]: row for n, row in scores["baselines"].items()}
    cells = [
        [f"  {label}", number(row["mse"]["value"]), f"({number(row['mse_pixel']['value'])} a pixel)"]
        for label, row in rows.items()
    ]
    title = f"Squared error of a frame, on {scores['clips']} {scores['split']} clips:"
    return [title, *aligned(cells), *_ar1(scores), *_diversity(scores), *verdicts(scores)]


def _diversity(scores: Scores) -> list[str]:
    if not _is_ensemble(scores):
        return []
    model = scores["model"]
    best, mean, spread = model["best_of_n"]["mse"], model["ensemble_mean"]["mse"], model["ensemble"]["spread_skill"]
    return [
        f"Those are single samples, and samples differ (spread/skill {spread['value']:.2f}; 1 is right). "
        f"The best of {scores['samples']} scores {number(best['value'])}, and their mean {number(mean['value'])}."
    ]
