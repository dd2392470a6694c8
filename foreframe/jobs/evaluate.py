"""The evaluate job."""

from pathlib import Path
from typing import Any

from foreframe.config.keywords import as_request
from foreframe.evaluation.scoring import score_run
from foreframe.inference.opening import open_run
from foreframe.jobs.score import WrittenScores
from foreframe.reports import pages, tables
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json, write_text


def write_evaluation(**flags: Any) -> WrittenScores:
    """Scores `run`, and writes the scores to `output` or else into its folder and page."""
    request = as_request("evaluate", flags)
    output, run = request.use.output, open_run(request).fitted(request)
    if output and not output.lower().endswith((".json", ".csv")):
        raise UserError(f"--output of evaluate must end in .json, or in .csv for a row for each clip, got {output}.")
    result = score_run(run, request, by_clip=(output or "").lower().endswith(".csv"))
    if not output:
        pages.publish(run.results, run.config, result.scores, result.extremes)
        return WrittenScores(result.scores, [run.results / "evaluation.json", run.results / "index.html"])
    if result.by_clip:
        write_text(Path(output), tables.clips_as_csv(result.by_clip))
    else:
        write_json(Path(output), result.scores)
    return WrittenScores(result.scores, [Path(output)])
