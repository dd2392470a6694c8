"""A generator as a SavedModel that needs TensorFlow alone, and no XLA, which TensorFlow Serving may lack."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from keras import ops

from foreframe.models import backends, noise
from foreframe.models.forecast import Forecaster
from foreframe.models.generators.base import Generator
from foreframe.models.rollout import Carry, Rollout
from foreframe.utils.clip import Clip, Tensor
from foreframe.utils.scaling import LARGEST, with_gaps
from foreframe.utils.tokens import MAX_TEXT_BYTES, listing


def save(
    forecaster: Forecaster,
    folder: Path,
    *,
    size: tuple[int, int],
    actions: bool,
    crop: bool,
    stride: int,
    classes: Sequence[str] = (),
    offset: Sequence[float] | None = None,
) -> dict[str, list[str]]:
    """Writes the model, and returns the names of each signature's inputs."""
    layout = forecaster.layout
    # Any shape, so that Serving's row format, which gives every input a batch axis, works too.
    shared = {name: tf.TensorSpec(None, tf.int32, name) for name in ("horizon", "samples", "seed")}
    if layout.vectors or layout.maps:
        row = (layout.vectors,) if layout.vectors else (*size, layout.maps)
        shared["conditioning"] = tf.TensorSpec((None, None, *row), name="conditioning")
    word_input = "label" if classes else "text"
    if layout.worded:
        shared[word_input] = tf.TensorSpec(None, tf.string, word_input)

    def signature(first: tf.TensorSpec, decode: Callable[[Tensor], Tensor]) -> Any:
        def run(**inputs: Tensor) -> dict[str, Tensor]:
            context = decode(inputs.pop(first.name))
            # As in the predict job, a context of exactly the needed length is assumed to be strided already.
            step = tf.where(tf.shape(context)[1] == layout.context, 1, stride)
            context = tf.ensure_shape(context[:, (tf.shape(context)[1] - 1) % step :: step], context.shape)
            if layout.worded:
                inputs["words"] = _codes(inputs.pop(word_input), classes)
            shift = tf.constant(offset, tf.float64) if offset else None
            context = tf.cast(context - shift, tf.float32) if offset else context
            futures = _predict(forecaster, context, actions=actions, **inputs)
            return {"frames": tf.cast(futures, tf.float64) + shift if offset else futures}

        return tf.function(run, autograph=False).get_concrete_function(**{first.name: first}, **shared)

    with backends.plain():
        frames = tf.TensorSpec((None, None, *size, layout.channels), tf.float64 if offset else tf.float32, "context")
        signatures = {"serving_default": signature(frames, lambda context: context)}
        if layout.bounded and layout.channels in (1, 3):
            # Serving decodes {"b64": ...} for inputs whose name ends in _bytes.
            encoded = tf.TensorSpec((None, None), tf.string, "context_bytes")
            signatures["encoded"] = signature(encoded, lambda images: _decode(images, size, layout.channels, crop=crop))
    module = tf.Module()
    module.weights = [weight.value for weight in forecaster.generator.weights]
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise OSError(error.message.partition(" [Op:")[0].rpartition("; ")[2]) from error
    return {name: list(function.structured_input_signature[1]) for name, function in signatures.items()}


def forecast(generator: Generator, clip: Clip, rows: Tensor, *, horizon: Tensor, seed: Tensor) -> Tensor:
    """`Forecaster`'s loop over lead times inside a graph: [B,horizon,H,W,C], in the units that the network sees.

    `rows` [B,2] holds each row's clip number and sample number.
    """
    shape = generator.noise_shape(*clip.frames.shape[2:4])
    rollout = Rollout(generator, clip)
    first = rollout.first(noise.for_forecast(shape, rows, seed=seed, lead=0))
    # A loop's variables must all be tensors, and a carry may hold None.
    indices = [index for index, leaf in enumerate(tf.nest.flatten(first)) if leaf is not None]

    def tensors(carry: Carry) -> list[Tensor]:
        leaves = tf.nest.flatten(carry)
        return [leaves[index] for index in indices]

    def advance(lead: Tensor, before: list[Tensor], frames: tf.TensorArray) -> Any:
        filled = dict(zip(indices, before, strict=True))
        carry = tf.nest.pack_sequence_as(first, [filled.get(index) for index in range(len(tf.nest.flatten(first)))])
        carry = rollout.next(carry, noise.for_forecast(shape, rows, seed=seed, lead=lead), lead=lead)
        after = [tf.ensure_shape(new, old.shape) for new, old in zip(tensors(carry), before, strict=True)]
        return lead + 1, after, frames.write(lead, carry.frame[:, 0])

    frames = tf.TensorArray(tf.float32, size=horizon).write(0, first.frame[:, 0])
    start = 1, tensors(first), frames
    frames = tf.while_loop(lambda lead, *_: lead < horizon, advance, start, parallel_iterations=1)[2]
    return tf.transpose(frames.stack(), (1, 0, 2, 3, 4))


