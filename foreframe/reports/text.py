"""The content of evaluation.json in words and tables, for the terminal and the pages."""

from collections.abc import Mapping

from foreframe.evaluation import score_names
from foreframe.evaluation.verdicts import BASELINES, Scores, crps_of, is_ensemble, verdicts

POOLED = "variables pooled in standard deviations"
_TABLES_PRINTED = 6  # With more variables, the terminal gets only their CRPS.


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
    """Every row of the table under its label, with a CRPS wherever it has one."""
    count, model = scores["samples"], scores["model"]
    if count == 1:
        rows = {"model: one sample": model["sample_mean"] | {"crps": crps_of(model["sample_mean"])}}
    else:
        rows = {
            f"model: mean of {count} samples' scores": model["sample_mean"],
            f"model: ensemble mean of {count}": model["ensemble_mean"] | {"crps": model["ensemble"]["crps"]},
            f"model: best of {count}": model["best_of_n"],
        }
    return rows | {label: {**row, "crps": crps_of(row)} for label, row in _baselines(scores).items()}


def _baselines(scores: Scores) -> dict[str, Scores]:
    return {label: scores["baselines"][name] for name, label in BASELINES.items() if name in scores["baselines"]}


def variables(scores: Scores) -> dict[str, Scores]:
    """The scores of each of several variables, in the form of the whole. Empty if there is one."""
    shared = {key: value for key, value in scores.items() if key not in ("variables", "conditioning", "ar1")}
    return {name: shared | own for name, own in scores.get("variables", {}).items()}


def columns(rows: Mapping[str, Scores]) -> list[str]:
    """The scores that `table` shows."""
    first, *others = (name for name in score_names.shown(next(iter(rows.values()))) if name != "crps")
    return [first, "crps", *others]


def table(rows: Mapping[str, Scores]) -> list[list[str]]:
    """A header, and a row for each forecast. The first score comes with its interval."""
    names = columns(rows)
    header = ["", *map(score_names.short, names)]
    if any(len(set(row[names[0]]["interval"])) > 1 for row in rows.values()):
        header[1] += " (95% interval)"
    body = []
    for label, row in rows.items():
        others = [number(row[name]["value"]) if name in row else "-" for name in names[1:]]
        body.append([label, with_interval(row[names[0]]), *others])
    return [header, *body]


def by_variable(models: Mapping[str, Scores]) -> list[list[str]]:
    """The CRPS of each variable in its own units, for some models of the same clips and for the baselines."""
    first = next(iter(models.values()))
    cells = [["CRPS of each variable", *models, *_baselines(first)]]
    for name, own in first["variables"].items():
        rows = [*(_model(scores["variables"][name]) for scores in models.values()), *_baselines(own).values()]
        cells.append([name, *(number(crps_of(row)["value"]) for row in rows)])
    return cells


def _model(scores: Scores) -> Scores:
    """The scores that verdicts rest on: the mean's, and the CRPS."""
    model = scores["model"]
    return model.get("ensemble_mean", model["sample_mean"]) | model.get("ensemble", {})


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
    scale = "in the data's units" if _of_fields(scores) else f"data range {number(scores['data_range'])}"
    return f"{clips(scores)}, {frames}, {step}{POOLED if 'variables' in scores else scale}"


def _of_fields(scores: Scores) -> bool:
    return "rmse" in scores["model"]["sample_mean"]


def clips(scores: Scores) -> str:
    """How many clips were scored, of which split, and of which data unless it is the run's own."""
    split = f"{scores['split']} " if scores.get("split", "all") != "all" else ""
    other = f" of other data than the run's ({scores['data']})" if scores.get("other_data") else ""
    part = f" (their middle {scores['middle']} pixels)" if scores.get("middle") else ""
    passes = f", drawn in {scores['passes']} passes" if scores.get("passes") else ""
    return f"{scores['clips']} {split}clip{'' if scores['clips'] == 1 else 's'}{part}{other}{passes}"


