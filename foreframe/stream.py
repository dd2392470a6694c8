"""Forecasts from live video, whose frames arrive one at a time."""

import collections
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from foreframe.utils.errors import UserError


class Stream:
    """Holds the newest frames, and no more. `Run.stream` makes one."""

    def __init__(self, predict: Callable[[np.ndarray], np.ndarray], *, context: int, stride: int) -> None:
        self._predict, self._stride, self._span = predict, stride, (context - 1) * stride + 1
        self._frames: collections.deque[np.ndarray] = collections.deque(maxlen=self._span)

    @property
    def ready(self) -> bool:
        """Whether enough frames have come for a forecast."""
        return len(self._frames) == self._span

    def push(self, frame: ArrayLike) -> None:
        """Adds a frame [H,W] or [H,W,C], in RGB order if it is a colour picture. For a series it is a row [D]."""
        frame = np.array(frame)  # A camera's driver may fill the same buffer again.
        if self._frames and (frame.shape, frame.dtype) != ((last := self._frames[-1]).shape, last.dtype):
            raise UserError(f"The frame is {frame.dtype} {frame.shape}, and the last was {last.dtype} {last.shape}.")
        self._frames.append(frame)

    def predict(self) -> np.ndarray:
        """What follows the newest frame: [samples,horizon,H,W,C]."""
        if not self.ready:
            raise UserError(f"A forecast needs {self._span} frames, and {len(self._frames)} have been pushed.")
        return self._predict(np.stack(list(self._frames)[:: self._stride]))[0]
