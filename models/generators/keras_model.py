"""Any Keras model from [B,context,H,W,C] to [B,n,H,W,C] as a generator. It is fed its own frames to go further."""

import inspect
import math
from pathlib import Path
from typing import Any, NamedTuple

import keras
from keras import ops

from foreframe.models import components, stored_models
from foreframe.models.generators.base import Generator
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Layout, Tensor
from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing

_NAMED = ("noise", "teacher")  # The inputs that a model may have beside the context.


class Window(NamedTuple):
    """The state between two frames."""

    frames: Tensor  # [B,context+n,H,W,C]: what the model read last, and what it made of that.
    used: Tensor  # How many of those n frames have been given out.


class KerasModel(Generator):
    """Pictures run from 0 to 1, and other values are standardised."""

    open_loop = True  # It keeps the whole context in its own state.

    def __init__(self, layout: Layout, options: ModelOptions) -> None:
        super().__init__(layout, options)
        if layout.vectors or layout.maps:
            raise UserError("A plain Keras model takes no actions, labels or text. For those, subclass Generator.")
        if options.recompute:
            raise UserError("--recompute cannot act on a plain Keras model.")
        self.model = _made(layout, options)
        inputs = {one.name: tuple(one.shape[1:]) for one in getattr(self.model, "inputs", None) or ()}
        self._order = tuple(name if name in _NAMED else "context" for name in inputs) or ("context",)
        if self._order.count("context") != 1:
            raise UserError(f"Beside the context, a model may only have an input named noise. It has {list(inputs)}.")
        self._noise, self._teacher = inputs.get("noise", (0,)), inputs.get("teacher")
        if None in self._noise:
            raise UserError(f"The model's noise must have a fixed shape, and has {[None, *self._noise]}.")
        self._takes = next((shape for name, shape in inputs.items() if name not in _NAMED), None)
        self._block = self._frames_given((layout.context, layout.height, layout.width, layout.channels))

    def store(self, folder: Path) -> None:
        """Writes a user's model of stock layers into a new run's folder."""
        if stored_models.is_stock(self.model):
            with replacing(folder / stored_models.FILE) as partial:
                self.model.save(partial)

    def noise_shape(self, height: int, width: int) -> tuple[int]:
        """The model's own, flattened, and a number that decides on scheduled sampling."""
        return (math.prod(self._noise) + 1,)

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """The context as one feature [B,1,context,H,W,C]."""
        frames = self.forward_filled(inputs)
        self._require_input(tuple(frames.shape[1:]))
        return [frames[:, None]], ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Window | None) -> tuple[Tensor, Window]:
        """Each call of the model uses the noise of its first frame. With a state, it gives one frame."""
        length, count = self.layout.context, noise.shape[1]
        if state is not None:
            frames = ops.cond(
                state.used < self._block, lambda: state.frames, lambda: self._extended(state.frames, noise, 0)
            )
            used = state.used % self._block
            return ops.take(frames, length + used[None], axis=1), Window(frames, used + 1)
        frames, blocks = features[0][:, 0], []
        for first in range(0, count, self._block):
            frames = self._extended(frames, noise[:, first : first + self._block], first)
            blocks.append(frames[:, length:])
        used = ops.convert_to_tensor((count - 1) % self._block + 1, "int32")
        return ops.concatenate(blocks, axis=1)[:, :count], Window(frames, used)

    def _extended(self, frames: Tensor, noise: Tensor, first: int) -> Tensor:
        """The newest context within `frames`, and the n frames that follow it."""
        inputs = {"context": (context := frames[:, -self.layout.context :])}
        if "noise" in self._order:
            inputs["noise"] = ops.reshape(noise[:, 0, :-1], (-1, *self._noise))
        if "teacher" in self._order:
            inputs["teacher"] = self._taught(context, noise[..., -1], first)
        future = ops.cast(self._call(inputs, training=self.training is not None), "float32")
        # In training, clipping would leave a pixel that is out of range without a gradient.
        future = ops.clip(future, 0, 1) if self.layout.bounded and self.training is None else future
        return ops.concatenate([context, future], axis=1)

    def _taught(self, context: Tensor, noise: Tensor, first: int) -> Tensor:
        """[B,n,H,W,C+1]: true frames, ever fewer as training goes on, and a channel that is 1 for those."""
        blank = ops.zeros_like(ops.concatenate([context[:, :1], context[:, :1, :, :, :1]], axis=-1))
        if self.training is None:
            return ops.repeat(blank, self._block, axis=1)
        step, future = self.training
        count, copies = noise.shape[1], context.shape[0] // future.shape[0]
        truth = ops.tile(future[:, first : first + count], (copies, 1, 1, 1, 1))
        uniform = 0.5 + 0.5 * ops.erf(noise / math.sqrt(2))
        chosen = ops.cast(uniform > ops.cast(step, "float32") / self.options.sampling_steps, "float32")
        taught = chosen[..., None, None, None] * ops.concatenate([truth, ops.ones_like(truth[..., :1])], axis=-1)
        return ops.concatenate([taught, *[blank] * (self._block - count)], axis=1)

    def _call(self, inputs: dict[str, Tensor], **options: Any) -> Tensor:
        flat = [inputs[name] for name in self._order]
        if len(flat) == 1 and not isinstance(getattr(self.model, "input", None), list | dict):
            return self.model(flat[0], **options)
        return self.model(keras.tree.pack_sequence_as(self.model.input, flat), **options)

    def _require_input(self, context: tuple[int, ...]) -> None:
        takes = self._takes or context
        if len(takes) != 4 or any(side not in (None, given) for side, given in zip(takes, context, strict=True)):
            raise UserError(
                f"The model takes {_text(takes)}, and the context is {_text(context)}. "
                "--context, --height, --width and --channels set those sizes."
            )

    def _frames_given(self, context: tuple[int, ...]) -> int:
        """The n of the model's output. This also builds a model that has not been called yet."""
        self._require_input(context)
        shapes = {"context": context, "noise": self._noise}
        shapes["teacher"] = ((self._teacher or (1,))[0], *context[1:3], context[3] + 1)
        try:
            output = self._call({name: keras.KerasTensor((None, *shapes[name])) for name in self._order})
        except (ValueError, RuntimeError) as error:
            raise UserError(f"The model cannot take a context of {_text(context)}: {error}") from error
        shape = tuple(output.shape[1:]) if hasattr(output, "shape") else None
        if not shape or not shape[0] or shape[1:] != context[1:]:
            found = "several outputs" if shape is None else _text(shape)
            raise UserError(f"The model gives {found}, and must give {_text(('n', *context[1:]))}.")
        return shape[0]


