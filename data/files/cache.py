"""A disk cache for what is decoded from data files. An entry is rebuilt when its files change or it is damaged."""

import contextlib
import hashlib
import json
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from foreframe.data.files.cache_space import lease
from foreframe.data.options import DataOptions
from foreframe.utils.errors import DataLost, UserError
from foreframe.utils.files import sampled_digest

_VERSION = 4
_CHECKS = ".checks.json"  # In each entry: the size, time and sampled digest of its files.
_BYTES_CHECKED = 2**14
_repairing = threading.RLock()


def digest(value: Any) -> str:
    """24 hexadecimal digits that identify a JSON value, the same in every process."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _name_size_and_time(path: Path) -> tuple[str, int, int]:
    """Changes whenever a file does, or any file inside a Zarr store."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        inside = [os.stat(Path(folder, name)) for folder, _, names in os.walk(path) for name in names]
        return path.name, sum(one.st_size for one in inside), max((one.st_mtime_ns for one in inside), default=0)
    return path.name, status.st_size, status.st_mtime_ns


def cache_root(stated: str | os.PathLike[str] | None) -> Path:
    """The folder of the whole cache, given the value of --cache_dir."""
    default = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "foreframe")
    return Path(os.path.expanduser(stated or os.environ.get("FOREFRAME_CACHE") or default)).absolute()


def tidy(options: DataOptions) -> None:
    """Removes what killed jobs left in the cache, and keeps it within --cache_gb."""
    lease(cache_root(options.cache_dir)).tidy(options.cache_gb * 1e9)


class Entry:
    """A cached `folder` that `build` fills from `files`. `recipe` is the rest of the cache key, as any JSON value.

    An entry that is damaged or gone is built again: when it is opened, or when one of its arrays is next read. A `lazy`
    one is only protected from eviction, and is not checked until `open` or `repair`.
    """

    def __init__(
        self,
        files: Sequence[Path],
        recipe: Any,
        build: Callable[[Path], None],
        options: DataOptions,
        *,
        lazy: bool = False,
    ) -> None:
        self._files, self._build, self._limit = files, build, options.cache_gb * 1e9
        self._lease = lease(cache_root(options.cache_dir))
        self.folder = self._lease.root.joinpath(digest([_VERSION, str(files[0]), recipe]), self._files_digest())
        self._lease.claim(self.folder)
        if not lazy:
            self.open()

    def open(self) -> None:
        """Builds the entry unless it is intact."""
        if not self._is_intact():
            self._fill()

    def array(self, name: str) -> "MappedArray":
        """An .npy file of the entry, which repairs the entry if a read finds it damaged."""
        return _CachedArray(self.folder / name, self)

    def repair(self) -> None:
        """Rebuilds a damaged entry. Raises `DataLost` if its source files have changed since the job began."""
        with _repairing:
            if not self._is_intact():
                if self._files_digest() != self.folder.name:
                    raise DataLost(f"{self._files[0]} has changed since this job began, and its cache entry is lost.")
                self._fill()

    def _files_digest(self) -> str:
        try:
            return digest([_name_size_and_time(path) for path in self._files])
        except FileNotFoundError as error:
            raise UserError(f"{error.filename} does not exist, or is a broken link.") from None

    def _is_intact(self) -> bool:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
            checks = json.loads((self.folder / _CHECKS).read_bytes())
            return all(_checksum(f"{self.folder}/{name}") == check for name, check in checks.items())
        return False

    def _fill(self) -> None:
        fresh = self._lease.scratch() / f"entry-{uuid.uuid4().hex}"
        fresh.mkdir()
        try:
            self._build(fresh)
            checks = {str(path.relative_to(fresh)): _checksum(path) for path in fresh.rglob("*") if path.is_file()}
            (fresh / _CHECKS).write_text(json.dumps(checks))
            # Another job may have built the same entry meanwhile, or do so between these lines.
            if not self._is_intact():
                shutil.rmtree(self.folder, ignore_errors=True)
                try:
                    self.folder.parent.mkdir(exist_ok=True)
                    fresh.rename(self.folder)
                except OSError:
                    if not self._is_intact():
                        raise
        finally:
            shutil.rmtree(fresh, ignore_errors=True)
        self._lease.note_built(sum(size for size, *_ in checks.values()), limit=self._limit)


def _checksum(path: str | Path) -> list[Any]:
    """Size, time and a sampled digest, which finds blocks that a crash has zeroed without changing the time."""
    return [*_size_and_time(path), sampled_digest(path, _BYTES_CHECKED)]


def _size_and_time(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def cached(files: Sequence[Path], recipe: Any, build: Callable[[Path], None], options: DataOptions) -> Path:
    """The folder of an `Entry`, for files that are read at once. `Entry.array` is for those that are read later."""
    return Entry(files, recipe, build, options).folder


def cached_json(files: Sequence[Path], recipe: Any, compute: Callable[[], Any], options: DataOptions) -> Any:
    """The result of `compute`, cached as JSON. Tuples always come back as lists."""

    def build(folder: Path) -> None:
        (folder / "value.json").write_text(json.dumps(compute()))

    return json.loads((cached(files, recipe, build, options) / "value.json").read_text())


def write_rows(path: Path, blocks: Iterable[np.ndarray]) -> None:
    """Writes an .npy file from blocks that join on their first axis, without holding them all."""
    header: dict[str, Any] = {"descr": "|u1", "fortran_order": False, "shape": (0,)}
    with path.open("wb") as file:
        for block in blocks:
            if not file.tell():
                header |= {"descr": npy.dtype_to_descr(block.dtype), "shape": (0, *block.shape[1:])}
                npy.write_array_header_1_0(file, header)
            file.write(block.tobytes())
            header["shape"] = (header["shape"][0] + len(block), *block.shape[1:])
        # NumPy leaves room in the header for the first axis to grow.
        file.seek(0)
        npy.write_array_header_1_0(file, header)


class MappedArray:
    """An .npy file that is mapped afresh for each read, so the pages read do not pile up in memory."""

    def __init__(self, path: Path) -> None:
        mapped = npy.open_memmap(str(path), "r")  # A `Path` would be resolved, which is slow.
        self.path, self.shape, self.dtype, self.offset = path, mapped.shape, mapped.dtype, mapped.offset
        self._order: Any = "C" if mapped.flags.c_contiguous else "F"

    def ready(self) -> Path:
        """The path, for a caller that is about to read the file itself."""
        return self.path

    def __getitem__(self, index: Any) -> np.ndarray:
        with self.ready().open("rb") as file:
            part = np.asarray(np.memmap(file, self.dtype, "r", self.offset, self.shape, self._order))[index]
            return np.require(part, requirements=["O", "E"])


class _CachedArray(MappedArray):
    def __init__(self, path: Path, entry: Entry) -> None:
        super().__init__(path)
        self._entry, self._known = entry, _size_and_time(path)

    def ready(self) -> Path:
        with contextlib.suppress(FileNotFoundError):
            if _size_and_time(self.path) == self._known:
                return self.path
        self._entry.repair()
        self._known = _size_and_time(self.path)
        return self.path
