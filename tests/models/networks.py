"""Small generators and random inputs, for the tests of this folder."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from foreframe.models import GENERATORS
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import build_generator
from foreframe.utils.clip import Layout

LAYOUT = Layout(context=3, horizon=3, height=11, width=18, channels=2)
RETIRED = [name for name, path in GENERATORS.items() if ".retired." in path]


def generators(*quick, slow=()):
    """Every generator of frames as a test parameter. Those that are not named are exhaustive cases."""
    marks = dict.fromkeys(quick, ()) | dict.fromkeys(slow, pytest.mark.slow)
    tested_apart = ("graph", "cascade", "autoregression", "convlstm", "predrnn", "gsta")
    names = [name for name in GENERATORS if name not in tested_apart]
    return [pytest.param(name, marks=marks.get(name, pytest.mark.exhaustive)) for name in names]


def draw(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).random(shape, "float32"))


def perturbed(name, layout=LAYOUT, **options):
    """A small generator none of whose weights is still 0."""
    keras.utils.set_random_seed(0)
    generator = build_generator(layout, ModelOptions(model=name, g_filter_size=2, z_channels=4, **options))
    for number, weight in enumerate(generator.weights):
        weight.assign(weight + 0.1 * (draw(*weight.shape, seed=number) - 0.5))
    return generator
