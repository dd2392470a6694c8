"""A run's TensorBoard events."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from foreframe.utils.errors import RunError


class Board:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._writing():
            self._writer = tf.summary.create_file_writer(str(folder.absolute()))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writing(), self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(name, value)

    def image(self, step: int, name: str, pixels: np.ndarray) -> None:
        with self._writing(), self._writer.as_default(step):
            tf.summary.image(name, pixels[None])

    def flush(self) -> None:
        with self._writing():
            self._writer.flush()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """TensorFlow reports a full disk as an exhausted resource, which would pass for lack of memory."""
        try:
            yield
        except tf.errors.OpError:
            raise RunError(
                f"{self._folder} cannot be written: the disk is full, over a limit or read-only. "
                "Earlier checkpoints are intact: make room and run again."
            ) from None