def provenance(scores: Scores) -> list[str]:
    """What is known of the clips' independence from training, and what was not scored."""
    lines = []
    if scores.get("held_out"):
        lines.append("The run's record shows that these clips were never trained on.")
    if frames := scores.get("left_out"):
        lines.append(f"Not scored for having been trained on: {frames:,} frame{'' if frames == 1 else 's'}.")
    if share := scores.get("not_forecast"):
        each = ", ".join(f"{100 * own:.3g}% in {name}" for name, own in scores.get("empty", {}).items())
        reason = f"a forecast is empty there: {each}" if each else "the forecast is NaN there"
        lines.append(f"{100 * share:.3g}% of the cells were left out of every score, since {reason}.")
    return lines


def ensemble_lines(scores: Scores) -> list[str]:
    """The CRPS beside that of the strongest ensemble baseline, the spread, and the Brier scores."""
    lines, ensemble = [], scores["model"].get("ensemble", {})
    if ensemble:
        lines.append(
            f"Ensemble of {scores['samples']}: fair CRPS {with_interval(ensemble['crps'])}, "
            f"spread/skill {with_interval(ensemble['spread_skill'])}; 1 is right, and near 0 the samples are all alike."
        )
    for name in (name for name in ensemble if name.startswith("brier")):
        others = "".join(f"; {label} {number(row[name]['value'])}" for label, row in _baselines(scores).items())
        lines.append(f"{score_names.short(name)}, where lower is better: {with_interval(ensemble[name])}{others}.")
    ensembles = {name: row["crps"]["value"] for name, row in scores["baselines"].items() if "crps" in row}
    if ensembles and all(ensembles.values()):
        best = min(ensembles, key=ensembles.__getitem__)
        ratio, difference = crps_of(_model(scores))["value"] / ensembles[best], scores["differences"][best]["crps"]
        lines.append(
            f"The model's CRPS is {ratio:.3g} times that of the best ensemble baseline, the {BASELINES[best]}: "
            f"a difference of {with_interval(difference)}."
        )
    return lines


def findings(scores: Scores) -> list[str]:
    """The lines below the table: ensemble scores, the effect of conditioning, distances and verdicts."""
    lines = ensemble_lines(scores)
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
    lines = [heading(scores), *provenance(scores), "", *aligned(table(rows)), ""]
    for name in ("rmse" if _of_fields(scores) else "mse", "crps"):
        lines += [*aligned(by_lead(rows, name)), ""]
    if each := variables(scores):
        for name, own in each.items() if len(each) <= _TABLES_PRINTED else ():
            lines += [variable_heading(name, own), *aligned(table(forecasts(own))), *ensemble_lines(own), ""]
        lines += [*aligned(by_variable({"model": scores})), ""]
    return lines + findings(scores)


def variable_heading(name: str, scores: Scores) -> str:
    """The title of one variable's table."""
    scale = "" if _of_fields(scores) else f", data range {number(scores['data_range'])}"
    return f"{name}, in its own units{scale}"


def closing_lines(scores: Scores) -> list[str]:
    """The short summary that ends training: the model's errors beside the baselines'."""
    single = scores["model"]["sample_mean"]
    rows = {"model": single | {"crps": crps_of(_model(scores))}} | _baselines(scores)
    cells = [
        [
            f"  {label}",
            number(row["mse"]["value"]),
            f"({number(row['mse_pixel']['value'])} a pixel)",
            f"CRPS {number(crps_of(row)['value'])}",
        ]
        for label, row in rows.items()
    ]
    title = f"Squared error of a frame, on {clips(scores)}{f', {POOLED}' if 'variables' in scores else ''}:"
    return [title, *aligned(cells), *_ar1(scores), *_diversity(scores), *verdicts(scores)]


def _diversity(scores: Scores) -> list[str]:
    if not is_ensemble(scores):
        return []
    model = scores["model"]
    best, mean, spread = model["best_of_n"]["mse"], model["ensemble_mean"]["mse"], model["ensemble"]["spread_skill"]
    return [
        f"The model's squared error is that of single samples, and they differ "
        f"(spread/skill {spread['value']:.2f}; 1 is right). "
        f"The best of {scores['samples']} scores {number(best['value'])}, and their mean {number(mean['value'])}."
    ]