def _predict(
    forecaster: Forecaster,
    context: Tensor,
    *,
    horizon: Tensor,
    samples: Tensor,
    seed: Tensor,
    actions: bool,
    conditioning: Tensor = None,
    words: Tensor = None,
) -> Tensor:
    """Does what the predict job does: [N,T,H,W,C] in the data's units -> [N,samples,horizon,H,W,C]."""
    layout = forecaster.layout
    horizon, samples, seed = (tf.reshape(value, [-1])[0] for value in (horizon, samples, seed))
    checks = [
        tf.debugging.assert_greater_equal(
            tf.shape(context)[1], layout.context, f"The context needs {layout.context} frames at the run's stride."
        ),
        tf.debugging.assert_positive(tf.stack([horizon, samples]), "horizon and samples must be at least 1."),
    ]
    if conditioning is not None:
        needed = layout.context + horizon - int(actions)
        checks.append(
            tf.debugging.assert_greater_equal(
                tf.shape(conditioning)[1], needed, "conditioning needs a row for each frame of context and horizon."
            )
        )
    with tf.control_dependencies(checks):
        frames = tf.ensure_shape(context[:, -layout.context :], (None, layout.context, *context.shape[2:]))
    clip = normalised(forecaster, frames, conditioning, actions=actions, words=words, horizon=horizon)
    numbers = tf.range(tf.shape(frames)[0] * samples)
    rows = tf.stack([numbers // samples, numbers % samples], axis=1)
    futures = forecast(
        forecaster.generator, clip.apply(lambda part: tf.gather(part, rows[:, 0])), rows, horizon=horizon, seed=seed
    )
    futures = tf.reshape(futures, (-1, samples, horizon, *frames.shape[2:]))
    sound = tf.reduce_all(tf.abs(forecaster.scaling.restore(futures, tf.experimental.numpy)) < LARGEST)
    with tf.control_dependencies([tf.Assert(sound, ["The forecast has diverged. Ask for a shorter horizon."])]):
        return in_data_units(forecaster, tf.identity(futures), frames)


def normalised(
    forecaster: Forecaster,
    frames: Tensor,
    conditioning: Tensor | None,
    *,
    actions: bool,
    words: Tensor = None,
    horizon: Tensor = None,
) -> Clip:
    """`Forecaster.normalised` inside a graph, of a context [N,K,H,W,C] with NaN where it is missing."""
    layout, scaling = forecaster.layout, forecaster.scaling
    clip = Clip(frames, tf.cast(tf.math.is_finite(frames), tf.float32))
    if conditioning is not None:
        aligned = tf.concat([conditioning[:, :1], conditioning], axis=1) if actions else conditioning
        clip = clip._replace(vectors=aligned) if layout.vectors else clip._replace(maps=aligned)
    if words is not None:
        length = layout.context + horizon if clip.vectors is None else tf.shape(clip.vectors)[1]
        codes = tf.broadcast_to(words[:, None], (tf.shape(frames)[0], length, words.shape[1]))
        clip = clip._replace(vectors=codes if clip.vectors is None else tf.concat([clip.vectors, codes], axis=2))
    clip = forecaster.with_gaps_filled(scaling.normalise(clip, tf.experimental.numpy), ops)
    return clip._replace(mask=clip.mask if layout.masked else None)


def in_data_units(forecaster: Forecaster, futures: Tensor, frames: Tensor) -> Tensor:
    """`Forecaster.restored` inside a graph, with NaN where the context `frames` never had data."""
    scaling, xp = forecaster.scaling, tf.experimental.numpy
    futures = scaling.floored(scaling.restore(futures, xp), frames, xp)
    return with_gaps(futures, tf.cast(tf.math.is_finite(frames), tf.float32), xp)


def _codes(strings: Tensor, classes: Sequence[str]) -> Tensor:
    """`utils.tokens` inside a graph: one label or sentence, or one for each context -> [1 or N,W]."""
    strings = tf.strings.strip(tf.reshape(strings, [-1]))
    if classes:
        matches = tf.equal(strings[:, None], list(classes))
        check = tf.Assert(tf.reduce_all(tf.reduce_any(matches, 1)), [f"The label is not known. {listing(classes)}"])
        codes = 1 + tf.argmax(matches, axis=1)[:, None]
    else:
        fits = tf.reduce_all(tf.strings.length(strings) <= MAX_TEXT_BYTES)
        check = tf.Assert(fits, [f"The text may have at most {MAX_TEXT_BYTES} bytes."])
        codes = tf.io.decode_raw(strings, tf.uint8, fixed_length=MAX_TEXT_BYTES)
    with tf.control_dependencies([check]):
        return tf.ensure_shape(tf.cast(codes, tf.float32), (None, 1 if classes else MAX_TEXT_BYTES))


def _decode(images: Tensor, size: tuple[int, int], channels: int, *, crop: bool) -> Tensor:
    """PNG or JPEG strings [N,T], of any size -> [N,T,H,W,C] from 0 to 1."""

    def decode(data: Tensor) -> Tensor:
        image = tf.cond(
            tf.io.is_jpeg(data),
            lambda: tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE"),
            lambda: tf.io.decode_image(data, 3, expand_animations=False),
        )
        have = tf.cast(tf.shape(image)[:2], tf.float32)
        if crop:
            kept = tf.cast(tf.round(tf.reduce_min(have / size) * size), tf.int32)
            corner = (tf.shape(image)[:2] - kept + 1) // 2
            image = tf.image.crop_to_bounding_box(image, corner[0], corner[1], kept[0], kept[1])
        shrinking = tf.reduce_all(have >= size)
        image = tf.round(
            tf.cond(shrinking, lambda: tf.image.resize(image, size, "area"), lambda: tf.image.resize(image, size))
        )
        if channels == 1:
            image = tf.round(tf.reduce_sum(image * (0.299, 0.587, 0.114), axis=-1, keepdims=True))
        return tf.ensure_shape(image / 255, (*size, channels))

    frames = tf.map_fn(decode, tf.reshape(images, [-1]), fn_output_signature=tf.float32)
    return tf.reshape(frames, (tf.shape(images)[0], tf.shape(images)[1], *size, channels))
