"""Says why a machine's NVIDIA card is not in use, which the backends' silenced start-up messages would have."""

import importlib.metadata
import os
import shutil
import subprocess

_INSTALL = {"tensorflow": 'pip install ".[gpu]"', "jax": 'pip install ".[jax-gpu]"'}
_PACKAGE = {"tensorflow": "nvidia-cudnn-cu12", "jax": "jax-cuda"}  # How the name of one that is needed begins.
_OLDEST_DRIVER = 525  # That CUDA 12 runs on.


def why_unused(backend: str) -> str | None:
    """For a backend that has found no GPU. None if there is no card, or if the user has hidden it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or (
        backend == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu"
    )
    if hidden or not (program := shutil.which("nvidia-smi")):
        return None
    try:
        asked = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(asked, capture_output=True, text=True, errors="replace", timeout=20)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"NVIDIA's driver does not answer: {error}."
    first = (answer.stdout + answer.stderr).strip().partition("\n")[0]
    if answer.returncode or not first:
        return f"NVIDIA's driver finds no card that it can use. nvidia-smi says: {first}"
    name, _, driver = first.rpartition(", ")
    if (major := driver.partition(".")[0]).isdigit() and int(major) < _OLDEST_DRIVER:
        return f"The {name} needs a driver of version {_OLDEST_DRIVER} or later, and has {driver}."
    installed = (str(one.name).replace("_", "-") for one in importlib.metadata.distributions())
    if not any(one.startswith(_PACKAGE[backend]) for one in installed):
        return f"The {name} needs CUDA's libraries. In a checkout: {_INSTALL[backend]}"
    return f"{backend} could not load the {name}. Set TF_CPP_MIN_LOG_LEVEL=0 to see its reasons."
