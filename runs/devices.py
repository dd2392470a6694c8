"""Starting TensorFlow on whatever the machine has."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator

from foreframe.runs.settings import LaunchOptions
from foreframe.utils.errors import RunError, UserError
from foreframe.utils.quiet import tensorflow


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the system after each step, and mapping them again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for parameter, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(parameter, megabytes << 20)


def prepare(launch: LaunchOptions) -> str:
    """Sets the devices up, before any operation has run, and returns a description of them."""
    # oneDNN makes bfloat16 pay on a CPU. Fixing the choice also keeps a resumed run's arithmetic the same.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    _keep_freed_memory()
    tf = tensorflow()
    gpus = tf.config.get_visible_devices("GPU")
    if launch.require_gpu and not gpus:
        raise UserError("--require_gpu is set and TensorFlow sees no GPU. Is the `gpu` extra installed?")
    if gpus and launch.cpu_devices > 1:
        raise UserError("--cpu_devices is for machines without a GPU. Set CUDA_VISIBLE_DEVICES= to hide it.")
    # TensorFloat-32 keeps ten bits, too few for the distances between similar clips.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    # A program that calls a job after using TensorFlow has fixed its devices already.
    with contextlib.suppress(RuntimeError):
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    if launch.cpu_devices > 1:
        parts = [tf.config.LogicalDeviceConfiguration()] * launch.cpu_devices
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", "GPU") for gpu in gpus]
    return ", ".join(names) or "CPU"


@contextlib.contextmanager
def memory_advice(flags: str) -> Iterator[None]:
    """Turns TensorFlow's pages about running out of memory into the flags to lower."""
    try:
        yield
    except (tensorflow().errors.ResourceExhaustedError, MemoryError):
        raise RunError(f"Out of memory. Lower {flags}.") from None
