"""Forecasts in several passes, each of which continues from the frames of the one before."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import foreframe
from foreframe.models.forecast import Forecaster
from foreframe.models.generators.base import Generator
from foreframe.models.options import ModelOptions
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.scaling import Scaling
from tests.making import noise

LAYOUT = Layout(context=2, horizon=3, height=1, width=2, channels=1, kind="field", vectors=1)
ACTIONS = np.array([0, 0, 1, 2, 4, 8, 16, 32], "float32").reshape(1, 8, 1)
CLIP = Clip(np.full((1, 2, 1, 2, 1), 100, "float32"), vectors=ACTIONS)


class Adder(Generator):
    """Adds each frame's action, and `spread` times its noise, to the last frame of the context."""

    open_loop, spread = True, 0.0

    def noise_shape(self, height, width):
        return 1, 1, 1

    def encode(self, inputs, state):
        return [inputs[:, -1:, :, :, :1]], ()

    def decode(self, features, noise, state):
        return features[0] + features[1] + self.spread * noise, ()


def forecast(clip, passes, *, layout=LAYOUT, spread=0.0, samples=1, moments=()):
    generator = Adder(layout, ModelOptions())
    generator.spread = spread
    forecaster = Forecaster(generator, Scaling(moments=dict(moments)))
    return forecaster(clip, [0], horizon=6, samples=samples, seed=1, passes=passes)[0, :, :, 0, :, 0]


@pytest.mark.parametrize(
    ("passes", "added"),
    [
        (1, [1, 2, 4, 8, 16, 32]),
        (2, [1, 2, 4, 12, 20, 36]),
        (4, [1, 3, 5, 13, 29, 45]),
        (6, [1, 3, 7, 15, 31, 63]),
        (50, [1, 3, 7, 15, 31, 63]),
    ],
)
def test_a_pass_continues_from_the_newest_frame_under_its_own_actions(passes, added):
    found = forecast(CLIP, passes, moments={"frames": [[90.0], [2.0]]})

    np.testing.assert_allclose(found[0, :, 0], 100 + 2 * np.array(added))


def test_each_sample_continues_from_its_own_frames_with_fresh_noise():
    still = CLIP._replace(vectors=0 * ACTIONS)

    drawn, walked = (forecast(still, passes, spread=1.0, samples=3) - 100 for passes in (1, 6))

    assert drawn.std() > 0.5
    np.testing.assert_allclose(walked, np.cumsum(drawn, axis=1), atol=1e-4)


def test_a_cell_that_never_had_data_is_not_read_by_a_later_pass():
    mask = np.array([[1, 0], [0, 0]], "float32").reshape(CLIP.frames.shape)

    found = forecast(CLIP._replace(mask=mask), 6, layout=dataclasses.replace(LAYOUT, masked=True))[0]

    np.testing.assert_allclose(found.T, [[1, 3, 7, 15, 31, 63], [1, 2, 4, 8, 16, 32]])


def test_predict_and_evaluate_take_passes(cli, trained):
    np.save("context.npy", noise(2, 16, 16, 1))
    for passes in (1, 2):
        flags = f"--run={trained}", f"--passes={passes}"
        cli("predict", *flags, "--input=context.npy", "--horizon=4", f"--output={passes}.npy")
        printed = cli("evaluate", *flags, "--max_clips=2", f"--output={passes}.json").out

    one, two = np.load("1.npy"), np.load("2.npy")
    np.testing.assert_array_equal(one[:, :, :2], two[:, :, :2])
    assert not np.array_equal(one[:, :, 2:], two[:, :, 2:])
    one, two = (json.loads(Path(f"{passes}.json").read_text()) for passes in (1, 2))
    assert (one.get("passes"), two["passes"]) == (None, 2)
    assert one["model"] != two["model"]
    assert "in 2 passes" in printed
    with pytest.raises(foreframe.UserError, match="frame by frame"):
        foreframe.load(trained).start("context.npy", passes=2)
