"""The score job."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import open_memmap

from foreframe.config.keywords import as_request
from foreframe.config.request import Request
from foreframe.config.settings import READER_FLAGS
from foreframe.data.fields import forecasts
from foreframe.evaluation import arrays, matching
from foreframe.runs import outputs
from foreframe.utils.errors import UserError
from foreframe.utils.files import write_json
from foreframe.utils.options import numbers


class WrittenScores(NamedTuple):
    """Scores in the form of evaluation.json, and the files that hold them."""

    scores: dict[str, Any]
    paths: list[Path]


def write_scores(**flags: Any) -> WrittenScores:
    """Scores the forecasts in the file `input` against the file `truth`, and writes the scores to any `output`."""
    outputs.check_request(request := as_request("score", flags))
    use = request.use
    if not (use.truth and use.input):
        raise UserError(
            "score needs --truth=T.npy [N,T,H,W,C] and --input=P.npy, which may have samples after N; "
            "or --input=P.nc and the archive of maps as --truth."
        )
    if use.output and not use.output.lower().endswith(".json"):
        raise UserError(f"--output of score must end in .json, got {use.output}.")
    scores = (
        _of_netcdf(request, use.input) if forecasts.are_at(use.input) else _of_arrays(request, use.truth, use.input)
    )
    if use.output:
        write_json(Path(use.output), scores)
    return WrittenScores(scores, [Path(use.output)] if use.output else [])


def _of_netcdf(request: Request, path: str) -> dict[str, Any]:
    if idle := sorted(request.flags.keys() & {"past", "data_range"}):
        raise UserError(f"--{idle[0]} has no effect on NetCDF forecasts.")
    file = forecasts.Forecasts(path)
    source = matching.open_truth(request, file)
    matched = matching.Matched({path: file}, source, request)
    for note in (*source.dataset.notes, *matched.notes):
        print(note)
    return matched.score()[path].scores


def _of_arrays(request: Request, truth: str, path: str) -> dict[str, Any]:
    use = request.use
    if idle := sorted(request.flags.keys() & READER_FLAGS):
        raise UserError(f"--{idle[0]} has no effect on arrays. It is for the --truth of NetCDF forecasts.")
    passed = request.flags.keys() & {"data_range", "scales", "lpips", "features", "i3d", "backend"}
    return arrays.score(
        _mapped(truth),
        _mapped(path),
        context=_mapped(use.past) if use.past else None,
        thresholds=numbers(use.thresholds, flag="thresholds") if use.thresholds else (),
        **{name: request.flags[name] for name in passed},
    )


def _mapped(path: str) -> np.ndarray:
    try:
        return open_memmap(path, "r")
    except (ValueError, EOFError):
        raise UserError(f"{path} is no whole .npy file of numbers.") from None
