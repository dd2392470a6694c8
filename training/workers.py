"""The processes and devices of one training job, and how they agree.

Only TF_CONFIG and Slurm's variables are read. TensorFlow's pre-emption helpers and cloud resolvers
call a metadata service, and are not used.
"""

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from foreframe.utils.errors import RunError, UserError
from foreframe.utils.quiet import tensorflow

LOST_WORKER = 69  # EX_UNAVAILABLE


def cluster() -> dict[str, Any] | None:
    """This process's TF_CONFIG, from that variable or from a Slurm step of several tasks. None if alone."""
    if text := os.environ.get("TF_CONFIG"):
        try:
            config = json.loads(text)
            jobs = config.get("cluster", {})
            if sum(map(len, jobs.values())) < 2:
                return None
            if jobs.keys() <= {"chief", "worker"} and jobs[config["task"]["type"]][config["task"]["index"]]:
                return config
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise UserError("TF_CONFIG must be JSON with a `cluster` of workers and this process's `task` among them.")
    if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))) < 2:
        return None
    # Jobs that share a node get different ports. Slurm deals out the GPUs; the counts only pass its checks.
    port = 20_000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 700 * 16
    resolver = tensorflow().distribute.cluster_resolver.SlurmClusterResolver(
        port_base=port, gpus_per_node=tasks, gpus_per_task=1, auto_set_gpu=False
    )
    return {"cluster": resolver.cluster_spec().as_dict(), "task": {"type": "worker", "index": resolver.task_id}}


class Team:
    """Every worker runs the same code. Worker 0, the chief, alone writes and prints."""

    def __init__(self, *, timeout: float) -> None:
        self._config, self._timeout = cluster(), timeout
        self._deadline: float | None = None
        self.index, self.size = 0, 1
        if self._config:
            jobs, task = self._config["cluster"], self._config["task"]
            self.size = sum(map(len, jobs.values()))
            self.index = task["index"] + len(jobs.get("chief", ())) * (task["type"] == "worker")
        self.chief = self.index == 0

    def connect(self) -> None:
        """Chooses the strategy. With several workers, this waits until all have started."""
        tf = tensorflow()
        if self._config:
            os.environ["TF_CONFIG"] = json.dumps(self._config)
            threading.Thread(target=self._watch, daemon=True).start()
            with self.together():
                self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            self._gather = tf.function(lambda number: self.strategy.run(self._all_gather, (number,)), autograph=False)
        elif len(devices := tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")) > 1:
            self.strategy = tf.distribute.MirroredStrategy(devices)
        else:
            self.strategy = tf.distribute.get_strategy()

    def rows(self, batch_size: int, *, batches: int) -> range:
        """This worker's share of the clips of a step."""
        if batch_size % (replicas := self.strategy.num_replicas_in_sync):
            raise UserError(f"--batch_size={batch_size} is global, and must be a multiple of the {replicas} devices.")
        share = batch_size * batches // self.size
        return range(self.index * share, (self.index + 1) * share)

    def poll(self, number: int) -> list[int]:
        """Every replica's `number`. No worker goes on until all have come this far."""
        if self.size == 1:
            return [number]
        with self.together():
            gathered = self._gather(tensorflow().constant([number], "int64"))
            return self.strategy.experimental_local_results(gathered)[0].numpy().tolist()

    @staticmethod
    def _all_gather(number: Any) -> Any:
        tf = tensorflow()
        # The copy puts the number on this replica's device.
        return tf.distribute.get_replica_context().all_gather(tf.identity(number), axis=0)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Work that needs the other workers. If one of them dies or hangs, this process ends too."""
        errors = tensorflow().errors
        self._deadline = time.monotonic() + self._timeout
        try:
            yield
        except errors.OpError as error:
            if self.size == 1 or isinstance(error, errors.ResourceExhaustedError | errors.InvalidArgumentError):
                raise
            _leave(f"Lost contact with another worker ({type(error).__name__})")
        finally:
            self._deadline = None

    @contextlib.contextmanager
    def led(self) -> Iterator[None]:
        """Work of the chief's alone. If it fails, the others end with its status, and not as if it were lost."""
        try:
            yield
        except (UserError, OSError) as error:
            self.poll(getattr(error, "status", RunError.status))
            raise
        if status := max(self.poll(0)):
            raise SystemExit(status)

    def _watch(self) -> None:
        while (deadline := self._deadline) is None or time.monotonic() < deadline:
            time.sleep(0.5)
        _leave(f"The other workers did not answer within {self._timeout:g} seconds (--worker_timeout)")


def _leave(reason: str) -> NoReturn:
    print(f"Error: {reason}. The same command resumes from the last checkpoint.", file=sys.stderr, flush=True)
    # An orderly exit would wait for the very operations that are stuck.
    os._exit(LOST_WORKER)
