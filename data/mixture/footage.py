"""Random clips and pictures from the videos of one split."""

from pathlib import PurePosixPath

import numpy as np

from foreframe.data.clips import framing
from foreframe.data.dataset import SPLITS
from foreframe.data.sequences import Sequences
from foreframe.data.splits.segments import lengths_of

_STRIDES, _STRIDE_WEIGHTS = np.array([1, 2, 3, 4]), np.array([6, 2.5, 1, 0.5])


class Footage:
    """A folder's share grows with the eighth root of its frames, so that a large source crowds out no other."""

    def __init__(self, sequences: Sequences, segments: np.ndarray, split: str, *, frames: int) -> None:
        self._parts, self._frames = sequences.dataset.parts, frames
        self._shots = segments[(segments["split"] == SPLITS.index(split)) & (lengths_of(segments) >= frames)]
        names = [str(PurePosixPath(self._parts[part].name).parent) for part in self._shots["part"]]
        folders, lengths = np.unique(names, return_inverse=True)[1], lengths_of(self._shots)
        weights = np.sqrt(lengths) / np.bincount(folders, np.sqrt(lengths))[folders]
        weights *= np.bincount(folders, lengths)[folders] ** 0.125
        self._shares = weights / weights.sum()

    def __len__(self) -> int:
        return len(self._shots)

    def clip(self, random: np.random.Generator) -> np.ndarray:
        """uint8 [T,H,W,3] at a random speed, and sometimes backwards."""
        shot = random.choice(self._shots, p=self._shares)
        weights = _STRIDE_WEIGHTS * (_STRIDES * (self._frames - 1) < shot["stop"] - shot["start"])
        times = random.choice(_STRIDES, p=weights / weights.sum()) * np.arange(self._frames)
        frames = self._read(shot, times + random.integers(shot["start"], shot["stop"] - times[-1]))
        return frames[::-1] if random.random() < 0.3 else frames

    def picture(self, random: np.random.Generator) -> np.ndarray:
        """uint8 [H,W,3]."""
        shot = random.choice(self._shots, p=self._shares)
        return self._read(shot, random.integers(shot["start"], shot["stop"], size=1))[0]

    def _read(self, shot: np.void, times: np.ndarray) -> np.ndarray:
        frames = self._parts[shot["part"]].read(int(shot["sequence"]), times).frames
        return frames if frames.dtype == np.uint8 else (255 * framing.to_float(frames)).round().astype("uint8")
