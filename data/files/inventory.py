"""Detects data files that have changed since a run began, or that vanish or shrink while a job reads them."""

import contextlib
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path

from foreframe.data.files.survey import Survey, files_read_by
from foreframe.data.options import DataOptions
from foreframe.utils.errors import DataLost
from foreframe.utils.files import sampled_digest

_MAX_DIGESTS = 4096  # With more files than this, an evenly spaced sample is hashed.
_BYTES_READ = 2**27  # From all the files together. Smaller data is read whole.
_QUICK_SECONDS, _SHARE_OF_TIME = 0.001, 0.01  # A check that takes over 1 ms may use 1% of the time.


class Inventory:
    """The files that a format reads under --data, by names that stay the same when the data is copied or moved."""

    def __init__(self, options: DataOptions) -> None:
        self._paths: dict[str, Path] = {}
        if options.data:
            survey = Survey(options)
            files = survey.files if survey.path != survey.root else files_read_by(str(options.dataset), survey)
            self._paths = {survey.name(path): path for path in files if path not in survey.stores}
            for folder, _, names in (found for store in survey.stores for found in sorted(os.walk(store))):
                self._paths |= {survey.name(Path(folder, name)): Path(folder, name) for name in sorted(names)}
        for flag, path in {"--conditioning": options.conditioning, "--captions": options.captions}.items():
            if path:
                self._paths[flag] = Path(path)
        self._sizes = {path: size for path in self._paths.values() if (size := _size(path)) >= 0}
        self._next_check = 0.0

    def paths(self) -> list[Path]:
        """The files that exist."""
        return list(self._sizes)

    def digests(self) -> dict[str, str]:
        """A digest of the content of each file. Large files are sampled, so it takes a moment whatever their size."""
        names = [name for name, path in self._paths.items() if path in self._sizes]
        names = names[:: math.ceil(len(names) / _MAX_DIGESTS) or 1]
        return {name: found for name in names if (found := self._digest(name, len(names)))}

    def changed(self, digests: Mapping[str, str]) -> Path | None:
        """A file whose content differs from `digests`. A missing one changes `Sequences.fingerprint` instead."""
        for name, before in digests.items():
            if name in self._paths and self._digest(name, len(digests)) not in (before, None):
                return self._paths[name]
        return None

    def holds(self, digests: Mapping[str, str]) -> bool:
        """Whether every file of `digests` is here, unchanged."""
        return digests.keys() <= self._paths.keys() and not self.changed(digests)

    def check(self, *, now: bool = False) -> None:
        """Raises `DataLost` if a file has gone or shrunk. Some libraries would go on, and read zeros."""
        if (began := time.monotonic()) < self._next_check and not now:
            return
        self._next_check = math.inf  # Other threads need not look too.
        try:
            for path, before in self._sizes.items():
                if (size := _size(path)) < before:
                    raise DataLost(f"{path} has {'gone' if size < 0 else 'become shorter'} since this job began.")
        finally:
            took = time.monotonic() - began
            self._next_check = began + (took / _SHARE_OF_TIME if took > _QUICK_SECONDS else 0)

    def _digest(self, name: str, count: int) -> str | None:
        # A power of two, so that it seldom depends on whether an unreadable file was counted.
        share = _BYTES_READ >> (count - 1).bit_length()
        with contextlib.suppress(FileNotFoundError, PermissionError):
            return sampled_digest(self._paths[name], share)
        return None


def _size(path: Path) -> int:
    """-1 if there is no such file."""
    try:
        return os.stat(path).st_size
    except (FileNotFoundError, NotADirectoryError):
        return -1
