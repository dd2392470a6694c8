"""Checkpoints: NumPy .npz files of named arrays, written atomically and checked before they are used."""

import errno
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.config import pretrained
from foreframe.utils.errors import RunError, UserError
from foreframe.utils.files import replacing


class Checkpoint(NamedTuple):
    """One file that has been found whole."""

    path: Path
    step: int
    best_error: float  # The lowest validation error up to this step.

    def holds(self, variables: Mapping[str, Any]) -> bool:
        """Whether it has an array of the right shape for each variable."""
        with np.load(self.path, allow_pickle=False) as stored:
            return all(name in stored and stored[name].shape == tuple(v.shape) for name, v in variables.items())

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Those whose names begin with `prefix`."""
        with np.load(self.path, allow_pickle=False) as stored:
            return {name: stored[name] for name in stored if name.startswith(prefix)}

    def restore(self, variables: Mapping[str, Any]) -> None:
        """Assigns to each variable the array of its name, whichever backend wrote it."""
        with np.load(self.path, allow_pickle=False) as stored:
            for name, variable in variables.items():
                value = stored.get(name)
                if value is None or value.shape != tuple(variable.shape):
                    found = "none" if value is None else value.shape
                    raise UserError(
                        f"{self.path} is of another network: {name} needs {variable.shape}, it has {found}."
                    )
                variable.assign(value)


class Checkpoints:
    """The checkpoints of a run folder."""

    def __init__(self, run: Path) -> None:
        self.folder = run / "checkpoints"

    def paths(self) -> list[Path]:
        """From the oldest to the newest."""
        ours = [path for path in self.folder.glob("step-*.npz") if re.fullmatch(r"step-[0-9]{8,}", path.stem)]
        return sorted(ours, key=lambda path: int(path.stem.removeprefix("step-")))

    def path(self, which: str) -> Path:
        """Where `best`, or the checkpoint of a step, would lie."""
        return self.folder / ("best.npz" if which == "best" else f"step-{int(which):08d}.npz")

    def save(self, variables: Mapping[str, Any], *, step: int, best_error: float, keep: int) -> None:
        """Writes the state after a step, and deletes all but the newest `keep`."""
        newest = self.path(str(step))
        _write(newest, variables, step, best_error)
        # Any later ones were found damaged when the run resumed.
        paths = self.paths()
        for path in set(paths) - set(paths[: paths.index(newest) + 1][-keep:]):
            path.unlink()

    def save_best(self, weights: Mapping[str, Any], *, step: int, error: float) -> None:
        """Replaces best.npz, which holds weights alone."""
        _write(self.path("best"), weights, step, error)

    def newest(self) -> Checkpoint | None:
        """The newest that is whole, or None if none was ever written."""
        paths = self.paths()
        for path in reversed(paths):
            if checkpoint := _verified(path):
                return checkpoint
            print(f"Warning: {path} is damaged; trying the checkpoint before it.")
        if paths:
            raise RunError(f"Every checkpoint in {self.folder} is damaged. Move that folder away to start again.")
        return None

    def best(self) -> Checkpoint | None:
        """The weights with the lowest validation error, if they are there and whole."""
        return _verified(self.path("best"))

    def pick(self, which: str) -> Checkpoint:
        """`latest`, `best`, or the number of a step. That of best.npz counts as kept."""
        if not which.isdecimal():
            if checkpoint := self.best() if which == "best" else self.newest():
                return checkpoint
            raise UserError(f"{self.folder} has no whole {which} checkpoint yet. Train the run further.")
        if (checkpoint := _verified(self.path(which)) or self.best()) and checkpoint.step == int(which):
            return checkpoint
        kept = sorted({found.step for found in (self.best(), *map(_verified, self.paths())) if found})
        raise UserError(f"{self.folder} has no whole checkpoint of step {which}. It has {kept or 'none'}.")


def named(path: str | Path) -> tuple[Path, str]:
    """The run folder that --init_from names, and which of its checkpoints: it may be the path of either."""
    path = pretrained.FOLDER if pretrained.is_named(path) else Path(path)
    if path.parent.name == "checkpoints" and (match := re.fullmatch(r"(best)\.npz|step-0*([0-9]+)\.npz", path.name)):
        return path.parent.parent, match[1] or match[2]
    return path, "latest"


def _write(path: Path, variables: Mapping[str, Any], step: int, best_error: float) -> None:
    # NumPy fetches one variable at a time, and stamps no date, so equal states give equal files.
    with replacing(path) as partial:
        # The step goes last, so it is missing whenever damage cuts the list of arrays short.
        np.savez(partial, allow_pickle=False, **variables, best_error=best_error, step=step)


def _verified(path: Path) -> Checkpoint | None:
    try:
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as stored:
            if archive.testzip() is None:
                return Checkpoint(path, int(stored["step"]), float(stored["best_error"]))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError):
        pass
    except OSError as error:
        # A damaged directory makes a seek invalid. A failing disk or a missing permission is not damage.
        if error.errno not in (None, errno.ENOENT, errno.EINVAL):
            raise
    return None
