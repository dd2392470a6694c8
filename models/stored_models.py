"""Users' Keras models: the names that they go by in a run's settings, and which of them are safe to store.

A name is a digest of the architecture, so the same model resumes a run whether it comes as an object or as a file.
This module does not import Keras.
"""

import hashlib
import json
import re
import zipfile
from pathlib import Path
from typing import Any

from foreframe.utils.errors import UserError

FILE = "initial.keras"  # In a run folder: the architecture, with the weights that training began from.
OBJECT = "keras_model:_"  # Begins the name of a model that only its maker's process has.
_STORED = r"keras_[0-9a-f]{10}"
_LARGEST_CONFIG = 2**26
# Keras's own layers that run foreign code or open other files.
_UNSAFE = re.compile("Lambda|__lambda__|TFSMLayer|Torch|Jax|Flax|Lookup|Vectorization|FeatureSpace")
_STOCK = re.compile(
    r"keras(\.(layers|models|activations|initializers|regularizers|constraints|ops|src\.(ops|models)\..*))?"
)
_DATA = ("__keras_tensor__", "__tensor__", "__numpy__", "__tuple__", "__slice__", "__ellipsis__")
_known: dict[str, Any] = {}  # A path or a model for each name.


def is_stored(name: str) -> bool:
    """Whether a value of --model names a model of stock layers, which a run folder holds."""
    return bool(re.fullmatch(_STORED, name))


def lookup(name: str) -> Any:
    """The file or the model that has been given this name, if any."""
    return _known.get(name)


def name_file(path: Path) -> str:
    """The name of a .keras file, which must be of stock layers."""
    name = f"keras_{_digest(_stock_config(path))}"
    _known[name] = path.absolute()
    return name


def name_model(model: Any) -> str:
    """The name of a `keras.Model`. With layers of the user's own, it has the form of an import path."""
    config = _config(model)
    name = f"{OBJECT}{_digest(config)}" if _foreign(config) else f"keras_{_digest(config)}"
    _known[name] = model
    return name


def offer(name: str, folder: Path) -> None:
    """Lets a run folder supply its model, unless that is at hand already."""
    known = _known.get(name)
    if known is None or (isinstance(known, Path) and not known.is_file()):
        _known[name] = (folder / FILE).absolute()


def is_stock(model: Any) -> bool:
    """Whether a `keras.Model` opens without its maker's code."""
    try:
        return not _foreign(_config(model))
    except UserError:
        return False


def load(path: Path) -> Any:
    """The model of a file, of which no code is run."""
    import keras

    _stock_config(path)
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise UserError(f"Keras cannot open {path}: {str(error).partition(chr(10))[0][:300]}") from None


def _config(model: Any) -> Any:
    import keras

    try:
        return json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    except (NotImplementedError, TypeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"Keras cannot describe the model ({reason}). Pass a function that builds it.") from None


def _stock_config(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"The model {path} does not exist.")
    try:
        with zipfile.ZipFile(path) as archive, archive.open("config.json") as file:
            config = json.loads(file.read(_LARGEST_CONFIG))
        foreign = _foreign(config)
    except (zipfile.BadZipFile, KeyError, ValueError, RecursionError):
        raise UserError(f"{path} is not a model in Keras 3's format. Write it with model.save('net.keras').") from None
    if foreign:
        raise UserError(
            f"{path} holds {foreign[0]}, which is not a stock layer, and files never run code here. "
            "Build the model in a function, and pass --model=module:function."
        )
    return config


def _parts(config: Any) -> list[dict[str, Any]]:
    """Every dict within a config, outermost first. How the model was compiled plays no part."""
    if isinstance(config, list):
        return [part for value in config for part in _parts(value)]
    if not isinstance(config, dict):
        return []
    return [config, *_parts([value for key, value in config.items() if key != "compile_config"])]


def _foreign(config: Any) -> list[str]:
    """The classes and functions that it names and that are not Keras's own, or not safe."""
    found = []
    for part in _parts(config):
        kind, module = str(part.get("class_name")), part.get("module")
        is_data = "class_name" not in part or kind in _DATA
        if _UNSAFE.search(kind) or kind == "function" or not (is_data or _STOCK.fullmatch(str(module))):
            found.append(str(part.get("config")) if kind == "function" else kind)
    return found


def _digest(config: Any) -> str:
    """Keras numbers layers across a process, so their names give way to their places."""
    names = dict.fromkeys(part["name"] for part in _parts(config) if isinstance(part.get("name"), str))
    places = {name: place for place, name in enumerate(names) if name not in ("noise", "teacher")}
    ignored = {"compile_config", "build_config", "shared_object_id"}

    def plain(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {key: plain(part, key) for key, part in value.items() if key not in ignored}
        if isinstance(value, list):
            return [plain(part, key) for part in value]
        is_name = key in ("name", "keras_history", "input_layers", "output_layers") and isinstance(value, str)
        return places.get(value, value) if is_name else value

    return hashlib.sha256(json.dumps(plain(config), sort_keys=True).encode()).hexdigest()[:10]
