"""The generator for fields that change in place."""

import numpy as np
import pytest

import foreframe
from foreframe.models import backends
from foreframe.models.generators import autoregression
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.errors import UserError

PERIOD = 4
# Two variables, in which each cell repeats a pattern of its own.
CYCLE = np.tile(np.random.default_rng(0).standard_normal((2, PERIOD, 6, 7, 2), "float32"), (1, 4, 1, 1, 1))


def generator(**changes):
    form = {"context": PERIOD + 1, "horizon": 3, "height": 6, "width": 7, "channels": 2, "kind": "field"} | changes
    return build_generator(Layout(**form), ModelOptions(model="autoregression"))


def test_a_weight_on_the_change_of_one_period_ago_carries_that_variables_cycle_on():
    model, lags = generator(), np.zeros((PERIOD, 2), "float32")
    lags[0, 0] = 1 / autoregression._GAIN
    model.lags.assign(lags)

    future = np.asarray(Rollout(model, Clip(CYCLE)).draw(np.zeros((2, 9, *model.noise_shape(6, 7)), "float32")))

    np.testing.assert_allclose(future[..., 0], CYCLE[:, 5:14, ..., 0], atol=1e-5)
    np.testing.assert_allclose(future[..., 1], CYCLE[:, 4:5, ..., 1].repeat(9, axis=1), atol=1e-5)


def test_frame_by_frame_it_draws_the_same_maps_and_never_reads_the_future():
    model, random = generator(maps=1, masked=True), np.random.default_rng(1)
    for weight in model.weights:
        weight.assign(weight + 0.3 * random.standard_normal(weight.shape, "float32"))
    noise = random.standard_normal((2, 3, *model.noise_shape(6, 7)), "float32")
    clip = Clip(CYCLE, np.ones_like(CYCLE), maps=CYCLE[..., :1] ** 2)

    with backends.plain():
        whole = np.asarray(Rollout(model, clip).draw(noise))
        rollout = Rollout(model, clip._replace(frames=np.concatenate([CYCLE[:, :5], np.nan * CYCLE[:, 5:]], axis=1)))
        carry = rollout.first(noise[:, :1])
        for lead in (1, 2):
            carry = rollout.next(carry, noise[:, lead, None], lead=lead)

    np.testing.assert_allclose(carry.frame, whole[:, 2:], atol=1e-5)
    assert np.isfinite(whole).all()


def test_pictures_are_refused():
    with pytest.raises(UserError, match="physical variables"):
        generator(kind="picture")


@pytest.mark.slow
def test_the_preset_learns_a_cycle_that_the_last_map_misses(tmp_path):
    random = np.random.default_rng(0)
    maps = 280 + np.tile(random.normal(size=(24, PERIOD, 16, 16, 1)), (1, 3, 1, 1, 1)).astype("float32")
    flags = {"preset": "hourly", "context": PERIOD + 1, "horizon": 3, "steps": 300, "lr": 0.05}

    run = foreframe.train(maps[:20], run=tmp_path / "run", **flags)

    error = np.abs(run.predict(maps[20:, :5], samples=4).mean(axis=1) - maps[20:, 5:8]).mean()
    assert error < 0.4 * np.abs(maps[20:, 4:5] - maps[20:, 5:8]).mean()
