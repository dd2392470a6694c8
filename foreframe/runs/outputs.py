"""Where a job may write: never over data or a run's own files, by whatever path they are reached."""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from foreframe.config.request import Request
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError
from foreframe.utils.files import RUN_FILES, RUN_MARKS

BESIDE_AN_ARRAY = (".quantiles.npy", ".probabilities.npy", ".coordinates.npz")  # What `predict` may write beside X.npy.
_NEVER_DATA = {".html", ".htm", ".md", ".tex", ".pdf"}


def check_request(request: Request, run: Path | None = None, trained_on: DataOptions | None = None) -> None:
    """Refuses a request whose output would replace its inputs, a run's files, or the data of the `run` that it uses."""
    written = [Path(request.flags["output"])] if "output" in request.flags else []
    if request.job == "predict":
        written = written or ([run / "prediction.npy"] if run else [])
        arrays = [path for path in written if path.suffix.lower() == ".npy"]
        written += [path.with_suffix(suffix) for path in arrays for suffix in BESIDE_AN_ARRAY]
    if request.job == "plan" or (request.job == "evaluate" and request.use.every):
        written += [path.with_suffix(".png") for path in written if path.name]
    if request.job == "compare":
        written = request.output_paths()
    own = [run / "evaluation.json"] if run and request.job == "evaluate" else []
    check(written, request.input_paths(trained_on), own=own)


def check(outputs: Iterable[Path], read: Iterable[str | Path], *, own: Iterable[Path] = ()) -> None:
    """Refuses outputs that would replace a run's files, other than `own`, or anything in the paths that are `read`."""
    for output in outputs:
        for path in read:
            if _is_among(output, Path(path)):
                what = path if _is_same(output, Path(path)) else f"{output}, which lies in {path}"
                raise UserError(f"The output would write over {what}. Give another --output, or delete that file.")
        if (run := _run_that_owns(output)) and _real(output) not in map(_real, own):
            raise UserError(f"The output would write over {output}, which belongs to the run in {run}.")


def check_new_run(folder: Path, read: Iterable[str | Path]) -> None:
    """Refuses a run folder in which training would replace or delete files that are not a run's."""
    for name in sorted(RUN_FILES):
        taken = folder / name
        holds_data = any(
            _real(Path(path)).is_relative_to(_real(taken)) or _real(taken).is_relative_to(_real(Path(path)))
            for path in read
        )
        if taken.is_file() or (taken.is_dir() and holds_data):
            raise UserError(f"{folder} is not a run folder, and its {name} would be written over. Give another --run.")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_same(one: Path, other: Path) -> bool:
    """Also through hard links, and on file systems that ignore letter case."""
    with contextlib.suppress(OSError):
        return one.samefile(other)
    return _real(one) == _real(other)


def _is_among(output: Path, read: Path) -> bool:
    """A new file in a data folder destroys nothing, and nor does a report that replaces an earlier one."""
    if _is_same(output, read):
        return True
    if not (read.is_dir() and output.is_file()) or output.suffix.lower() in _NEVER_DATA or _holds_scores(output):
        return False
    if output.name.startswith("prediction.") and _is_run(output.parent):
        return False  # Readers pass over these.
    seen = set()
    for folder, folders, names in os.walk(read, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
        elif any(_is_same(output, Path(folder, name)) for name in names):
            return True
        seen.add(real)
    return False


def _holds_scores(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return path.suffix.lower() == ".json" and {"baselines", "conventions"} <= set(json.loads(path.read_bytes()))
    return False


def _is_run(folder: Path) -> bool:
    return all((folder / name).is_file() for name in RUN_MARKS)


def _run_that_owns(output: Path) -> Path | None:
    """A user may add files to a run's folders, but may not take the name of one of its own."""
    path = _real(output)
    for folder in path.parents[:2]:
        top = path.relative_to(folder).parts[0].lower()
        if _is_run(folder) and top in RUN_FILES and (folder == path.parent or path.exists()):
            return folder
    return None
