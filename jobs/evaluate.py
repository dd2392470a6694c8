"""The evaluate job."""

from pathlib import Path

from foreframe.evaluation.scoring import score_run
from foreframe.reports import pages, text
from foreframe.runs.request import Request
from foreframe.runs.trained import Trained
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json


def evaluate(request: Request) -> None:
    """Scores a run, and writes the scores to --output or else into its folder and page."""
    output, run = request.use.output, Trained(request)
    if output and not output.lower().endswith(".json"):
        raise UserError(f"--output of evaluate must end in .json, got {output}.")
    scores, extremes, _ = score_run(run, request)
    print(*text.full_report(scores), sep="\n")
    if output:
        write_json(Path(output), scores)
        print(f"Wrote {output}")
    else:
        pages.publish(run.folder, run.config, scores, extremes)
        print(f"Wrote {run.folder / 'evaluation.json'} and {run.folder / 'index.html'}")
