"""The scores of several runs on the same clips, as the rows of a paper's table."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foreframe.config.settings import MAY_CHANGE
from foreframe.evaluation import variables
from foreframe.evaluation.bootstrap import Draws, difference, summarise
from foreframe.evaluation.metrics import fair_crps
from foreframe.evaluation.score_names import OF_FIELDS
from foreframe.evaluation.scoring import Result
from foreframe.evaluation.verdicts import BASELINES, crps_of
from foreframe.inference.cases import Selection, cases
from foreframe.inference.trained import Trained
from foreframe.runs.folder import Config

Values = Mapping[str, Draws]  # Each score of one forecast.


def seed_groups(runs: Mapping[str, Trained]) -> dict[str, list[str]]:
    """Maps each row's label to the names of its runs. Runs that differ only in their seed share a row."""
    groups: list[tuple[Any, dict[int, str]]] = []
    for name, run in runs.items():
        settings = {key: value for key, value in run.config.settings.flat().items() if key not in MAY_CHANGE}
        seed, recipe = settings.pop("seed"), (settings, run.checkpoint.step, run.config.fingerprint)
        members = next((found for other, found in groups if other == recipe and seed not in found), None)
        if members is None:
            groups.append((recipe, members := {}))
        members[seed] = name
    rows: dict[str, list[str]] = {}
    for names in (list(members.values()) for _, members in groups):
        label = f"{names[0]} (step {runs[names[0]].checkpoint.step})"
        if len(names) > 1:
            label = f"{_common_prefix(names) or names[0]} ({len(names)} seeds)"
        rows[f"{names[0]} ({len(names)} seeds)" if label in rows else label] = names
    return rows


def _common_prefix(names: Sequence[str]) -> str:
    """The common prefix without any word for the seed: `2d` for `2d-seed1` and `2d-seed2`."""
    return re.sub(r"[-_ /]*(seed)?[-_ /=]*$", "", os.path.commonprefix(names))  # noqa: RUF071 (names, not paths)


def crps(clips: Selection, forecaster: Any, config: Config, **drawing: int) -> float:
    """Of a pixel, and with several variables in their standard deviations. `drawing` is as for `cases`."""
    totals, counts, truths = 0.0, 0, []
    for case in cases(clips, forecaster, **drawing):
        errors = fair_crps(case.samples, case.truth) if len(case.samples) > 1 else np.abs(case.samples[0] - case.truth)
        totals, counts = totals + np.nansum(errors, axis=(0, 1, 2)), counts + np.isfinite(case.truth).sum()
        truths.append(case.truth[-1:].copy())
    several = variables.are_several(config.layout.kind, config.layout.channels)
    return float(np.sum(totals / (variables.deviations(truths, config) if several else 1)) / max(counts, 1))


def rows(groups: Mapping[str, Sequence[str]], results: Mapping[str, Result]) -> list[dict[str, Any]]:
    """A row for each group and baseline, with its `name`, `runs` and `scores`.

    A score has the mean over the row's runs, their `deviation`, and its paired `difference` from the first row's.
    """
    found = {label: [_of_model(results[name]) for name in names] for label, names in groups.items()}
    resampled = next(iter(results.values())).resampled
    for name in (name for name in BASELINES if name in resampled):
        found[BASELINES[name]] = [{"crps": crps_of(resampled[name])} | resampled[name]]
    first, table = next(iter(found.values())), []
    for label, members in found.items():
        names = [name for name in first[0] if name in members[0]]
        scores = {name: _cell(name, members, None if members is first else first) for name in names}
        table.append({"name": label, "runs": list(groups.get(label, ())), "scores": scores})
    return table


def _of_model(result: Result) -> Values:
    resampled = result.resampled
    distances = result.scores.get("video_distances", {}).get("forecast_against_real", {})
    known = {name: value for name, value in distances.items() if name != "clips" and value is not None}
    whole = {name: Draws(np.array([[value]]), 1) for name, value in known.items()}
    single = resampled["sample_mean"]
    of_mean = {name: draws for name, draws in resampled.get("ensemble_mean", {}).items() if name in OF_FIELDS}
    return {"crps": single["mae_pixel"]} | single | of_mean | resampled.get("ensemble", {}) | whole


def _cell(name: str, members: Sequence[Values], first: Sequence[Values] | None) -> dict[str, Any]:
    def mean(group: Sequence[Values]) -> Draws:
        return Draws(np.mean([one[name].values for one in group], axis=0), min(one[name].units for one in group))

    cell = summarise(mean(members), name)
    if len(members) > 1 and cell["value"] is not None:
        cell["deviation"] = float(np.std([one[name].values[0, 0] for one in members], ddof=1))
    if first:
        cell["difference"] = difference(mean(members), mean(first))
    return cell
