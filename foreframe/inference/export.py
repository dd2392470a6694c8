"""Writing a run as a SavedModel or an ONNX file, which only TensorFlow can do, whichever backend trained it."""

import importlib.util
import mimetypes
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from foreframe.config.request import Request
from foreframe.inference.trained import Trained
from foreframe.runs.folder import FORMAT_VERSION
from foreframe.utils.errors import RunError, UserError
from foreframe.utils.files import replacing, write_json

_MARK = "foreframe.json"
_OURS = {_MARK, "saved_model.pb", "fingerprint.pb", "variables", "assets"}
# Formats of models and archives. `mimetypes` knows those of documents, pictures and videos.
_OTHER_FORMATS = {
    ".ort",
    ".tflite",
    ".lite",
    ".keras",
    ".h5",
    ".hdf5",
    ".pb",
    ".pbtxt",
    ".ckpt",
    ".pt",
    ".pth",
}
_OTHER_FORMATS |= {".pt2", ".safetensors", ".gguf", ".mlmodel", ".mlpackage", ".engine", ".trt", ".plan", ".mlir"}
_OTHER_FORMATS |= {".pkl", ".pickle", ".joblib", ".npy", ".npz", ".nc", ".zarr", ".gz", ".tgz", ".bz2", ".xz", ".7z"}


class Exported(NamedTuple):
    """What was written."""

    folder: Path  # Or the ONNX file.
    signatures: dict[str, list[str]]  # The names of each one's inputs. For ONNX, with their shapes.
    frame: tuple[int, int, int]  # Height, width and channels.
    step: int


def export(run: Trained, request: Request) -> Exported:
    """Replaces an earlier export at --output, and nothing else."""
    if not (traits := run.config.layout.traits).stepwise:
        raise UserError(f"A run of {traits.noun} cannot be exported. `predict`, or `foreframe.load`, runs it.")
    output = Path(request.use.output).absolute() if request.use.output else run.results / "export"
    if output.suffix.lower() == ".onnx":
        return _as_onnx(run, request, output)
    if "horizon" in request.flags and request.flags["horizon"] != run.config.layout.horizon:
        raise UserError("--horizon is for an .onnx file. A SavedModel takes the horizon as an input.")
    if (suffix := output.suffix.lower()) in _OTHER_FORMATS or suffix in mimetypes.MimeTypes().types_map[True]:
        folder = Path(str(request.use.output)).with_suffix("")
        raise UserError(
            f"export writes .onnx, or a SavedModel, which is a folder, and no {suffix} file. Give --output={folder}"
        )
    found = {path.name for path in output.iterdir()} if output.is_dir() else set()
    if output.is_file() or (found and not {_MARK} <= found <= _OURS):
        raise UserError(f"{output} exists and is not an earlier export. Give another --output.")
    layout, forecaster = run.config.layout, run.forecaster
    from foreframe.models.backends.tensorflow.serving import save

    size = request.flags.get("height", layout.height), request.flags.get("width", layout.width)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as scratch:
        fresh = Path(scratch, "export").absolute()
        data = run.config.settings.data
        try:
            reading: dict[str, Any] = {"actions": run.config.actions, "crop": data.fit == "crop", "stride": data.stride}
            reading["offset"] = run.config.grid.get("offset")
            inputs = save(forecaster, fresh, size=size, classes=run.config.classes, **reading)
        except OSError as error:
            raise RunError(f"{output} could not be written, and is left as it was: {error}.") from error
        write_json(fresh / _MARK, {"format_version": FORMAT_VERSION, "step": run.checkpoint.step})
        if output.exists():
            shutil.move(output, Path(scratch, "old"))
        fresh.rename(output)
    return Exported(output, inputs, (*size, layout.channels), run.checkpoint.step)


def _as_onnx(run: Trained, request: Request, output: Path) -> Exported:
    config, flags = run.config, request.flags
    if config.layout.worded:
        raise UserError("A run with labels or text is exported only as a SavedModel.")
    if importlib.util.find_spec("tf2onnx") is None:
        raise UserError('An .onnx file needs the onnx extra. In a checkout: pip install ".[onnx]"')
    forecaster = run.forecaster
    from foreframe.models.backends.tensorflow.onnx import convert

    size = flags.get("height", config.layout.height), flags.get("width", config.layout.width)
    horizon, offset = flags.get("horizon", config.layout.horizon), config.grid.get("offset")
    content, shapes = convert(forecaster, size=size, horizon=horizon, actions=config.actions, offset=offset)
    with replacing(output) as partial:
        partial.write_bytes(content)
    inputs = [f"{name} [N,{','.join(map(str, shape))}]" for name, shape in shapes.items()]
    return Exported(output, {"onnx": inputs}, (*size, config.layout.channels), run.checkpoint.step)
