"""Keeps the kernels that XLA compiles from one job to the next, which saves about half of a job's start-up.

TensorFlow fails on a damaged entry or a read-only folder, and would load code that was built for another processor. So
each job compiles into a folder of its own, and the cache is a ZIP file, which has checksums, for each kind of machine.
"""

import atexit
import contextlib
import functools
import hashlib
import importlib.metadata
import itertools
import os
import platform
import shutil
import tempfile
import zipfile
from pathlib import Path

from foreframe.utils.files import replacing

_MOST_BYTES = 64 * 2**20
_DAMAGE = OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile


@functools.cache
def for_this_job(root: Path, backend: str) -> Path:
    """A folder with the kernels that earlier jobs left under `root`. New ones are stored when this job ends."""
    folder, archive = Path(tempfile.mkdtemp(prefix="foreframe-kernels-")), root / "kernels" / f"{_kind(backend)}.zip"
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(store, folder, archive, known=unpack(archive, folder))
    return folder


def unpack(archive: Path, folder: Path) -> list[str]:
    """Copies the sound entries to `folder`, and returns their names, newest first."""
    names = []
    with contextlib.suppress(*_DAMAGE), archive.open("rb") as file:
        status = os.fstat(file.fileno())
        # Kernels are machine code, and a cache may be shared with other people.
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            with zipfile.ZipFile(file) as entries:
                for name in entries.namelist():
                    content = entries.read(name)
                    (folder / Path(name).name).write_bytes(content)
                    names.append(name)
    return names


def store(folder: Path, archive: Path, *, known: list[str]) -> None:
    """Replaces the archive if `folder` has more than the `known` entries. The oldest are dropped to bound its size."""
    with contextlib.suppress(OSError):
        if new := sorted(set(os.listdir(folder)) - set(known)):
            paths = [folder / name for name in new + known]
            totals = itertools.accumulate(path.stat().st_size for path in paths)
            with replacing(archive) as partial, zipfile.ZipFile(partial, "w") as entries:
                partial.chmod(0o600)
                for path, total in zip(paths, totals, strict=True):
                    if total <= _MOST_BYTES:
                        entries.write(path, path.name)


def _kind(backend: str) -> str:
    """A name for all that a kernel depends on, beside its own program."""
    version = importlib.metadata.version(backend)
    facts = [version, os.getuid(), os.environ.get("XLA_FLAGS"), platform.machine(), _instruction_sets()]
    return f"{backend}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"


def _instruction_sets() -> str:
    if platform.system() != "Linux":
        return platform.node()
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), platform.node())
