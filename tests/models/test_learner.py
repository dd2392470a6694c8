import dataclasses
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from foreframe import KernelSmoothing
from foreframe.models import backends, noise
from foreframe.models.backends.tensorflow import backend
from foreframe.models.learner import Learner
from foreframe.models.objectives import Comparison, EnergyScore
from foreframe.models.objectives.cot import CausalTransport
from foreframe.models.optimizer import Adam
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions
from foreframe.utils.clip import Clip, Layout
from tests.models import stock_kccot
from tests.models.networks import RETIRED

LAYOUT = Layout(context=2, horizon=2, height=16, width=16, channels=1)
FRAMES = np.random.default_rng(0).random((4, 4, 16, 16, 1), "float32")


# The cheapest networks, under cot and plain Adam at a constant rate.
BASE = {"model": "series_lstm", "g_filter_size": 2, "z_channels": 4, "critic": "small", "d_filter_size": 2}
BASE |= {"objective": "cot", "kernel": "none", "muon": False, "clip_norm": 0.0}
BASE |= {"lr": 5e-4, "warmup": 0, "lr_cosine": False, "lr_decay_rate": 1.0}


def learner(layout=LAYOUT, **values):
    groups = (group.pick(BASE | values) for group in (ModelOptions, LossOptions, OptimizerOptions))
    return Learner(layout, *groups, seed=1)


def state(trained):
    return {name: variable.numpy() for name, variable in trained.state.items()}


@pytest.mark.slow
def test_the_published_step_has_the_losses_and_gradients_of_stock_keras_layers():
    published = {"model": "convlstm_unet", "critic": "conv_lstm", "teacher_forcing": True, "beta_1": 0.5, "beta_2": 0.9}
    ours = learner(**published, kernel="3d", init_sigma=5.0, sigma_decay_rate=1.0)
    theirs = stock_kccot.Losses((16, 16, 1), context=2, sigma=5.0, unit=2, noise=4)
    networks = {
        "generator": [theirs.generator.encoder, theirs.generator.decoder],
        "critic_h": [theirs.h],
        "critic_m": [theirs.m],
    }
    twins = {}
    for name, weight in ours.weights.items():
        network, layer, part = name.split("/")
        layers = {one.name: one for model in networks[network] for one in model.layers}
        found = layers.get(f"{layer}_norm", layers[layer]) if part in ("scale", "offset") else layers[layer]
        twins[name] = next(w for w in found.weights if w.name == {"scale": "gamma", "offset": "beta"}.get(part, part))
        twins[name].assign(tf.reshape(weight, twins[name].shape))
    draws = [noise.normal((4, 2, 1, 1, 4), noise.key(1, noise.TRAINING, 1, number)) for number in (1, 0)]

    found = ours.update(Clip(FRAMES), 1)

    for player, metric, loss_of, weights in (
        ("critics", "critic_loss", theirs.critic_loss, theirs.critic_weights),
        ("generator", "loss", theirs.generator_loss, theirs.generator.weights),
    ):
        with tf.GradientTape() as tape:
            loss = loss_of(tf.constant(FRAMES), *draws)
        gradients = tape.gradient(loss, weights)
        keras.optimizers.Adam(5e-4, 0.5, 0.9).apply(gradients, weights)
        by_weight = dict(zip(map(id, weights), gradients, strict=True))
        names = [name for name in twins if name.startswith(player[:6])]
        expected = np.concatenate([np.ravel(by_weight[id(twins[name])]) for name in names])
        # After one step, Adam's mean is (1 - beta_1) times the gradient.
        means = np.concatenate([np.ravel(ours.state[f"adam_{player}/mean/{name}"]) for name in names])
        assert found[metric] == pytest.approx(float(loss), abs=1e-5, rel=1e-3)
        assert np.linalg.norm(2 * means - expected) < 0.01 * np.linalg.norm(expected)


def test_a_step_is_one_update_on_schedule_and_a_failed_step_changes_nothing(monkeypatch):
    traces, sigma = [], Learner.sigma
    monkeypatch.setattr(Learner, "sigma", lambda *arguments: traces.append(1) or sigma(*arguments))
    trained = learner(kernel="3d", init_sigma=2.0, sigma_decay_rate=0.5, sigma_decay_steps=1, lr=0.004, warmup=4)

    found = [trained.update(Clip(FRAMES), step) for step in (1, 2, 3)]
    before = state(trained)
    with pytest.raises(FloatingPointError, match="step 4"):
        trained.update(Clip(FRAMES * np.nan), 4)

    assert [step["lr"] for step in found] == pytest.approx([0, 0.001, 0.002])
    assert [step["sigma"] for step in found] == pytest.approx([1, 0.5, 0.25])
    assert before["adam_generator/updates"] == before["adam_critics/updates"] == 3
    assert len(traces) == 1
    np.testing.assert_equal(state(trained), before)


