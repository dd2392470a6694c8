"""Importing TensorFlow without its start-up messages, and only when a job needs it."""

import contextlib
import functools
import importlib.util
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from foreframe.utils.errors import UserError


@functools.cache
def tensorflow() -> Any:
    """The `tensorflow` module."""
    if importlib.util.find_spec("tensorflow") is None:
        raise UserError("TFRecord files, exports and --features need TensorFlow. In a checkout: pip install .")
    with without_start_up_messages():
        import tensorflow as tf
    if os.environ.get("KERAS_BACKEND") == "jax":
        # Beside JAX it only reads files, and must leave the GPU's memory alone.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
    return tf


@contextlib.contextmanager
def without_start_up_messages() -> Iterator[None]:
    """For a block that may be the first to import TensorFlow. Set TF_CPP_MIN_LOG_LEVEL=0 to see its messages."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # Some lines are written before the level is read, straight to the file descriptor.
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)
