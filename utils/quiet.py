"""Importing TensorFlow without its start-up messages, and only when a job needs it."""

import contextlib
import functools
import importlib.util
import logging
import os
import sys
import tempfile
from typing import Any

from foreframe.utils.errors import UserError


@functools.cache
def tensorflow() -> Any:
    """The `tensorflow` module. Set TF_CPP_MIN_LOG_LEVEL=0 to see its messages."""
    if importlib.util.find_spec("tensorflow") is None:
        raise UserError("TFRecord files, exports and --features need TensorFlow. In a checkout: pip install .")
    tf = _imported_quietly()
    if os.environ.get("KERAS_BACKEND") == "jax":
        # Beside JAX it only reads files, and must leave the GPU's memory alone.
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
    return tf


def _imported_quietly() -> Any:
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        import tensorflow as tf

        return tf
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # Some lines are written before the level is read, straight to the file descriptor.
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            import tensorflow as tf
        finally:
            os.dup2(saved, 2)
            os.close(saved)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)
    return tf
