"""Whether a model does better than forecasts that need no training, in words."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from foreframe.reports import score_names

Scores = Mapping[str, Any]
BASELINES = {
    "last_frame": "last frame",
    "all_black": "all black",
    "context_mean": "context mean",
    "optical_flow": "optical flow",
    "constant_velocity": "constant velocity",
}
_DIVERSE = 0.3  # The spread/skill from which samples are visibly unlike.


def is_ensemble(scores: Scores) -> bool:
    """Whether the samples differ on purpose, which makes one sample's error the wrong measure of the model."""
    model = scores["model"]
    return "ensemble" in model and (model["ensemble"]["spread_skill"]["value"] or 0) >= _DIVERSE


def verdicts(scores: Scores) -> list[str]:
    """Says in which scores, and at which lead times, the model loses to a baseline or ties with it.

    An ensemble is judged by the squared error of its mean, and by its CRPS, which for a baseline is the MAE.
    """
    model = scores["model"]
    # The model's score, and the name of the baseline's, under the words for it.
    contests = {key.upper(): (model["sample_mean"].get(key), key) for key in ("mse", "mae", "psnr", "ssim")}
    if is_ensemble(scores):
        contests = {
            "CRPS": (model["ensemble"]["crps"], "mae_pixel"),
            "the MSE of its mean": (model["ensemble_mean"]["mse"], "mse"),
        }
    overall, by_lead = [], []
    for name, theirs in ((name, scores["baselines"][name]) for name in BASELINES if name in scores["baselines"]):
        rival = f"the {BASELINES[name].replace(' ', '-')} forecast"
        held = {words: (ours, theirs[key], key) for words, (ours, key) in contests.items() if key in theirs}
        outcomes = {words: _outcome(ours["value"], other["value"], key) for words, (ours, other, key) in held.items()}
        for verb in ("loses to", "ties with"):
            if found := [words for words in outcomes if outcomes[words] == verb]:
                overall.append(f"The model {verb} {rival} in {', '.join(found)}.")
        for words, (ours, other, key) in held.items():
            pairs = enumerate(zip(ours["by_lead"], other["by_lead"], strict=True), 1)
            leads = [lead for lead, pair in pairs if _outcome(*pair, key) == "loses to"]
            if leads and scores["horizon"] > 1 and (is_ensemble(scores) or key == "mse"):
                by_lead.append(f"In {words} it is behind {rival} at lead {_spans(leads)}.")
    if not overall and scores["baselines"]:
        judged = f", as an ensemble: in {' and '.join(contests)}" if is_ensemble(scores) else ""
        overall = [f"The model beats every baseline{judged}."]
    return overall + by_lead


def _outcome(ours: float | None, theirs: float | None, key: str) -> str | None:
    if ours is None or theirs is None:
        return None
    if math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-30):
        return "ties with"
    return "loses to" if (ours < theirs) == (score_names.better(key) == score_names.HIGHER) else "beats"


def _spans(leads: Sequence[int]) -> str:
    """Such as `+1 to +3, +7`."""
    runs = [[lead for _, lead in run] for _, run in itertools.groupby(enumerate(leads), lambda one: one[1] - one[0])]
    return ", ".join(f"+{run[0]}" + (f" to +{run[-1]}" if run[1:] else "") for run in runs)
