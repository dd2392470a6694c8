"""Sentences that say whether a model beats the baselines."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from foreframe.evaluation import score_names

Scores = Mapping[str, Any]
BASELINES = {
    "last_frame": "last frame",
    "all_black": "all black",
    "context_mean": "context mean",
    "optical_flow": "optical flow",
    "constant_velocity": "constant velocity",
    "day_before": "day before",
    "climatology": "climatology",
    "flow_ensemble": "flow ensemble",
    "random_walk": "random-walk ensemble",
    "mean_reversion": "mean-reverting ensemble",
    "climate_ensemble": "climate ensemble",
}
FEWEST_UNITS = 5  # Independent sequences or blocks, below which an interval is not trusted.
_DIVERSE = 0.3  # The spread/skill from which samples are visibly unlike.
_BEATS, _LOSES, _TIES, _UNCLEAR = "beats", "loses to", "ties with", "is within the noise of"
_WORST_FIRST = (_LOSES, _TIES, _UNCLEAR)
_NAMED = 8  # The most variables that one line names.


def is_ensemble(scores: Scores) -> bool:
    """Whether the samples differ on purpose, so that the model is judged as an ensemble and not by one sample."""
    model = scores["model"]
    return "ensemble" in model and (model["ensemble"]["spread_skill"]["value"] or 0) >= _DIVERSE


def crps_of(row: Scores) -> Any:
    """A row's CRPS, which for a single forecast is its absolute error."""
    return row["crps"] if "crps" in row else row["mae_pixel"]


def score_pairs(model: Scores, baseline: Scores) -> dict[str, tuple[Any, Any]]:
    """The model's score and the baseline's, for each comparison that a verdict may rest on."""
    single = model["sample_mean"]
    found = {
        "crps": (crps_of(model.get("ensemble", single)), crps_of(baseline)),
        "mse_of_mean": (model.get("ensemble_mean", single)["mse"], baseline["mse"]),
    }
    return found | {key: (single[key], baseline[key]) for key in ("mse", "mae", "psnr", "ssim") if key in baseline}


def verdicts(scores: Scores) -> list[str]:
    """The last lines of a report. The model beats a baseline only if a paired interval on held-out clips says so.

    An ensemble is judged by its CRPS and by the squared error of its mean. A model whose samples are alike is judged by
    four errors against single forecasts, and by CRPS and squared error against ensembles.
    """
    if not scores["baselines"]:
        return []
    if "variables" in scores:
        return _verdicts_by_variable(scores)
    outcomes, reason = _outcomes(scores), _why_no_verdict(scores) or _why_too_little_data(scores)
    lines = [
        f"The model {verb} {_baseline_name(name)} in {', '.join(map(_score_name, keys))}."
        for name, found in outcomes.items()
        for verb in (_LOSES, _TIES, *([] if reason else [_UNCLEAR]))
        if (keys := [key for key in found if found[key] == verb])
    ]
    if reason:
        return [*lines, f"No verdict: {reason}.", *_lost_leads(scores)]
    if not lines:
        lines = [f"The model beats every baseline, the ensembles too, in CRPS and squared error {_evidence(scores)}."]
    return lines + _lost_leads(scores)


def _verdicts_by_variable(scores: Scores) -> list[str]:
    """Each variable is judged by itself, and those with the same result share a line."""
    groups: dict[str, list[str]] = {}
    reason, won = _why_no_verdict(scores), "the model is ahead of all the baselines"
    for name, own in scores["variables"].items():
        outcomes, lacking = _outcomes(own), _why_too_little_data(own)
        by_outcome = {
            verb: [BASELINES[key] for key in reversed(outcomes) if verb in outcomes[key].values()]
            for verb in _WORST_FIRST
        }
        verb = next((verb for verb in _WORST_FIRST if by_outcome[verb]), None)
        said = f"the model {verb} a baseline" if verb else won
        if verb == _LOSES or not (reason or lacking):
            groups.setdefault(said, []).append(f"{name} ({by_outcome[verb][0]})" if verb else name)
        if lacking and not reason:
            groups.setdefault(f"there is no verdict: {lacking}", []).append(name)
    if list(groups) == [won]:
        return [f"The model beats every baseline, the ensembles too, in each variable {_evidence(scores)}."]
    lines = [f"In {_listed(names)}, {said}." for said, names in groups.items()]
    return [*lines, f"No verdict: {reason}."] if reason else lines


