"""Sliding windows over segments of sequences, and the shuffled order in which training visits them."""

import functools

import numpy as np

from foreframe.data.options import DataOptions


class Windows:
    """The windows of some segments, by number. They start `every` so many frames, or else do not overlap."""

    def __init__(self, table: np.ndarray, options: DataOptions, *, every: int | None) -> None:
        self.table, self._options = table, options
        self._hop = every or options.length * options.stride
        self._ends = np.cumsum(np.maximum(table["stop"] - table["start"] - options.span, 0) // self._hop + 1)

    def __len__(self) -> int:
        return int(self._ends[-1]) if len(self._ends) else 0

    def __getitem__(self, number: int) -> tuple[np.void, np.ndarray]:
        """A segment and frame numbers. Those before the segment's start are padding."""
        row = self._ends.searchsorted(number, side="right")
        segment, options = self.table[row], self._options
        earlier_clips = self._ends[row - 1] if row else 0
        start = segment["start"] + (number - earlier_clips) * self._hop
        return segment, min(start, segment["stop"] - options.span) + options.stride * np.arange(options.length)


def shuffled(position: int, count: int, *, seed: int) -> int:
    """The clip at a position of an endless order that visits all `count` once in each epoch.

    A Feistel network permutes the numbers without a table, so no position costs more than another.
    """
    epoch, number = divmod(position, count)
    bits = max(2, ((count - 1).bit_length() + 1) // 2)
    low = (1 << bits) - 1
    while True:
        left, right = number >> bits, number & low
        for key in _round_keys(seed, epoch):
            mixed = (right + key) * 0x9E3779B97F4A7C15 % 2**64
            left, right = right, left ^ ((mixed ^ mixed >> 32) * 0xBF58476D1CE4E5B9 >> 32 & low)
        number = left << bits | right
        if number < count:
            return number


@functools.lru_cache(maxsize=8)
def _round_keys(seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).integers(2**62, size=6).tolist()
