"""`base.Backend` on TensorFlow, whose docstrings say what each method does."""

import contextlib
import contextvars
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from foreframe.models.backends.base import Backend, Tensors
from foreframe.models.backends.tensorflow import arithmetic
from foreframe.models.backends.tensorflow.replicas import Replicas, compiling_whole
from foreframe.utils.clip import Tensor
from foreframe.utils.cores import usable_cores
from foreframe.utils.errors import UserError

_HOST = "CPU:0"
_recording: contextvars.ContextVar[tuple[tf.GradientTape, ...]] = contextvars.ContextVar("recording", default=())


class TensorFlow(Backend):
    """Steps are plain graphs with small XLA kernels inside, since XLA's convolutions are slow on a CPU."""

    name = "tensorflow"
    counter_dtype = "int64"  # TensorFlow keeps int32 on the host, which would make a step wait for its GPU.
    fuses_by_hand = True

    def start(self, *, cpu_devices: int) -> str:
        gpus = tf.config.get_visible_devices("GPU")
        if gpus and cpu_devices > 1:
            raise UserError("--cpu_devices is for machines without a GPU. Set CUDA_VISIBLE_DEVICES= to hide it.")
        # The first merges sums into AddN, whose order of addition varies, so runs would not be reproducible. On a CPU,
        # the other graph optimisations take a second or two for each graph, and make no step faster.
        tf.config.optimizer.set_experimental_options(
            {"arithmetic_optimization": False, "disable_meta_optimizer": not gpus}
        )
        # A program that has used TensorFlow already has fixed its devices and threads.
        with contextlib.suppress(RuntimeError):
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
            # Independent operations already run side by side on every core. Dividing each small one among all
            # of them as well costs more in waking threads than it gains.
            threads = tf.config.threading
            if not threads.get_intra_op_parallelism_threads() and "TF_NUM_INTRAOP_THREADS" not in os.environ:
                threads.set_intra_op_parallelism_threads(max(1, usable_cores() // 2))
        if cpu_devices > 1:
            parts = [tf.config.LogicalDeviceConfiguration()] * cpu_devices
            try:
                tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
            except RuntimeError:
                raise UserError("--cpu_devices must be set before TensorFlow has run anything.") from None
        return ", ".join(tf.config.experimental.get_device_details(g).get("device_name", "GPU") for g in gpus) or "CPU"

    def keep_kernels(self, folder: Path) -> None:
        # Its key for a kernel does not tell one kind of GPU from another. It reads the flags on first listing devices.
        flags = f'--tf_xla_persistent_cache_directory="{folder}" --tf_xla_persistent_cache_device_types=CPU'
        if flags not in (others := os.environ.get("TF_XLA_FLAGS", "")):
            os.environ["TF_XLA_FLAGS"] = f"{others} {flags}".strip()

    def has_accelerator(self) -> bool:
        return bool(tf.config.get_visible_devices("GPU"))

    def replicas(self, *, local: bool = False) -> Replicas:
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return Replicas(tf.distribute.MirroredStrategy(devices) if local and len(devices) > 1 else None)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.ResourceExhaustedError)

    def is_lost_contact(self, error: Exception) -> bool:
        local_errors = tf.errors.ResourceExhaustedError, tf.errors.InvalidArgumentError
        return isinstance(error, tf.errors.OpError) and not isinstance(error, local_errors)

    def compile(self, function: Callable[..., Any], weights: Sequence[Any]) -> Callable[..., Any]:
        graphs: dict[Any, Any] = {}

        def call(*arguments: Any) -> Any:
            leaves = tf.nest.flatten(arguments)
            tensors = [tf.convert_to_tensor(leaf) for leaf in leaves if leaf is not None]
            # One graph serves every batch size.
            specs = [tf.TensorSpec((None, *t.shape[1:]) if t.shape.rank else (), t.dtype) for t in tensors]
            signature = (*specs, *(leaf is None for leaf in leaves))

            def flat(*given: Tensor) -> Any:
                remaining = iter(given)
                filled = [None if leaf is None else next(remaining) for leaf in leaves]
                return function(*tf.nest.pack_sequence_as(arguments, filled))

            if signature not in graphs:
                graphs[signature] = tf.function(flat, autograph=False).get_concrete_function(*specs)
            return graphs[signature](*tensors)

        return call

    def operations(self, function: Callable[..., Any], *arguments: Any) -> int | None:
        tensors = tf.nest.map_structure(lambda leaf: leaf if leaf is None else tf.convert_to_tensor(leaf), arguments)
        return arithmetic.operations(tf.function(function, autograph=False).get_concrete_function(*tensors).graph)

    def fuse(self, function: Callable[..., Any]) -> Callable[..., Any]:
        # One tf.function per shape. A shared one would reuse a forecast's trace for any batch size in the training
        # step, and that trace's gradient rounds differently.
        by_shapes: dict[tuple[str, ...], Callable[..., Any]] = {}

        def call(*arguments: Any, **keywords: Any) -> Any:
            shapes = tuple(str(getattr(leaf, "shape", None)) for leaf in tf.nest.flatten((arguments, keywords)))
            if shapes not in by_shapes:
                by_shapes[shapes] = tf.function(function, jit_compile=True, autograph=False)
            return by_shapes[shapes](*arguments, **keywords)

        return call

    def with_own_gradient(self, function: Callable[..., Any]) -> Callable[..., Any]:
        # The inside is hidden from the tape, which would trace gradients for it too.
        return tf.custom_gradient(lambda *tensors: function(*map(tf.stop_gradient, tensors)))

    def gradient(self, function: Callable[[Tensors], tuple[Tensor, Any]], weights: Tensors) -> tuple[Tensors, Any]:
        with tf.GradientTape(watch_accessed_variables=False) as tape, _tapes(*_recording.get(), tape):
            tape.watch(weights)
            value, rest = function(weights)
        gradients = tape.gradient(value, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        return {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}, rest

    def without_gradient(self, function: Callable[[], Any]) -> Any:
        with contextlib.ExitStack() as stack:
            for tape in _recording.get():
                stack.enter_context(tape.stop_recording())
            stack.enter_context(_tapes())
            return tf.nest.map_structure(lambda leaf: leaf if leaf is None else tf.stop_gradient(leaf), function())

    def scan(self, step: Callable[[Any, Any], tuple[Any, Tensor]], carry: Any, inputs: Any) -> tuple[Any, Tensor]:
        # Unrolled, because a loop's gradient is slow here and cannot contain custom gradients.
        outputs = []
        for leaves in zip(*(tf.unstack(leaf, axis=1) for leaf in tf.nest.flatten(inputs)), strict=True):
            carry, output = step(carry, tf.nest.pack_sequence_as(inputs, leaves))
            outputs.append(output)
        return carry, tf.stack(outputs, axis=1)

    def map_rows(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        return tf.map_fn(function, rows, fn_output_signature=tf.float32)

    def exact_matmul(self, a: Tensor, b: Tensor, *, transpose_b: bool = False) -> Tensor:
        if not self.has_accelerator():
            return tf.matmul(a, b, transpose_b=transpose_b)
        # TensorFloat-32 has one switch for the whole process, and leaves float64 alone.
        return tf.cast(tf.matmul(tf.cast(a, tf.float64), tf.cast(b, tf.float64), transpose_b=transpose_b), tf.float32)

    def key(self, seed: Tensor, position: Sequence[Tensor]) -> Tensor:
        # TensorFlow keeps int32 on the host, so a GPU would have to copy back each word that it drew here.
        with contextlib.nullcontext() if compiling_whole.get() else tf.device(_HOST):
            pair = tf.stack([tf.cast(seed, tf.int32), 0])
            for number in position:
                pair = tf.random.fold_in(pair, tf.cast(number, tf.int32), alg="philox")
        return pair

    def normal(self, shape: tuple[int, ...], key: Tensor) -> Tensor:
        if compiling_whole.get():
            return _box_muller(shape, key)
        return tf.random.stateless_normal(shape, key, alg="philox")


def _box_muller(shape: tuple[int, ...], key: Tensor) -> Tensor:
    """The values that `normal` draws outside XLA, which has the same random words but turns them into other values."""
    count = math.prod(shape)
    words = tf.random.stateless_uniform((math.ceil(count / 2), 2), key, None, None, tf.uint32, alg="philox")
    uniform = tf.cast(tf.bitwise.bitwise_and(words, 0x7FFFFF), tf.float32) / 2**23
    radius, angle = tf.sqrt(-2 * tf.math.log(tf.maximum(uniform[:, :1], 1e-7))), 2 * math.pi * uniform[:, 1:]
    return tf.reshape(tf.reshape(radius * tf.concat([tf.sin(angle), tf.cos(angle)], axis=1), [-1])[:count], shape)


@contextlib.contextmanager
def _tapes(*tapes: tf.GradientTape) -> Any:
    """Notes which tapes are recording, so that `without_gradient` can pause them."""
    token = _recording.set(tapes)
    try:
        yield
    finally:
        _recording.reset(token)
