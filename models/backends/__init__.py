"""Everything that is particular to TensorFlow or JAX. `base.py` is the interface that both implement.

Importing this module imports neither. A process has one backend, as Keras does.
"""

import contextlib
import contextvars
import ctypes
import functools
import importlib.util
import os
import pkgutil
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from foreframe.models.backends import cards, kernel_cache
from foreframe.models.backends.base import Backend
from foreframe.utils.errors import RunError, UserError
from foreframe.utils.quiet import without_start_up_messages

BACKENDS = {
    "tensorflow": "foreframe.models.backends.tensorflow.backend:TensorFlow",
    "jax": "foreframe.models.backends.jax.backend:Jax",
}
_INSTALL = {"tensorflow": "pip install .", "jax": 'pip install ".[jax]"'}
_plain = contextvars.ContextVar("plain", default=False)


def in_use() -> str | None:
    """The backend that Keras has been imported with, if it has."""
    return sys.modules["keras"].backend.backend() if "keras" in sys.modules else None


def start(
    name: str | None = None, *, require_gpu: bool = False, cpu_devices: int = 1, cache: Path | None = None
) -> str:
    """Chooses the backend and sets its devices up, before any operation has run. Returns their description.

    Without a name it is the one that Keras already has or that KERAS_BACKEND names, and else TensorFlow. Compiled
    kernels are kept under `cache`.
    """
    name = name or in_use() or ("jax" if os.environ.get("KERAS_BACKEND") == "jax" else "tensorflow")
    if in_use() not in (None, name) or name not in BACKENDS:
        raise UserError(
            f"Keras already runs on {in_use()} in this process. Start a new one to use "
            f"{name if name in BACKENDS else 'tensorflow or jax'}, and name it before importing Keras."
        )
    if importlib.util.find_spec(name) is None:
        raise UserError(f"--backend={name} is not installed. In a checkout: {_INSTALL[name]}")
    os.environ["KERAS_BACKEND"] = name
    # oneDNN makes bfloat16 pay on a CPU. Fixing the choice also keeps a resumed run's arithmetic the same.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    _keep_freed_memory()
    if cache:
        _load(name).keep_kernels(kernel_cache.for_this_job(cache, name))
    device = _load(name).start(cpu_devices=cpu_devices)
    if require_gpu and device == "CPU":
        raise UserError(f"--require_gpu is set and {name} sees no GPU. {cards.why_unused(name) or ''}".strip())
    return device


def active() -> Backend:
    """The backend that Keras runs on."""
    import keras

    return _load(keras.backend.backend())


@functools.cache
def _load(name: str) -> Backend:
    if name not in BACKENDS:
        raise UserError(f"Keras runs on {name}, and Foreframe needs {' or '.join(BACKENDS)}.")
    with without_start_up_messages():
        importlib.import_module("keras")
    return pkgutil.resolve_name(BACKENDS[name])()


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the system after each step, and mapping them again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for parameter, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(parameter, megabytes << 20)


@contextlib.contextmanager
def memory_advice(flags: str) -> Iterator[None]:
    """Replaces a backend's long out-of-memory error with a message that names the flags to lower."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or active().is_out_of_memory(error):
            raise RunError(f"Out of memory. Lower {flags}.") from None
        raise


@contextlib.contextmanager
def plain() -> Iterator[None]:
    """Within this block networks use built-in operations only, as an export needs: no XLA and no custom gradients."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def tuned() -> bool:
    """Whether to fuse operations and use custom gradients: on TensorFlow, outside `plain`. JAX compiles whole steps."""
    return active().fuses_by_hand and not _plain.get()


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function of many small operations into a few XLA kernels, when `tuned()` holds."""
    compiled = functools.cache(lambda: active().fuse(function))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (compiled() if tuned() else function)(*args, **kwargs)

    return call


def with_own_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """A custom gradient, for when `tuned()` holds: `function` returns its value and its backward function."""
    return active().with_own_gradient(function)


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gradient checkpointing: keeps only the function's inputs, and runs it again in the backward pass."""
    import keras

    if _plain.get():
        return function
    # The copy reads a variable into a tensor. TensorFlow would otherwise count its gradient twice.
    return lambda *tensors: keras.remat(function)(*map(keras.ops.copy, tensors))
