"""Work that is done once for each file, and kept outside the data folder until the file changes."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

_VERSION = 1


def digest(value: Any) -> str:
    """24 hexadecimal digits that identify a JSON value, the same in every process."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _stamp(path: Path) -> tuple[str, int, int]:
    """What tells that a file, or a store that is a folder, has changed: its name, size and time of modification."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        inside = [os.stat(Path(folder, name)) for folder, _, names in os.walk(path) for name in names]
        return path.name, sum(one.st_size for one in inside), max((one.st_mtime_ns for one in inside), default=0)
    return path.name, status.st_size, status.st_mtime_ns


def cache_root(stated: str | os.PathLike[str] | None) -> Path:
    """The folder of the whole cache, given the value of --cache_dir."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "foreframe")
    return Path(stated or os.environ.get("FOREFRAME_CACHE") or default).expanduser()


def cached(files: Sequence[Path], recipe: Any, build: Callable[[Path], None], options: DataOptions) -> Path:
    """A folder that `build` has filled from `files`. `recipe` holds whatever else decides its content."""
    home = cache_root(options.cache_dir) / digest([_VERSION, str(files[0]), recipe])
    try:
        entry = home / digest([_stamp(path) for path in files])
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} does not exist, or is a broken link.") from None
    if entry.exists():
        return entry
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=".") as scratch:
        fresh = Path(scratch, "entry")
        fresh.mkdir()
        build(fresh)
        try:
            fresh.rename(entry)
        except OSError:
            # Another job may have built the same entry meanwhile.
            if not entry.exists():
                raise
    for stale in set(home.glob("[!.]*")) - {entry}:
        shutil.rmtree(stale, ignore_errors=True)
    return entry


def cached_json(files: Sequence[Path], recipe: Any, compute: Callable[[], Any], options: DataOptions) -> Any:
    """As `cached`, for a small value. It always comes back through JSON, so tuples become lists."""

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
        mapped = npy.open_memmap(path, "r")
        self.path, self.shape, self.dtype, self.offset = path, mapped.shape, mapped.dtype, mapped.offset
        self._order: Any = "C" if mapped.flags.c_contiguous else "F"

    def __getitem__(self, index: Any) -> np.ndarray:
        with self.path.open("rb") as file:
            return np.array(np.memmap(file, self.dtype, "r", self.offset, self.shape, self._order)[index])
