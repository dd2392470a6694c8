"""Finding the files under a path, and telling their format."""

import fnmatch
import functools
import importlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from foreframe.data import FORMATS
from foreframe.data.arrays.array_files import ZARR_MARKS, is_zarr
from foreframe.data.options import DataOptions
from foreframe.data.records.tfrecord import first_keys
from foreframe.data.splits.names import splits_of_paths
from foreframe.utils.errors import UserError
from foreframe.utils.files import RUN_FILES, RUN_MARKS


def natural(path: Path) -> list[list[str | int]]:
    """A sort key under which 2 comes before 10, whatever the letter case."""
    return [_words(part) for part in path.parts]


@functools.lru_cache(256)  # The folders above a file come again and again.
def _words(name: str) -> list[str | int]:
    return [int(word) if index % 2 else word for index, word in enumerate(re.split("([0-9]+)", name.casefold()))]


class Survey:
    """The visible files at or below a path, in natural order."""

    def __init__(self, options: DataOptions) -> None:
        self._options, data = options, options.data
        assert data is not None
        self.path = Path(os.path.abspath(os.path.expanduser(data)))
        if not self.path.exists():
            raise UserError(f"{data} does not exist.")
        self.root = self.path if self.path.is_dir() and not is_zarr(self.path) else self.path.parent

    @functools.cached_property
    def files(self) -> list[Path]:
        """Those of --include, but no hidden ones, nor a run's. A Zarr store counts as a file. Links are followed."""
        if self.path != self.root:
            return [self.path]
        found: list[Path] = []
        seen = set()
        for folder, folders, names in os.walk(self.path, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                folders.clear()
                continue
            seen.add(real)
            if RUN_MARKS.issubset(names):
                folders[:] = [name for name in folders if name not in RUN_FILES]
                names = [name for name in names if name not in RUN_FILES and not name.startswith("prediction.")]
            if ZARR_MARKS.intersection(names):
                folders.clear()
                found.append(Path(folder))
                continue
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            found += map(Path(folder).joinpath, sorted(name for name in names if not name.startswith(".")))
        if found and (pattern := self._options.include):
            found = [path for path in found if fnmatch.fnmatch(f"/{self.name(path)}", f"*/{pattern}")]
            if not found:
                raise UserError(f"No file in {self.path} matches --include={pattern}.")
        return sorted(found, key=natural)

    @functools.cached_property
    def stores(self) -> list[Path]:
        """The Zarr stores among the files."""
        return [path for path in self.files if path.is_dir()]

    def matching(self, pattern: str) -> list[Path]:
        """Files whose whole name matches, in any letter case."""
        expression = re.compile(pattern, re.IGNORECASE | re.DOTALL)
        return [path for path in self.files if expression.fullmatch(path.name)]

    def require(self, pattern: str, what: str, dataset: str | None) -> list[Path]:
        """As `matching`, but finding none is an error that names `what` and says where to get `dataset`."""
        if found := self.matching(pattern):
            return found
        raise UserError(f"{self.path} holds no {what}.{where_to_get(dataset)}")

    def name(self, path: Path) -> str:
        """A path relative to the data's root, which stays the same when the data is moved."""
        return path.as_posix().removeprefix(self.root.as_posix()).lstrip("/") or path.name

    def splits(self, files: list[Path]) -> dict[Path, str | None]:
        """The split that each file's name or folders state, if any. The suffix is no part of a name."""
        names = [self.name(path).removesuffix(path.suffix) for path in files]
        return dict(zip(files, splits_of_paths(names), strict=True))

    def splits_of_names(self, names: list[str]) -> dict[str, str | None]:
        """The same for videos and folders of frames, by their paths under the root. A lone `test.avi` is no split."""
        return dict(zip(names, splits_of_paths(names) if self.path == self.root else [None] * len(names), strict=True))

    def nearby(self, *names: str) -> Path | None:
        """A file that is downloaded separately: below the data, or up to two folders above it."""
        below = [path for path in self.files if path.name == names[-1]]
        above = [folder.joinpath(*names) for folder in (self.root, *self.root.parents[:2])]
        return next((path for path in below + above if path.is_file()), None)

    @functools.cached_property
    def record_keys(self) -> set[str]:
        """The keys of the first record of the first TFRecord file, which is what tells those formats apart."""
        shards = self.matching(SHARD)
        return first_keys(shards[0], self._options) if shards else set()


SHARD = r".*\.tfrecords?(-\d+-of-\d+)?"


def where_to_get(dataset: str | None) -> str:
    """A sentence to append to an error, with its leading space; empty unless the set is a standard one."""
    source = FORMATS[dataset].source if dataset else ""
    return f" Nothing is downloaded; {dataset} comes from {source}." if source else ""


def reader(dataset: str) -> ModuleType:
    """Imports the module of a format in `FORMATS`, which offers `read` and, for files, `recognises` and `FILES`."""
    entry = FORMATS[dataset]
    return importlib.import_module(f"{entry.package or 'foreframe.data'}.{entry.module}")


def files_read_by(dataset: str, survey: Survey) -> list[Path]:
    """The files of a format: those that match its `FILES`, unless its reader finds them with `files(survey)`."""
    module = reader(dataset)
    return module.files(survey) if hasattr(module, "files") else survey.matching(getattr(module, "FILES", ".*"))


def format_defaults(options: DataOptions) -> Mapping[str, Any]:
    """The settings that suit a recognised format better than the declared defaults do."""
    name = str(options.dataset)
    return reader(name).defaults(options) if FORMATS[name].package else FORMATS[name].defaults


def recognise(options: DataOptions) -> str:
    """The name of the format: the one stated, or else the one that the files show."""
    if options.dataset:
        generated = FORMATS[options.dataset].generated
        if generated and options.data:
            raise UserError(f"--dataset={options.dataset} is generated, and takes no --data.")
        if not generated and not (options.data and Path(options.data).expanduser().exists()):
            problem = f"{options.data} does not exist" if options.data else f"{options.dataset} needs --data=PATH"
            raise UserError(f"{problem}.{where_to_get(options.dataset)}")
        return options.dataset
    survey = Survey(options)
    for name, entry in FORMATS.items():
        if entry.package and reader(name).recognises(survey):
            return name
    if not survey.files:
        raise UserError(f"{survey.path} is empty.")
    found = [name for name, entry in FORMATS.items() if not entry.generated and reader(name).recognises(survey)]
    specific = [name for name in found if FORMATS[name].source]
    if len(specific) > 1:
        raise UserError(f"{survey.path} holds {' and '.join(specific)}. Point --data at one, or pass --dataset.")
    if found:
        # Whether an array holds pictures or series shows in its axes; `arrays` reads both.
        return found[0]
    seen = f"records with the keys {', '.join(sorted(survey.record_keys)[:6])}" if survey.record_keys else None
    raise UserError(
        f"{survey.path} is in no format that Foreframe knows (it holds {seen or survey.files[0].name}). "
        "docs/data.md lists the formats."
    )
