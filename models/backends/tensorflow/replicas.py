"""`base.Replicas` on tf.distribute, for the devices of one process or of several.

TensorFlow's pre-emption helpers and cloud resolvers call a metadata service, and are not used.
"""

import contextlib
import contextvars
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from foreframe.models.backends import base
from foreframe.models.backends.base import Step, Tensors
from foreframe.utils.clip import Clip, Tensor
from foreframe.utils.errors import UserError

compiling_whole = contextvars.ContextVar("compiling_whole", default=False)  # Set while a step is traced for XLA.


class Replicas(base.Replicas):
    """The replicas of a strategy; without one, the default device."""

    def __init__(self, strategy: tf.distribute.Strategy | None = None) -> None:
        self.strategy = strategy or tf.distribute.get_strategy()
        self.count = self.strategy.num_replicas_in_sync
        self.asynchronous = bool(tf.config.get_visible_devices("GPU"))
        alone = ["GPU:0" if self.asynchronous else "CPU:0"]
        self._devices = self.strategy.extended.worker_devices if self.count > 1 else alone
        self._poll = tf.function(lambda number: self.strategy.run(_all_gather, (number,)), autograph=False)

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return self.strategy.scope()

    def place(self, clip: Clip) -> list[Clip]:
        def on_device(index: int, device: str) -> Clip:
            with tf.device(device):
                return clip.apply(lambda part: tf.identity(np.split(np.asarray(part), len(self._devices))[index]))

        return [on_device(index, device) for index, device in enumerate(self._devices)]

    def compile_step(
        self, step: Step, variables: Mapping[str, Any], *, xla: bool = False
    ) -> Callable[[Any, int], Tensors]:
        if xla and self.count > 1:
            raise UserError("--xla compiles the step of a single device. Drop it when training on several.")

        def on_replica(clip: Clip, number: Tensor) -> Tensors:
            state = {name: tf.convert_to_tensor(variable.value) for name, variable in variables.items()}
            tracing = contextvars.copy_context()
            tracing.run(compiling_whole.set, xla)
            state, report = tracing.run(step, state, clip, number)
            for name, variable in variables.items():
                # This sets the replica's own copy. All hold the same value, so none need wait for another.
                tf.raw_ops.AssignVariableOp(resource=variable.value.handle, value=state[name])
            return report

        @tf.function(jit_compile=xla or None, autograph=False)
        def run(clips: list[Clip], number: Tensor) -> Tensors:
            if self.count == 1:
                return on_replica(clips[0], number)
            shards = self.strategy.experimental_distribute_values_from_function(
                lambda context: clips[context.replica_id_in_sync_group % len(clips)]
            )
            return self.strategy.experimental_local_results(self.strategy.run(on_replica, (shards, number)))[0]

        return lambda clips, number: run(clips, tf.constant(number, tf.int32))

    def poll(self, number: int) -> list[int]:
        if self.count == len(self._devices):
            return [number]
        gathered = self._poll(tf.constant([number], "int64"))
        return self.strategy.experimental_local_results(gathered)[0].numpy().tolist()

    def shard(self, batch: Tensor) -> Tensor:
        if self.count == 1:
            return batch
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return tf.reshape(batch, (self.count, batch.shape[0] // self.count, *batch.shape[1:]))[replica]

    def gather(self, rows: Tensor) -> Tensor:
        if self.count == 1:
            return rows
        gathered = tf.distribute.get_replica_context().all_gather(rows, axis=0)
        return tf.ensure_shape(gathered, (rows.shape[0] * self.count, *rows.shape[1:]))

    def mean(self, values: Sequence[Tensor]) -> list[Tensor]:
        if self.count == 1:
            return list(values)
        return tf.distribute.get_replica_context().all_reduce("MEAN", list(values))


def _all_gather(number: Tensor) -> Tensor:
    # The copy puts the number on this replica's device.
    return tf.distribute.get_replica_context().all_gather(tf.identity(number), axis=0)


def connect(cluster: dict[str, Any], *, collectives: str | None) -> Replicas:
    """The replicas of every process of a TF_CONFIG. It waits until all have started."""
    gpus = bool(tf.config.get_visible_devices("GPU"))
    if collectives == "nccl" and not gpus:
        raise UserError("--collectives=nccl needs GPUs, and TensorFlow sees none.")
    # Left to itself, the strategy never picks NCCL.
    choices = tf.distribute.experimental.CommunicationImplementation
    implementation = choices.NCCL if gpus and collectives != "ring" else choices.RING
    os.environ["TF_CONFIG"] = json.dumps(cluster)
    options = tf.distribute.experimental.CommunicationOptions(implementation=implementation)
    return Replicas(tf.distribute.MultiWorkerMirroredStrategy(communication_options=options))


def slurm_cluster(tasks: int, *, first_port: int) -> dict[str, Any]:
    """The TF_CONFIG of this task of a Slurm step."""
    # Slurm assigns the GPUs; the counts only pass the resolver's checks.
    resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
        port_base=first_port, gpus_per_node=tasks, gpus_per_task=1, auto_set_gpu=False
    )
    # The resolver sorts the hosts as text, gpu10 before gpu9, but takes each task's rank from Slurm.
    hosts = {host: place for place, host in enumerate(resolver._resolve_hostlist())}
    workers = sorted(resolver.cluster_spec().job_tasks("worker"), key=lambda address: hosts[address.rpartition(":")[0]])
    return {"cluster": {"worker": workers}, "task": {"type": "worker", "index": resolver.task_id}}
