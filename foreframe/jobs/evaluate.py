"""The evaluate job."""

import functools
from pathlib import Path
from typing import Any

from foreframe.config.keywords import as_request
from foreframe.evaluation.scoring import score_run
from foreframe.inference.cases import cases
from foreframe.inference.opening import open_run
from foreframe.jobs.score import WrittenScores
from foreframe.reports import pages, surprises, tables
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json, write_text


def write_evaluation(**flags: Any) -> WrittenScores:
    """Scores `run`, and writes the scores to `output` or else into its folder and page."""
    request = as_request("evaluate", flags)
    output, run = request.use.output, open_run(request).fitted(request)
    if output and not output.lower().endswith((".json", ".csv")):
        raise UserError(f"--output of evaluate must end in .json, or in .csv for a row for each clip, got {output}.")
    clips = run.clips(request)
    result = score_run(run, request, clips, by_clip=(output or "").lower().endswith(".csv"))
    if not output:
        pages.publish(run.results, run.config, result.scores, result.extremes)
        return WrittenScores(result.scores, [run.results / "evaluation.json", run.results / "index.html"])
    if result.by_clip:
        write_text(Path(output), tables.clips_as_csv(result.by_clip))
    else:
        write_json(Path(output), result.scores)
    if not (result.by_clip and request.use.every):
        return WrittenScores(result.scores, [Path(output)])
    chosen = surprises.most_surprising(result.by_clip, clips.source.options.span)
    worst = clips._replace(numbers=[clips.numbers[place] for place in chosen])
    forecaster = functools.partial(run.forecaster, passes=result.scores.get("passes", 1))
    shown = list(cases(worst, forecaster, samples=1, seed=run.seed_of(request)))
    surprises.save(picture := Path(output).with_suffix(".png"), result.by_clip, chosen, shown, run.config)
    return WrittenScores(result.scores, [Path(output), picture])