def test_steps_launched_after_a_bad_one_change_nothing():
    trained = learner(objective="mse")
    trained.update(Clip(FRAMES), 1)
    before = state(trained)

    launched = [trained.launch(trained.replicas.place(Clip(x)), n) for n, x in ((2, FRAMES * np.nan), (3, FRAMES))]

    assert [step.succeeded() for step in launched] == [False, False]
    np.testing.assert_equal(state(trained), before)


def test_the_step_is_a_function_of_state_clip_and_number_alone():
    trained = learner(objective="mse")
    before = state(trained)

    def stepped(number):
        after, _ = trained.step(tf.nest.map_structure(tf.constant, before), Clip(tf.constant(FRAMES)), number)
        return {name: after[name].numpy() for name in before}

    first, later, again = stepped(1), stepped(2), stepped(1)

    np.testing.assert_equal(state(trained), before)
    np.testing.assert_equal(again, first)
    assert not np.array_equal(later["generator/out/kernel"], first["generator/out/kernel"])


def test_the_terms_of_an_objective_take_weights():
    alone = {name: learner(objective=name).update(Clip(FRAMES), 1)["loss"] for name in ("mse", "mae")}

    found = learner(objective="2e+1*mse + .1*mae").update(Clip(FRAMES), 1)["loss"]

    assert found == pytest.approx(20 * alone["mse"] + 0.1 * alone["mae"], rel=1e-5)


def test_critics_are_put_back_when_only_the_generator_fails():
    trained = learner(cot_weight=1e38, scaling_coef=1e-3)
    before = state(trained)

    with pytest.raises(FloatingPointError):
        trained.update(Clip(FRAMES), 1)

    np.testing.assert_equal(state(trained), before)


@functools.cache
def cot_losses(**options):
    keras.utils.set_random_seed(0)
    loss = LossOptions.pick(BASE | {"scaling_coef": 1.0, "sinkhorn_eps": 8.0} | options)
    objective = CausalTransport(LAYOUT, loss, ModelOptions(critic="small", d_filter_size=8))
    clips = Comparison(tf.constant(FRAMES), [tf.constant(FRAMES[::-1, ::-1] ** 2)], lambda rows: rows)
    return float(objective.generator_loss(clips).value), float(objective.critic_loss(clips).value)


@pytest.mark.parametrize(
    "option",
    [
        {"sinkhorn_eps": 1.0},
        {"sinkhorn_l": 1},
        {"scaling_coef": 2.0},
        {"mixed_sinkhorn": True},
        {"bi_causal": True},
        {"reg_penalty": 3.0},
        {"cot_weight": 2.0},
    ],
    ids=str,
)
def test_every_option_of_the_loss_acts(option):
    assert cot_losses(**option) != pytest.approx(cot_losses(), rel=1e-5)


