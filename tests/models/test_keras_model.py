"""Plain Keras models, from the API and from the command line."""

import json
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers, ops

import foreframe
from foreframe.evaluation import costs
from foreframe.models import components, stored_models
from foreframe.models.forecast import Forecaster
from foreframe.models.options import ModelOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout
from foreframe.utils.errors import UserError
from foreframe.utils.scaling import Scaling
from tests import making
from tests.models.test_learner import learner

LAYOUT = Layout(context=3, horizon=3, height=8, width=8, channels=1)
FRAMES = np.random.default_rng(0).random((4, 6, 8, 8, 1), "float32")
FLAGS = {"context": 3, "horizon": 3, "objective": "mse", "batch_size": 4, "save_every": 2, "lr_decay_steps": 4}


def network(*, gives=2, extra=(), side=8):
    """Two frames from three, with batch norm and dropout."""
    keras.utils.set_random_seed(0)
    hidden = [layers.Conv3D(4, (4 - gives, 1, 1)), layers.BatchNormalization(), layers.Dropout(0.5), *extra]
    return keras.Sequential([keras.Input((3, side, side, 1)), *hidden, layers.Dense(1, activation="sigmoid")])


def with_noise():
    context, noise = keras.Input((3, 8, 8, 1), name="past"), keras.Input((2,), name="noise")
    shift = layers.Reshape((1, 1, 1, 1))(layers.Dense(1)(noise))
    return keras.Model({"noise": noise, "past": context}, ops.sigmoid(context[:, -1:] + shift))


class Own(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.mix = layers.Conv3D(1, (3, 1, 1))

    def call(self, context):
        return self.mix(context)


def generator_of(model, layout=LAYOUT):
    return build_generator(layout, ModelOptions(model=stored_models.name_model(model)))


def forecast(model, horizon=5, samples=1):
    return Forecaster(generator_of(model), Scaling())(Clip(FRAMES), range(4), horizon=horizon, samples=samples, seed=1)


def test_it_reads_the_whole_context_and_is_rolled_forward():
    model, frames = network(), FRAMES[:, :3]
    for _ in range(3):
        frames = np.concatenate([frames, model(frames[:, -3:])], axis=1)

    whole = Rollout(generator_of(model), Clip(FRAMES)).draw(ops.zeros((4, 5, 1)))

    np.testing.assert_allclose(forecast(model)[:, 0], frames[:, 3:8], atol=1e-5)
    np.testing.assert_allclose(whole, frames[:, 3:8], atol=1e-5)


def test_a_subclass_may_be_named_in_place_of_a_function():
    generator = build_generator(LAYOUT, ModelOptions(model=components.path_of(Own)))

    assert [tuple(weight.shape) for weight in generator.weights] == [(3, 1, 1, 1, 1), (1,)]


def test_an_input_named_noise_makes_samples_differ():
    first, second = forecast(with_noise(), samples=2).swapaxes(0, 1)

    assert np.abs(first - second).max() > 0.01


def test_batch_norm_learns_and_dropout_follows_the_step_and_the_users_model_stays():
    model = network()
    before = model.get_weights()
    trained = learner(LAYOUT, model=stored_models.name_model(model), objective="mse", lr=1e-12)

    losses = [trained.update(Clip(FRAMES), step)["loss"] for step in (1, 2, 1)]

    assert losses[0] == pytest.approx(losses[2], rel=1e-6) != losses[1]
    assert np.abs(trained.weights["generator/model/layers1/moving_mean"].numpy()).min() > 0
    np.testing.assert_equal(model.get_weights(), before)


def test_a_layers_regulariser_joins_the_loss():
    def loss(strength):
        extra = [layers.Dense(4, kernel_initializer="ones", kernel_regularizer=keras.regularizers.L2(strength))]
        name = stored_models.name_model(network(extra=extra))
        return learner(LAYOUT, model=name, objective="mse").update(Clip(FRAMES), 1)["loss"]

    assert loss(1.0) - loss(0.5) == pytest.approx(8, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: network(side=16), r"takes \[B,3,16,16,1\], and the context is \[B,3,8,8,1\]"),
        (lambda: network(extra=[layers.MaxPool3D((1, 2, 2))]), r"gives \[B,2,4,4,1\], and must give \[B,n,8,8,1\]"),
        (lambda: keras.Sequential([keras.Input((8, 8, 1)), layers.Dense(1)]), r"takes \[B,8,8,1\]"),
    ],
)
def test_a_wrong_shape_is_refused_with_both_shapes(model, message):
    with pytest.raises(UserError, match=message):
        generator_of(model())