def _text(shape: tuple[Any, ...]) -> str:
    return f"[B,{','.join(map(str, shape))}]"


def _made(layout: Layout, options: ModelOptions) -> keras.Model:
    """A model of its own for each generator, so that neither the user's nor another run's is changed."""
    source = components.generator_source(options.model)
    if isinstance(source, Path | keras.Model) and options.precision != "float32":
        raise UserError("A model that is already built has its own precision, so --precision cannot act on it.")
    if isinstance(source, Path):
        return stored_models.load(source)
    if isinstance(source, keras.Model):
        return _copy(source, layout)
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(options.precision)
    try:
        parameters = {one.name for one in inspect.signature(source).parameters.values() if one.kind != one.VAR_KEYWORD}
        model = source(**{name: one for name, one in (("layout", layout), ("options", options)) if name in parameters})
    except TypeError as error:
        raise UserError(f"--model={options.model} failed: {error}. It may take `layout` and `options`.") from error
    finally:
        keras.config.set_dtype_policy(before)
    if not isinstance(model, keras.Model):
        raise UserError(f"--model={options.model} must return a keras.Model, and returned {type(model).__name__}.")
    return model


def _copy(model: keras.Model, layout: Layout) -> keras.Model:
    copy = keras.models.clone_model(model)
    if model.built:
        if not copy.built:
            copy(keras.KerasTensor((None, layout.context, layout.height, layout.width, layout.channels)))
        copy.set_weights(model.get_weights())
    return copy
