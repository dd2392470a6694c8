"""The content of evaluation.json in words and tables, for the terminal and the pages."""

from collections.abc import Mapping

from foreframe.reports import score_names
from foreframe.reports.verdicts import BASELINES, Scores, is_ensemble, verdicts


def number(value: float | None) -> str:
    """Four significant digits, or a whole number from 10,000 on. An undefined value is a dash."""
    if value is None:
        return "-"
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"


def with_interval(score: Scores) -> str:
    """A score as `value (low to high)`, or the value alone if it has no interval, or one of no width."""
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
    header = ["", *map(score_names.short, names)]
    if any(len(set(row[names[0]]["interval"])) > 1 for row in rows.values()):
        header[1] += " (95% interval)"
    body = []
    for label, row in rows.items():
        others = [number(row[name]["value"]) if name in row else "-" for name in names[1:]]
        body.append([label, with_interval(row[names[0]]), *others])
    return [header, *body]


def by_lead(rows: Mapping[str, Scores], name: str) -> list[list[str]]:
    """One score of the forecasts that have it, at up to ten evenly spread lead times."""
    values = {label: row[name]["by_lead"] for label, row in rows.items() if name in row}
    leads = sorted({round(i * (len(next(iter(values.values()))) - 1) / 9) for i in range(10)})
    header = [f"{score_names.short(name)} by lead time", *(f"+{lead + 1}" for lead in leads)]
    return [header, *([label, *(number(found[lead]) for lead in leads)] for label, found in values.items())]


def aligned(cells: list[list[str]]) -> list[str]:
    """A line for each row of cells, padded so that the columns line up on the left."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def heading(scores: Scores) -> str:
    """One line that says what was scored: the clips, their length, the step and the data range."""
    step = f"step {scores['step']}, " if "step" in scores else ""
    frames = f"{scores['context']}+{scores['horizon']} frames"
    return f"{clips(scores)}, {frames}, {step}data range {number(scores['data_range'])}"


def clips(scores: Scores) -> str:
    """How many were scored, of which split, and of which data unless it is the run's own."""
    split = f"{scores['split']} " if scores.get("split", "all") != "all" else ""
    other = f" of other data than the run's ({scores['data']})" if scores.get("other_data") else ""
    part = f" (their middle {scores['middle']} pixels)" if scores.get("middle") else ""
    passes = f", drawn in {scores['passes']} passes" if scores.get("passes") else ""
    return f"{scores['clips']} {split}clip{'' if scores['clips'] == 1 else 's'}{part}{other}{passes}"


def findings(scores: Scores) -> list[str]:
    """What does not fit in the table."""
    lines = []
    if ensemble := scores["model"].get("ensemble"):
        lines.append(
            f"Ensemble of {scores['samples']}: fair CRPS {with_interval(ensemble['crps'])}, "
            f"spread/skill {with_interval(ensemble['spread_skill'])}; 1 is right, and near 0 the samples are all alike."
        )
        for name in (name for name in ensemble if name.startswith("brier")):
            others = "".join(
                f"; {BASELINES[key]} {number(row[name]['value'])}" for key, row in scores["baselines"].items()
            )
            lines.append(f"{score_names.short(name)}, where lower is better: {with_interval(ensemble[name])}{others}.")
    if effect := scores.get("conditioning"):
        lines.append(
            f"Under another clip's actions or conditioning, the squared error is {with_interval(effect['ratio'])} "
            "times as large; at 1 they would not matter."
        )
    distances = scores.get("video_distances", {})
    if "skipped" in distances:
        lines.append(distances["skipped"])
    for side in ("forecast_against_real", "real_against_real"):
        if found := distances.get(side):
            values = [f"{score_names.short(name)} {number(value)}" for name, value in found.items() if name != "clips"]
            lines.append(f"{side.replace('_', ' ').capitalize()}, {found['clips']} clips a side: {', '.join(values)}.")
    return lines + _ar1(scores) + verdicts(scores)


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
    return [heading(scores), "", *aligned(table(rows)), "", *aligned(by_lead(rows, "mse")), "", *findings(scores)]


def closing_lines(scores: Scores) -> list[str]:
    """The short summary that ends training: the model's squared error beside the baselines'."""
    rows = {"model": scores["model"]["sample_mean"]} | {BASELINES[n]: row for n, row in scores["baselines"].items()}
    cells = [
        [f"  {label}", number(row["mse"]["value"]), f"({number(row['mse_pixel']['value'])} a pixel)"]
        for label, row in rows.items()
    ]
    title = f"Squared error of a frame, on {clips(scores)}:"
    return [title, *aligned(cells), *_ar1(scores), *_diversity(scores), *verdicts(scores)]


def _diversity(scores: Scores) -> list[str]:
    if not is_ensemble(scores):
        return []
    model = scores["model"]
    best, mean, spread = model["best_of_n"]["mse"], model["ensemble_mean"]["mse"], model["ensemble"]["spread_skill"]
    return [
        f"Those are single samples, and samples differ (spread/skill {spread['value']:.2f}; 1 is right). "
        f"The best of {scores['samples']} scores {number(best['value'])}, and their mean {number(mean['value'])}."
    ]
