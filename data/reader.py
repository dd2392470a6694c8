"""The GQN data sets as a tf.data.Dataset, for programs of your own."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from foreframe.data.clips.source import Source
from foreframe.data.clips.windows import shuffled
from foreframe.data.files.survey import where_to_get
from foreframe.data.options import DataOptions
from foreframe.data.records import gqn
from foreframe.data.splits.division import as_stated
from foreframe.utils.clip import Clip
from foreframe.utils.errors import UserError


class DataReader:
    """Reads whichever shards are present in `<root>/<dataset>/<mode>`."""

    def __init__(
        self, dataset: str, time_steps: int, root: str | Path, mode: str = "train", custom_frame_size: int | None = None
    ) -> None:
        if dataset not in gqn.SETS:
            raise UserError(f"The data set must be one of {', '.join(gqn.SETS)}, got {dataset!r}.")
        if mode not in ("train", "test"):
            raise UserError(f"The mode must be train or test, got {mode!r}.")
        if not 1 <= time_steps <= gqn.SETS[dataset]:
            raise UserError(f"{dataset} has {gqn.SETS[dataset]} frames a record; time_steps is {time_steps}.")
        if not (folder := Path(root, dataset, mode)).is_dir():
            raise UserError(f"{folder} does not exist.{where_to_get('gqn')}")
        options = _WholeClips(
            data=str(folder),
            dataset="gqn",
            context=time_steps,
            height=custom_frame_size,
            width=custom_frame_size,
            conditioned=True,
        )
        found = gqn.read(options)
        if custom_frame_size is None:
            height, width = found.parts[0].read(0, gqn.FIRST).frames.shape[1:3]
            options = dataclasses.replace(options, height=height, width=width)
        self._source, self._training = Source(options, found, division=as_stated), mode == "train"
        self._windows = self._source.require("all", every=1 if self._training else None)

    def provide_dataset(
        self, batch_size: int, *, cameras: bool = False, seed: int = 0, epochs: int = 1
    ) -> tf.data.Dataset:
        """Batches of frames [B,T,H,W,3] from 0 to 1; the last may be smaller.

        Training gives every window, shuffled anew each epoch. Testing gives windows that do not overlap,
        in order. With `cameras`, batches are `Clip`s whose `vectors` [B,T,7] hold each view's position and
        the sine and cosine of its yaw and pitch.
        """
        count, layout = len(self._windows), self._source.layout

        def batches() -> Iterator[Any]:
            for start in range(0, count * epochs, batch_size):
                positions = range(start, min(start + batch_size, count * epochs))
                numbers = [shuffled(p, count, seed=seed) if self._training else p % count for p in positions]
                clip = self._source.clips(self._windows, numbers)
                yield clip.frames, clip.vectors

        frames = tf.TensorSpec((None, layout.context, layout.height, layout.width, layout.channels))
        vectors = tf.TensorSpec((None, layout.context, layout.vectors))
        dataset = tf.data.Dataset.from_generator(batches, output_signature=(frames, vectors))
        return dataset.map(lambda x, v: Clip(x, vectors=v) if cameras else x).prefetch(2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _WholeClips(DataOptions):
    """Clips that are all context, and so may be a single frame long."""

    @property
    def length(self) -> int:
        return self.context