def test_real_and_generated_clips_are_both_smoothed():
    layout = dataclasses.replace(LAYOUT, kind="field")
    trained = learner(layout, objective="mse", kernel="3d", init_sigma=2.0, sigma_decay_rate=1.0, teacher_forcing=True)
    # With its last layer at 0, each prediction is the frame before it.
    trained.weights["generator/out/kernel"].assign(0 * trained.weights["generator/out/kernel"])
    copied = FRAMES[:, [0, 1, 1, 2]]

    loss = trained.update(Clip(FRAMES), 1)["loss"]

    assert loss == pytest.approx(np.square(KernelSmoothing()(copied - FRAMES, 2.0))[:, 2:].sum() / 8, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["latent_flow", *(pytest.param(name, marks=pytest.mark.exhaustive) for name in RETIRED)]
)
def test_missing_cells_reach_no_loss_or_gradient_and_a_step_repeats_bit_for_bit(model):
    trained = learner(
        dataclasses.replace(LAYOUT, masked=True),
        model=model,
        objective="patch_energy" if model == "latent_flow" else "cot+mse+mae+energy",
        kernel="3d",
    )
    mask, before, after = (FRAMES[::-1] > 0.3).astype("float32"), state(trained), []
    mask[0, 1] = mask[1, 3] = mask[2] = 0
    # Last layers begin at 0, which would leave the others without a gradient.
    for name in trained.weights:
        before[name] = before[name] + np.random.default_rng(0).normal(0, 0.02, before[name].shape)

    for filler in (0, np.nan) * 10:
        for name, variable in trained.state.items():
            variable.assign(before[name])
        after.append((trained.update(Clip(np.where(mask > 0, FRAMES, np.float32(filler)), mask), 1), state(trained)))

    np.testing.assert_equal(after[1:], after[:-1])
    assert after[0][0]["gradient_norm"] > 0


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        pytest.param({"precision": "mixed_bfloat16"}, 0.05, marks=pytest.mark.slow),
        pytest.param({"precision": "mixed_float16"}, 0.01, marks=pytest.mark.slow),
        pytest.param({"xla": True}, 1e-4, marks=pytest.mark.slow),
        ({"shared_pass": True}, 1e-6),
        pytest.param({"recompute": True}, 1e-5, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_faster_options_take_nearly_the_same_step(options, tolerance, monkeypatch):
    # A shared pass draws once.
    monkeypatch.setattr(noise, "normal", lambda shape, _: tf.ones(shape))

    expected, found = first_step(), first_step(**options)

    assert found["loss"] == pytest.approx(expected["loss"], rel=tolerance)
    assert found["gradient_norm"] == pytest.approx(expected["gradient_norm"], rel=10 * tolerance)


@pytest.mark.parametrize(
    "model", [pytest.param("latent_flow", marks=pytest.mark.slow), pytest.param("tracks", marks=pytest.mark.exhaustive)]
)
def test_the_general_models_take_the_same_step_under_xla_with_their_own_noise(model, monkeypatch):
    def step():
        trained = learner(model=model, objective="patch_energy", muon=True)
        for weight in trained.weights.values():
            weight.assign(weight + 0.05 * np.random.default_rng(0).normal(size=weight.shape).astype("float32"))
        return trained.update(Clip(FRAMES), 1)

    expected, compiled = step(), []
    monkeypatch.setattr(type(backends.active()), "has_accelerator", lambda _: True)
    original = backend._box_muller
    monkeypatch.setattr(backend, "_box_muller", lambda *given: compiled.append(1) or original(*given))

    assert step() == pytest.approx(expected, rel=1e-3)
    assert compiled


@pytest.mark.parametrize("shape", [(5,), (3, 4, 7)])
def test_xla_draws_the_same_noise(shape):
    drawn = tf.function(
        lambda seed: backend._box_muller(shape, noise.key(seed, 1, 2)), jit_compile=True, autograph=False
    )(tf.constant(7))

    np.testing.assert_allclose(drawn, noise.normal(shape, noise.key(7, 1, 2)), atol=1e-5)


def copies_to_host(graph):
    """On a GPU, TensorFlow keeps int32 on the host. So it waits for each seed that a GPU draws, as for a branch."""
    graphs = [graph, *(function.graph for function in graph._functions.values() if function.graph)]
    placed = [op for one in graphs for op in one.get_operations() if "CPU" not in op.device]
    seeds = [op for op in placed if op.type.startswith("StatelessRandom") and op.outputs[0].dtype == tf.int32]
    return len(seeds) + sum(op.type in ("If", "StatelessIf") for op in placed)


def test_neither_a_step_nor_a_forecast_copies_from_a_gpu_to_the_host(monkeypatch):
    def copies():
        trained = learner(objective="energy")
        state = {name: variable.value for name, variable in trained.state.items()}
        step = tf.function(lambda number: trained.step(state, Clip(tf.constant(FRAMES)), number), autograph=False)
        forecast = tf.function(lambda rows: noise.for_forecast((3,), rows, seed=1, lead=2), autograph=False)
        traced = step.get_concrete_function(tf.constant(1)), forecast.get_concrete_function(tf.zeros((2, 2), "int32"))
        return [copies_to_host(function.graph) for function in traced]

    assert copies() == [0, 0]
    monkeypatch.setattr(backend, "_HOST", None)
    assert all(copies())


@functools.cache
def first_step(**options):
    return learner(**options).update(Clip(FRAMES), 1)


@pytest.mark.parametrize("count", [2, 4])
def test_the_energy_score_is_lowest_at_the_true_spread(count):
    objective = EnergyScore(LAYOUT, LossOptions(energy_samples=count), ModelOptions())
    truth, *draws = np.random.default_rng(0).normal(size=(1 + objective.samples, 500, 3, 1, 1, 8)).astype("float32")

    scores = [objective.generator_loss(Comparison(truth, [w * d for d in draws], None)).value for w in (0, 0.7, 1, 1.4)]

    assert np.argmin(scores) == 2


def descend(adam, weight, factor=1.0):
    variables = {"w": weight} | adam.variables
    before = {name: tf.convert_to_tensor(variable) for name, variable in variables.items()}
    gradient, _ = adam.gradient(
        lambda x: (factor * tf.reduce_sum(x["w"] ** 4), ()), before, backends.active().replicas()
    )
    for name, value in adam.update(before, gradient, rate=0.1, allowed=gradient.healthy).items():
        variables[name].assign(value)
    return gradient


@pytest.mark.parametrize("clip_norm", [0.0, 0.5])
def test_adam_follows_that_of_keras(clip_norm):
    ours, theirs = keras.Variable([1.0, -2.0]), keras.Variable([1.0, -2.0])
    adam = Adam({"w": ours}, OptimizerOptions(beta_1=0.5, beta_2=0.9, clip_norm=clip_norm))
    reference = keras.optimizers.Adam(0.1, 0.5, 0.9, global_clipnorm=clip_norm or None)

    for _ in range(5):
        descend(adam, ours)
        reference.apply([4 * theirs**3], [theirs])

    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_an_overflow_under_loss_scaling_skips_the_step_and_halves_the_scale():
    weight = keras.Variable([1.0])
    adam = Adam({"w": weight}, OptimizerOptions(), loss_scaling=True)

    assert descend(adam, weight, factor=1e36).healthy
    assert (weight.numpy()[0], adam.variables["adam/loss_scale"].numpy()) == (1, 512)
    assert descend(adam, weight).norm == 4
    assert weight.numpy()[0] == pytest.approx(0.9)
