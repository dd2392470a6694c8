"""One step on many devices: the few things a learner needs from tf.distribute."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from foreframe.utils.clip import Clip, Tensor


class Replicas:
    """Each replica holds an equal run of the global batch's rows, in the order of the replicas."""

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        self.strategy = strategy or tf.distribute.get_strategy()
        self.count: int = self.strategy.num_replicas_in_sync
        self._local = len(self.strategy.extended.worker_devices) if self.count > 1 else 1

    def run(self, step: Callable[[Clip, Tensor], Any], clip: Clip, number: Tensor) -> Any:
        """Deals this process's rows to its replicas, runs `step` on each, and returns the first result."""
        if self.count == 1:
            return step(clip, number)

        def on_replica(clip: Clip, number: Tensor) -> Any:
            return step(clip.apply(lambda part: self._rows(part, self._local)), number)

        return self.strategy.experimental_local_results(self.strategy.run(on_replica, (clip, number)))[0]

    def share(self, batch: Tensor) -> Tensor:
        """This replica's rows of a tensor that covers the global batch."""
        return batch if self.count == 1 else self._rows(batch, self.count)

    def gather(self, rows: Tensor) -> Tensor:
        """The global batch from each replica's rows. Gradients flow back, summed over replicas."""
        if self.count == 1:
            return rows
        gathered = tf.distribute.get_replica_context().all_gather(rows, axis=0)
        return tf.ensure_shape(gathered, (rows.shape[0] * self.count, *rows.shape[1:]))

    def mean(self, values: Sequence[Tensor]) -> list[Tensor]:
        """Averages each tensor over the replicas."""
        if self.count == 1:
            return list(values)
        return tf.distribute.get_replica_context().all_reduce("MEAN", list(values))

    @staticmethod
    def _rows(batch: Tensor, parts: int) -> Tensor:
        part = tf.distribute.get_replica_context().replica_id_in_sync_group % parts
        return tf.reshape(batch, (parts, batch.shape[0] // parts, *batch.shape[1:]))[part]
