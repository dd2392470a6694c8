"""The places where speed or memory needs more than `keras.ops`, each with a plain equivalent."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras

_plain = contextvars.ContextVar("plain", default=False)


@contextlib.contextmanager
def plain() -> Iterator[None]:
    """Within this block networks are traced from stock operations: no XLA, no custom gradient."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def tuned() -> bool:
    """Whether to take the paths that are written for TensorFlow."""
    return keras.backend.backend() == "tensorflow" and not _plain.get()


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function of many small operations into a few XLA kernels, on the tuned path."""

    @functools.cache
    def compiled() -> Callable[..., Any]:
        import tensorflow as tf

        return tf.function(function, jit_compile=True, autograph=False)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (compiled() if tuned() else function)(*args, **kwargs)

    return call


def with_own_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """`tf.custom_gradient`, with the inside hidden from the tape, which would trace gradients for it too."""
    import tensorflow as tf

    return tf.custom_gradient(lambda *tensors: function(*map(tf.stop_gradient, tensors)))


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps only the function's inputs for its gradient, and runs it again then."""
    if not tuned():
        return function
    import tensorflow as tf

    # A variable passed as it is would have its gradient counted twice.
    return lambda *tensors: tf.recompute_grad(function)(*map(tf.convert_to_tensor, tensors))