def _why_no_verdict(scores: Scores) -> str | None:
    """Why there can be no verdict on these clips, whatever their scores. None if there can."""
    if "differences" not in scores:
        return "an older release made these scores, without ensemble baselines. Run evaluate again"
    split = scores.get("split")
    if split in ("train", "all"):
        return f"the clips of --split={split} are not held out"
    if not scores.get("held_out", True):
        return "these clips are not known to be held out"
    if not any("crps" in row for row in scores["baselines"].values()):
        return "one frame of context is too little to make an ensemble baseline from"
    return None


def _why_too_little_data(scores: Scores) -> str | None:
    units = scores["units"]
    if not units["with_data"]:
        return "the clips hold no data"
    if not units["varying"]:
        return "the truth is one constant value in each clip, as on a dry day"
    if units["varying"] < FEWEST_UNITS:
        which = " in which the truth varies" if units["varying"] < units["with_data"] else ""
        return f"it takes {FEWEST_UNITS} independent sequences or blocks{which}, and there are only {units['varying']}"
    return None


def _evidence(scores: Scores) -> str:
    # Arrays do not tell where their clips came from.
    assumed = "" if "held_out" in scores else ", if they were held out"
    return f"(paired 95% intervals over {scores['units']['with_data']} {scores['units']['kind']}{assumed})"


def _deciding_pairs(scores: Scores, name: str) -> dict[str, tuple[Any, Any]]:
    """The `score_pairs` against one baseline that decide the verdict."""
    baseline = scores["baselines"][name]
    keys: Sequence[str] = ("crps", "mse") if "crps" in baseline else ("mse", "mae", "psnr", "ssim")
    keys = keys[:2] if "rmse" in baseline else keys  # PSNR and SSIM do not suit physical values.
    found = score_pairs(scores["model"], baseline)
    return {key: found[key] for key in (("crps", "mse_of_mean") if is_ensemble(scores) else keys) if key in found}


def _outcomes(scores: Scores) -> dict[str, dict[str, str]]:
    """The outcome for each baseline and score. Without a reliable interval, the model can lose but not win."""
    found: dict[str, dict[str, str]] = {}
    trusted = "differences" in scores and not _why_too_little_data(scores)
    for name in (name for name in BASELINES if name in scores["baselines"]):
        for key, (ours, theirs) in _deciding_pairs(scores, name).items():
            if outcome := _outcome(ours["value"], theirs["value"], key):
                if trusted and None not in (interval := scores["differences"][name][key]["interval"]):
                    unclear = outcome != _TIES and interval[0] <= 0 <= interval[1]
                else:
                    unclear = outcome == _BEATS
                found.setdefault(name, {})[key] = _UNCLEAR if unclear else outcome
    return found


def _outcome(ours: float | None, theirs: float | None, key: str) -> str | None:
    if ours is None or theirs is None:
        return None
    if math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-30):
        return _TIES
    return _LOSES if (ours < theirs) == (score_names.better(key) == score_names.HIGHER) else _BEATS


def _lost_leads(scores: Scores) -> list[str]:
    """Lines for the baselines that beat the model at some lead times but not all."""
    lines = []
    for name in (name for name in BASELINES if name in scores["baselines"]):
        for key, (ours, theirs) in _deciding_pairs(scores, name).items():
            pairs = enumerate(zip(ours["by_lead"], theirs["by_lead"], strict=True), 1)
            leads = [lead for lead, pair in pairs if _outcome(*pair, key) == _LOSES]
            if 0 < len(leads) < scores["horizon"] and key in ("crps", "mse", "mse_of_mean"):
                lines.append(f"In {_score_name(key)} it is behind {_baseline_name(name)} at lead {_spans(leads)}.")
    return lines


def _baseline_name(name: str) -> str:
    label = BASELINES[name]
    return f"the {label}" if label.endswith("ensemble") else f"the {label.replace(' ', '-')} forecast"


def _score_name(key: str) -> str:
    return "the MSE of its mean" if key == "mse_of_mean" else key.upper()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")


def _spans(leads: Sequence[int]) -> str:
    """Lead times as ranges, such as `+1 to +3, +7`."""
    ends = zip((n for n in leads if n - 1 not in leads), (n for n in leads if n + 1 not in leads), strict=True)
    return ", ".join(f"+{first}" if first == last else f"+{first} to +{last}" for first, last in ends)
