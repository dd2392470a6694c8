"""What a gridded format offers: a way to open a file as CF datasets. `gridded` does the rest."""

import contextlib
import importlib
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

_LOCK = threading.RLock()  # The libraries behind xarray are not thread-safe.
_WITH_SUFFIX = re.compile(r".*\.([a-z]{1,8}|[a-z]{1,4}[2-5]|\d*[a-z]{2})", re.IGNORECASE | re.DOTALL)


class Container(NamedTuple):
    """One file format."""

    noun: str  # What messages call it.
    # A file's `xarray.Dataset`s, lazy if possible, with values and times as they are stored.
    open: Callable[[Path, DataOptions], list[Any]]
    reads_patches: bool = False  # A part of a large map can be read quickly. Other formats' maps are cached.
    record: str = "record"  # The name of the sequences of a data set that has one record.
    bands: bool = False  # Its variables are bands: all are read by default, and files without a date go by number.

    @contextlib.contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        """Serialises the use of datasets, and turns the libraries' errors into one that names the file."""
        with _LOCK:
            try:
                yield
            except UserError:
                raise
            except (OSError, RuntimeError, ValueError, KeyError, EOFError) as error:
                raise UserError(f"{path} is empty, truncated, corrupt or not {self.noun} ({error}).") from None

    @contextlib.contextmanager
    def opened(self, path: Path, options: DataOptions) -> Iterator[list[Any]]:
        """The file's datasets, under `locked`."""
        with self.locked(path), contextlib.ExitStack() as stack:
            yield [stack.enter_context(dataset) for dataset in self.open(path, options)]


def files_of(survey: Survey, pattern: str, magic: tuple[bytes, ...]) -> list[Path]:
    """The files whose names match, and those without a usual suffix that begin with one of `magic`."""

    def is_marked(path: Path) -> bool:
        with contextlib.suppress(OSError), path.open("rb") as file:
            return file.read(8).startswith(magic)
        return False

    named = set(survey.matching(pattern))
    return [
        path
        for path in survey.files
        if path in named or (not _WITH_SUFFIX.fullmatch(path.name) and path.is_file() and is_marked(path))
    ]


def weather_library(name: str, purpose: str) -> ModuleType:
    """Imports a library of the `weather` extra, or says how to install it."""
    try:
        return importlib.import_module(name)
    except (ImportError, RuntimeError):  # ecCodes raises the second if its binary library is missing.
        raise UserError(f'{purpose} needs {name}. In the checkout, run: pip install ".[weather]"') from None
