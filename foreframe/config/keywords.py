"""From the keywords of the Python API to the flags and arrays of a request."""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foreframe.config.request import Request
from foreframe.data.arrays import in_memory, labelled
from foreframe.data.files.cache import cache_root
from foreframe.models import components, stored_models
from foreframe.utils.errors import UserError

Data = str | os.PathLike[str] | ArrayLike  # A file or folder, or an array.
_MAY_BE_ARRAYS = ("data", "conditioning", "input", "goal")
_NUMBERS_OR_DATES = ("checkpoint", "start", "validation_from", "test_from")  # Text on the command line.


def as_request(job: str, keywords: Mapping[str, Any], runs: Iterable[str | os.PathLike[str]] = ()) -> Request:
    """Arrays stay in memory, unless a reader of files needs them: in training, and for conditioning beside files."""
    scratch = None
    if objects := [name for name in ("data", "input") if labelled.is_labelled(keywords.get(name))]:
        scratch = None if job == "train" else tempfile.TemporaryDirectory()
        folder = Path(scratch.name) if scratch else cache_root(keywords.get("cache_dir")) / "arrays"
        keywords = {**keywords, **{name: labelled.save(keywords[name], name, folder) for name in objects}}
    given = {name: keywords[name] for name in _MAY_BE_ARRAYS if keywords.get(name) is not None}
    arrays = {name: _numbers(value) for name, value in given.items() if not isinstance(value, str | os.PathLike)}
    flags = {name: value for name, value in keywords.items() if name not in arrays}
    if job == "train" or (job not in ("predict", "plan") and arrays.keys() == {"conditioning"}):
        flags |= {name: in_memory.save(array, name, flags.get("cache_dir")) for name, array in arrays.items()}
        arrays = {}
    return Request(
        job=job, flags=as_flags(flags), runs=tuple(os.fspath(run) for run in runs), arrays=arrays, scratch=scratch
    )


def as_flags(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Values as the command line would give them. None leaves a flag unset."""
    flags = {name: _as_flag(value) for name, value in keywords.items() if value is not None}
    return flags | {name: str(keywords[name]) for name in _NUMBERS_OR_DATES if name in flags}


def _as_flag(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if (keras := sys.modules.get("keras")) and isinstance(value, keras.Model):
        return stored_models.name_model(value)
    if isinstance(value, type | FunctionType):
        return components.path_of(value)
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value.item() if isinstance(value, np.generic) else value


def _numbers(data: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(data)
    except ValueError:
        raise UserError("Sequences of different sizes make no array. Save each as an .npy file in a folder.") from None
    if array.dtype.kind not in "biuf":
        raise UserError(f"Expected a path or an array of real numbers, got {type(data).__name__} of {array.dtype}.")
    return array
