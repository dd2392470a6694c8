"""The predict job."""

from pathlib import Path

from foreframe.reports.predictions import SHOWN, write_arrays, write_picture
from foreframe.runs.prediction import Predictions
from foreframe.runs.request import Request
from foreframe.runs.trained import Trained
from foreframe.utils.errors import UserError
from foreframe.utils.options import numbers

_SUFFIXES = (".npy", ".png", ".gif", ".mp4")
_SERIES_SUFFIXES = (".npy", ".png")


def predict(request: Request) -> None:
    """Continues --input, and writes --output."""
    use = request.use
    if not use.input:
        raise UserError("predict needs --input: a video, a folder of frames, or an array.")
    run = Trained(request)
    output = Path(use.output) if use.output else run.folder / "prediction.npy"
    suffix = output.suffix.lower()
    levels = numbers(use.quantiles, flag="quantiles") if use.quantiles else ()
    if suffix not in (_SERIES_SUFFIXES if run.config.layout.kind == "series" else _SUFFIXES):
        raise UserError(f"--output must end in {', '.join(_SUFFIXES)} (for series, .npy or .png), got {output}.")
    if levels and (request.value("samples") < 2 or min(levels) < 0 or max(levels) > 1):
        raise UserError("--quantiles takes values from 0 to 1, and needs --samples of 2 or more.")
    if levels and use.mean:
        raise UserError("--mean leaves no samples for --quantiles. Ask for them in two commands.")

    found = Predictions(run, request)
    for note in found.notes:
        print(note)
    if suffix == ".npy":
        count = found.count
        write_arrays(found.first(count), output, levels)
    else:
        count = min(found.count, SHOWN)
        write_picture(list(found.first(count)), output, levels, run)
    drawn = f"the mean of {found.samples} samples" if found.mean else f"{found.samples} samples"
    print(f"Wrote {output}: {count} of {found.count} sequences, {drawn} of {found.horizon} frames each.")
