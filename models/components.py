"""Finding a generator or an objective by its name, or by the import path of a user's own."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from foreframe.models import GENERATORS, OBJECTIVES, stored_models
from foreframe.utils.errors import UserError
from foreframe.utils.options import Options

_registered: dict[str, Callable[..., Any]] = {}
_Options = TypeVar("_Options", bound=Options)


def path_of(kind: Callable[..., Any]) -> str:
    """The import path of a class or function. From now on it resolves to this one, even to one made in a notebook."""
    path = f"{kind.__module__}:{kind.__qualname__}"
    _registered[path] = kind
    return path


def generator_source(name: str) -> Any:
    """What --model names: a class, a function, a Keras model or the path of one."""
    known = stored_models.lookup(name)
    return _load(GENERATORS.get(name, name), flag=f"--model={name}") if known is None else known


def generator_class(name: str) -> Any:
    """The subclass of `Generator` that runs what --model names. This imports Keras."""
    import keras

    from foreframe.models.generators.base import Generator
    from foreframe.models.generators.keras_model import KerasModel

    found = generator_source(name)
    if isinstance(found, type) and issubclass(found, Generator):
        return found
    if issubclass(found, keras.Model) if isinstance(found, type) else callable(found) or stored_models.is_stored(name):
        return KerasModel
    raise UserError(f"--model={name} is no Keras model, no function and not a subclass of foreframe.Generator.")


def objective_class(name: str) -> Any:
    """The subclass of `Objective` that a term of --objective names. This imports Keras."""
    from foreframe.models.objectives import Objective

    found = _load(OBJECTIVES.get(name, name), flag=f"--objective={name}")
    if not (isinstance(found, type) and issubclass(found, Objective)):
        raise UserError(f"--objective={name} is not a subclass of foreframe.Objective.")
    return found


def own_options(kind: Any, shared: _Options, extra: Mapping[str, Any] | None) -> _Options:
    """The options to build a component with: the shared ones, and those of `extra` that it declares."""
    if isinstance(shared, kind.options_class):
        return shared
    return kind.options_class.pick(dataclasses.asdict(shared) | dict(extra or {}))


def _load(path: str, *, flag: str) -> Any:
    try:
        return _registered.get(path) or pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{flag} cannot be imported: {error}. Its folder must be the current one or on PYTHONPATH."
        ) from error
