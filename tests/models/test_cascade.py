"""The generator and the objective for rain."""

import cv2
import numpy as np
import pytest

from foreframe.evaluation.metrics import fair_crps
from foreframe.models import backends
from foreframe.models.layers import advection
from foreframe.models.layers.resampling import smooth_noise
from foreframe.models.objectives import crps
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.errors import UserError
from tests.making import exported

FIELD = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((160, 160), "float32"), (0, 0), 3)
# It moves 2 cells down and 3 to the left with every step.
RAIN = np.stack([np.maximum(40 * FIELD[60 - 2 * n :, 10 + 3 * n :], 0)[:60, :70, None] for n in range(8)])[None]


def cascade(channels=1):
    layout = Layout(context=4, horizon=4, height=32, width=32, channels=channels, kind="field")
    generator = build_generator(layout, ModelOptions(model="cascade", g_filter_size=2))
    generator.calibrate(Clip(RAIN))
    return generator


def test_the_flow_is_found_also_where_it_is_dry_or_unknown():
    maps, known = np.sqrt(RAIN[:, :4, :56, :64]), np.ones((1, 1, 56, 64, 1), "float32")
    known[:, :, :, 40:] = 0

    with backends.plain():
        flows = advection.steady_flows(maps * known, known)

    np.testing.assert_allclose(flows, np.broadcast_to([-2, 3], np.shape(flows)), atol=0.25)


def test_untrained_and_without_noise_it_advects_the_rain():
    generator = cascade()

    with backends.plain():
        future = Rollout(generator, Clip(RAIN)).draw(np.zeros((1, 4, *generator.noise_shape(60, 70)), "float32"))

    inner = np.s_[:, -1, 10:, :-14]
    assert np.abs(future - RAIN[:, 4:])[inner].mean() < 0.2 * np.abs(RAIN[:, 3:4] - RAIN[:, 4:])[inner].mean()
    assert (np.asarray(future)[:, -1, :6] > 0.1).mean() > 0.2  # Rain has come in over the edge.


def test_frame_by_frame_and_at_chosen_leads_it_draws_the_same_maps():
    generator = cascade()
    noise = np.random.default_rng(0).standard_normal((1, 3, *generator.noise_shape(60, 70)), "float32")

    with backends.plain():
        rollout = Rollout(generator, Clip(RAIN))
        whole, carry = np.asarray(rollout.draw(noise)), rollout.first(noise[:, :1])
        for lead in (1, 2):
            carry = rollout.next(carry, noise[:, lead, None], lead=lead)
        chosen = rollout.draw_at([noise], np.int32([[2, 0]])).frames

    np.testing.assert_allclose(carry.frame, whole[:, 2:], atol=1e-3)
    np.testing.assert_allclose(chosen, whole[:, [2, 0]], atol=1e-3)


def test_smooth_noise_has_unit_variance_at_the_edges_too():
    noise = np.random.default_rng(0).standard_normal((4000, 1, 6, 7, 1), "float32")

    np.testing.assert_allclose(np.var(smooth_noise(noise, 3.0), axis=0), 1, atol=0.1)


def test_the_objective_is_the_fair_crps_but_for_its_weight(monkeypatch):
    monkeypatch.setattr(crps, "_SPREAD_WEIGHT", 1.0)
    truth, *samples = np.random.default_rng(0).standard_normal((4, 2, 1, 4, 4, 1), "float32")

    with backends.plain():
        found = crps._crps(np.concatenate(samples), truth)

    np.testing.assert_allclose(found, fair_crps(np.stack(samples), truth).mean(axis=(1, 2, 3, 4)), rtol=1e-5)


def test_several_variables_are_refused():
    with pytest.raises(UserError, match="one physical variable"):
        cascade(channels=2)


@pytest.mark.slow
def test_the_preset_trains_on_small_maps_with_gaps_and_exports(cli):
    maps = np.tile(RAIN[0, :, :40, :48], (5, 1, 1, 1)) * np.linspace(1, 2, 40, dtype="float32")[:, None, None, None]
    maps[:, :4, :4] = np.nan
    np.save("rain.npy", maps)

    cli("--data=rain.npy", "--preset=nowcast", "--horizon=2", "--steps=2", "--run=run")
    cli("predict", "--run=run", "--input=rain.npy", "--output=future.npy")

    future = np.load("future.npy")
    assert np.nanmin(future) == 0 < 0.2 < np.mean(future == 0)
    np.testing.assert_allclose(exported(cli, "run", context=maps[None, -4:]), future, atol=1e-3)