def test_the_costs_are_those_of_the_layers():
    attention = layers.EinsumDense("bthwc,cd->bthwd", (2, 8, 8, 4))
    forecaster = Forecaster(generator_of(network(extra=[attention])), Scaling())

    found = costs.of(forecaster, Clip(FRAMES))

    calls, pixels, products = 2, 2 * 8 * 8, 2 * 4 + 4 * 4 + 4
    assert found == {"parameters": products + 4 + 2 * 4 + 1, "flops": calls * pixels * 2 * products}


def test_the_name_follows_the_architecture_alone(tmp_path):
    compiled = with_noise()
    compiled.compile("adam", "mse")
    compiled.save(tmp_path / "net.keras")

    names = [stored_models.name_model(model) for model in (with_noise(), with_noise(), network(), network(gives=1))]

    assert stored_models.name_file(tmp_path / "net.keras") == names[0] == names[1]
    assert len(set(names)) == 3
    assert all(map(stored_models.is_stored, names))


def test_a_file_that_would_run_code_is_refused(cli):
    network(extra=[layers.Lambda(lambda x: 2 * x)]).save("lambda.keras")
    with zipfile.ZipFile("import.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"module": "subprocess", "class_name": "Popen", "config": {}}))
    Path("text.keras").write_text("no archive")

    cli("--model=lambda.keras", error="holds Lambda, which is not a stock layer")
    cli("--model=import.keras", error="holds Popen")
    cli("--model=text.keras", error="is not a model in Keras 3's format")
    cli("--model=missing.keras", error="does not exist")


@pytest.fixture
def data(cli, fresh_traces):
    np.save("clips.npy", making.noise(20, 6, 8, 8, 1))
    return "clips.npy"


@pytest.mark.slow
def test_a_run_resumes_exactly_and_opens_without_the_model(data, cli):
    whole = foreframe.train(data, run="whole", model=network(), steps=4, **FLAGS)
    foreframe.train(data, run="parts", model=network(), steps=2, **FLAGS)
    network().save("net.keras")

    cli("--run=parts", "--model=net.keras", "--steps=4", "--lr_decay_steps=4")
    shutil.move("parts", "moved")
    stored_models._known.clear()

    np.testing.assert_equal(*(dict(np.load(making.newest(Path(run)))) for run in ("moved", "whole")))
    np.testing.assert_array_equal(foreframe.load("moved").predict(FRAMES), whole.predict(FRAMES))
    np.testing.assert_allclose(
        making.exported(cli, "moved", context=FRAMES, horizon=3), whole.predict(FRAMES), atol=1e-5
    )


@pytest.mark.slow
def test_a_function_of_stock_layers_is_not_needed_to_open_its_run(data):
    run = foreframe.train(data, run="run", model=with_noise, steps=2, **FLAGS | {"objective": "cot", "kernel": "2d"})

    np.testing.assert_array_equal(foreframe.load("run").predict(FRAMES), run.predict(FRAMES))


@pytest.mark.slow
def test_a_model_with_own_code_must_be_passed_again(data):
    run = foreframe.train(data, run="run", model=Own(), steps=2, **FLAGS)

    with pytest.raises(UserError, match="layers of your own"):
        foreframe.load("run")
    np.testing.assert_array_equal(foreframe.load("run", model=Own()).predict(FRAMES), run.predict(FRAMES))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_it_trains_on_two_devices(data, backend):
    network().save("net.keras")
    flags = [f"--{name}={value}" for name, value in FLAGS.items()]

    job = making.start(
        *flags,
        f"--data={data}",
        "--run=run",
        "--model=net.keras",
        "--steps=2",
        "--cpu_devices=2",
        f"--backend={backend}",
    )

    output = job.communicate()[0]
    assert job.returncode == 0, output
    assert np.abs(np.load(making.newest(Path("run")))["generator/model/layers1/moving_mean"]).min() > 0
