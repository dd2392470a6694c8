"""The export job."""

from typing import Any

from foreframe.config.keywords import as_request
from foreframe.inference import export as saved_model
from foreframe.inference.opening import open_run


def export(**flags: Any) -> saved_model.Exported:
    """Writes `run` as a SavedModel or an ONNX file, on TensorFlow. In a process that runs on JAX, call `Run.export`."""
    request = as_request("export", flags | {"backend": "tensorflow"})
    return saved_model.export(open_run(request), request)
