"""`base.Backend` on JAX, whose docstrings say what each method does."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from foreframe.models.backends.base import Backend, Tensors
from foreframe.models.backends.jax import arithmetic, philox
from foreframe.models.backends.jax.replicas import Replicas
from foreframe.utils.clip import Tensor
from foreframe.utils.errors import UserError


class Jax(Backend):
    """Every step and every frame of a forecast is one XLA program."""

    name = "jax"
    counter_dtype = "int32"

    def start(self, *, cpu_devices: int) -> str:
        if cpu_devices > 1:
            try:
                jax.config.update("jax_num_cpu_devices", cpu_devices)
            except RuntimeError:
                raise UserError("--cpu_devices must be set before JAX has run anything.") from None
        accelerators = [device.device_kind for device in jax.local_devices() if device.platform != "cpu"]
        if accelerators and cpu_devices > 1:
            raise UserError("--cpu_devices is for machines without a GPU. Set JAX_PLATFORMS=cpu to hide it.")
        return ", ".join(accelerators) or "CPU"

    def keep_kernels(self, folder: Path) -> None:
        if jax.config.values["jax_compilation_cache_dir"] is None:
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            jax.config.update("jax_persistent_cache_enable_xla_caches", "none")  # Their path would enter each key.

    def has_accelerator(self) -> bool:
        return jax.default_backend() != "cpu"

    def replicas(self, *, local: bool = False) -> Replicas:
        return Replicas(jax.local_devices() if local else jax.local_devices()[:1])

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, RuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)

    def compile(self, function: Callable[..., Any], weights: Sequence[Any]) -> Callable[..., Any]:
        import keras

        replicas = self.replicas(local=True)

        @jax.jit
        def bound(values: list[Tensor], arguments: Any) -> Any:
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                return function(*arguments)

        def shard(leaf: Any) -> Any:
            divides = isinstance(leaf, np.ndarray) and leaf.ndim and len(leaf) % replicas.count == 0
            return jax.device_put(leaf, replicas.by_rows) if divides else leaf

        def call(*arguments: Any) -> Any:
            if replicas.count == 1:
                return bound([weight.value for weight in weights], arguments)
            replicas.replicate(weights)
            return bound([weight.value for weight in weights], jax.tree.map(shard, arguments))

        return call

    def operations(self, function: Callable[..., Any], *arguments: Any) -> int:
        program = jax.make_jaxpr(function)(*arguments).jaxpr
        return arithmetic.operations(dce_jaxpr(program, [True] * len(program.outvars))[0])

    def gradient(self, function: Callable[[Tensors], tuple[Tensor, Any]], weights: Tensors) -> tuple[Tensors, Any]:
        return jax.grad(function, has_aux=True)(weights)

    def without_gradient(self, function: Callable[[], Any]) -> Any:
        return jax.lax.stop_gradient(function())

    def scan(self, step: Callable[[Any, Any], tuple[Any, Tensor]], carry: Any, inputs: Any) -> tuple[Any, Tensor]:
        carry, outputs = jax.lax.scan(step, carry, jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 1, 0), inputs))
        return carry, jnp.moveaxis(outputs, 0, 1)

    def map_rows(self, function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        return jax.vmap(function)(rows)

    def exact_matmul(self, a: Tensor, b: Tensor, *, transpose_b: bool = False) -> Tensor:
        return jnp.matmul(a, jnp.swapaxes(b, -1, -2) if transpose_b else b, precision="highest")

    def key(self, seed: Tensor, position: Sequence[Tensor]) -> Tensor:
        pair = jnp.array([seed, 0], "int32")
        for number in position:
            pair = philox.fold_in(pair, jnp.asarray(number, "int32"))
        return pair

    def normal(self, shape: tuple[int, ...], key: Tensor) -> Tensor:
        return philox.normal(shape, key)
