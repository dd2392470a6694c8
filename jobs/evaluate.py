"""The evaluate job."""

from pathlib import Path

from foreframe.evaluation import scoring
from foreframe.reports import pages as review
from foreframe.reports import text as report
from foreframe.runs import devices
from foreframe.runs.settings import Request
from foreframe.runs.trained import MEMORY_FLAGS, Trained
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json
from foreframe.utils.options import numbers

DEFAULT_SAMPLES = 8


def evaluate(request: Request) -> None:
    use, run = request.use, Trained(request)
    thresholds = numbers(use.thresholds, flag="thresholds") if use.thresholds else ()
    if use.output and not use.output.lower().endswith(".json"):
        raise UserError(f"--output of evaluate must end in .json, got {use.output}.")
    if use.i3d and not use.features:
        raise UserError("--i3d needs --features=PATH, the SavedModel of the network. Nothing is downloaded.")
    if use.features and not run.config.layout.bounded:
        raise UserError("--features compares pictures, and this run predicts physical values.")
    forecaster, clips, distances = run.forecaster, run.clips(), None
    if use.features:
        from foreframe.evaluation.video_distances import VideoDistances

        distances = VideoDistances(Path(use.features), i3d=use.i3d, horizon=clips.source.layout.horizon)
    with devices.memory_advice(MEMORY_FLAGS):
        result = scoring.score(
            clips,
            forecaster,
            run.config,
            step=run.checkpoint.step,
            samples=use.samples or DEFAULT_SAMPLES,
            seed=run.seed,
            batch_size=request.flags.get("batch_size", 16),
            thresholds=thresholds,
            distances=distances,
        )
    print(*report.full_report(result.scores), sep="\n")
    if use.output:
        write_json(Path(use.output), result.scores)
        print(f"Wrote {use.output}")
    else:
        review.publish(run.folder, run.config, result)
        print(f"Wrote {run.folder / 'evaluation.json'} and {run.folder / 'index.html'}")
