"""Adapting trained weights to more channels or conditioning."""

import dataclasses

import numpy as np
import pytest

from foreframe.models.forecast import Forecaster
from foreframe.models.layers import named_weights
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import build_generator
from foreframe.models.warm_start import load_adapted
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.scaling import Scaling


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "added"),
    [("picture", {"channels": 3, "vectors": 2}), ("field", {"maps": 2, "masked": True})],
)
@pytest.mark.parametrize("model", ["latent_flow", "tracks"])
def test_it_forecasts_as_before_once_it_is_given_more_inputs(model, kind, added):
    random, options = np.random.default_rng(0), ModelOptions(model=model, g_filter_size=2, z_channels=2)
    old = Layout(context=3, horizon=2, height=16, width=16, channels=1, kind=kind)
    new = dataclasses.replace(old, **added)
    parent, child = build_generator(old, options), build_generator(new, options)
    for weight in parent.trainable_weights:
        weight.assign(random.normal(0, 0.1, weight.shape))
    arrays = {name: weight.numpy() for name, weight in named_weights(parent, "generator").items()}

    assert load_adapted(child, named_weights(child, "generator"), arrays, old) == 0

    frames = random.random((1, 5, 16, 16, 1), "float32")
    richer = Clip(
        frames.repeat(new.channels, -1),
        np.ones_like(frames) if new.masked else None,
        random.random((1, 5, 2), "float32") if new.vectors else None,
        random.random((1, 5, 16, 16, 2), "float32") if new.maps else None,
    )
    scalings = Scaling(), Scaling.measure([richer], bounded=True, log_scale=None, action_clip=None)
    before, after = (
        Forecaster(generator, scaling)(clip, [0], horizon=2, samples=1, seed=0)
        for generator, scaling, clip in zip((parent, child), scalings, (Clip(frames), richer), strict=True)
    )
    assert np.abs(before[0, 0] - frames[0, 2]).mean() > 0.01
    np.testing.assert_allclose(after, np.broadcast_to(before, after.shape), atol=1e-4)
