"""The interface of a backend: what Foreframe needs beyond `keras.ops`."""

import abc
import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from foreframe.utils.clip import Clip, Tensor

Tensors = dict[str, Tensor]
Step = Callable[[Tensors, Clip, Tensor], tuple[Tensors, Tensors]]  # (state, clip, number) -> (state, report)


class Replicas(abc.ABC):
    """The devices that share a training step. Each holds an equal, contiguous shard of the global batch."""

    count = 1
    asynchronous = True  # Whether a step may still be running when its call has returned.

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Variables made within it exist on every replica."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def place(self, clip: Clip) -> Any:
        """Shards this process's rows of a NumPy batch over its devices. Any thread may call it."""

    @abc.abstractmethod
    def compile_step(
        self, step: Step, variables: Mapping[str, Any], *, xla: bool = False
    ) -> Callable[[Any, int], Tensors]:
        """A function of a placed batch and a step number that runs `step` on every replica.

        It reads the state from the Keras `variables`, writes the new one back, and returns the report.
        """

    def is_ready(self, value: Tensor) -> bool:
        """Whether reading this part of a report is known not to wait for a device."""
        return not self.asynchronous

    def poll(self, number: int) -> list[int]:
        """Gathers `number` from every process. It is also a barrier."""
        return [number]

    # The next three are for use inside a step.

    @abc.abstractmethod
    def shard(self, batch: Tensor) -> Tensor:
        """This replica's rows of a tensor that covers the global batch."""

    @abc.abstractmethod
    def gather(self, rows: Tensor) -> Tensor:
        """The global batch from each replica's rows. Gradients flow back, summed over replicas."""

    @abc.abstractmethod
    def mean(self, values: Sequence[Tensor]) -> list[Tensor]:
        """Averages each tensor over the replicas."""


class Backend(abc.ABC):
    """Devices, differentiation, compilation and noise. The default methods do no optimisation."""

    name: str
    counter_dtype: str  # The integer type that lives on the device.
    fuses_by_hand = False

    @abc.abstractmethod
    def start(self, *, cpu_devices: int) -> str:
        """Sets the devices up, and returns their names, or "CPU"."""

    @abc.abstractmethod
    def keep_kernels(self, folder: Path) -> None:
        """Has XLA look for compiled kernels there, and add new ones, unless the backend is in use already."""

    @abc.abstractmethod
    def has_accelerator(self) -> bool:
        """Whether the networks run on something other than the CPU."""

    @abc.abstractmethod
    def replicas(self, *, local: bool = False) -> Replicas:
        """One device or, with `local`, all those of this process."""

    @abc.abstractmethod
    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether this is the backend's out-of-memory error."""

    def is_lost_contact(self, error: Exception) -> bool:
        """Whether this error may mean that another process of the job has gone."""
        return False

    @abc.abstractmethod
    def compile(self, function: Callable[..., Any], weights: Sequence[Any]) -> Callable[..., Any]:
        """Compiles a function of batches that reads these Keras variables, at their values of each call."""

    @abc.abstractmethod
    def operations(self, function: Callable[..., Any], *arguments: Any) -> int | None:
        """The floating-point operations in a call's convolutions and matrix products, if tracing can tell."""

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """See `backends.fused`."""
        return function

    def with_own_gradient(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """See `backends.with_own_gradient`. It is called only if `fuses_by_hand` is set."""
        raise NotImplementedError

    @abc.abstractmethod
    def gradient(self, function: Callable[[Tensors], tuple[Tensor, Any]], weights: Tensors) -> tuple[Tensors, Any]:
        """`function` returns a scalar and auxiliary data. Returns the scalar's gradients and that data."""

    @abc.abstractmethod
    def without_gradient(self, function: Callable[[], Any]) -> Any:
        """The result of `function` as a constant, for which no activations are kept."""

    @abc.abstractmethod
    def scan(self, step: Callable[[Any, Any], tuple[Any, Tensor]], carry: Any, inputs: Any) -> tuple[Any, Tensor]:
        """Runs `step(carry, input)` along axis 1 of nested `inputs`, and stacks its outputs on axis 1."""

    @abc.abstractmethod
    def map_rows(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Stacks the float32 results of `function` for each entry of axis 0."""

    @abc.abstractmethod
    def exact_matmul(self, a: Tensor, b: Tensor, *, transpose_b: bool = False) -> Tensor:
        """A product in full float32, on devices whose ordinary one keeps ten bits (TensorFloat-32)."""

    @abc.abstractmethod
    def key(self, seed: Tensor, position: Sequence[Tensor]) -> Tensor:
        """See `noise.key`."""

    @abc.abstractmethod
    def normal(self, shape: tuple[int, ...], key: Tensor) -> Tensor:
        """See `noise.normal`."""
