"""Atomic file writes, and a cheap digest that tells whether a file has changed."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PARTIAL = ".partial-"
RUN_MARKS = {"config.json", "metrics.jsonl"}  # The files that identify a run folder.
RUN_FILES = RUN_MARKS | {"data.json", "splits.csv", "splits.npz", "evaluation.json", "index.html"}
RUN_FILES |= {"checkpoints", "images", "review", "log", "initial.keras"}
_MAX_BLOCKS, _MIN_BLOCK_BYTES = 256, 4096


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An atomic write: yields a temporary path with the same suffix, renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename) == str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes the file atomically, as UTF-8. What cannot be encoded is escaped with backslashes."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    """Writes the file atomically, with indented JSON. NaN and infinities raise a `ValueError`."""
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def sampled_digest(path: str | Path, budget: int) -> str:
    """A hash of a file's size and of about `budget` bytes at most, read in blocks spread evenly over the file."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        content = hashlib.sha256(str(size).encode())
        count = max(2, min(_MAX_BLOCKS, budget // _MIN_BLOCK_BYTES))
        block = -(-min(size, budget) // count)
        for number in range(count):
            content.update(os.pread(file.fileno(), block, number * max(size - block, 0) // (count - 1)))
    return content.hexdigest()[:16]
