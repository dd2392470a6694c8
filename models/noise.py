"""The generator's noise, as a function of a seed and a position. Nothing here has state."""

import tensorflow as tf
import tensorflow_probability as tfp

from foreframe.utils.clip import Tensor

TRAINING, FORECAST = 0, 1


def key(seed: Tensor, *position: Tensor) -> Tensor:
    """An int32 pair for a stream such as `TRAINING`, and any further whole numbers within it."""
    pair = tf.stack([tf.cast(seed, tf.int32), 0])
    for number in position:
        pair = tf.random.fold_in(pair, tf.cast(number, tf.int32), alg="philox")
    return pair


def normal(shape: tuple[int, ...], pair: Tensor) -> Tensor:
    """Standard normal noise that depends on the key alone."""
    return tf.ensure_shape(tfp.distributions.Normal(0.0, 1.0).sample(shape, seed=pair), shape)
