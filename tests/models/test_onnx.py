"""ONNX Runtime against `Forecaster`, under the same noise."""

import dataclasses

import numpy as np
import onnxruntime
import pytest

from foreframe.models import noise
from foreframe.models.backends.tensorflow.onnx import convert
from foreframe.models.forecast import Forecaster
from foreframe.utils.clip import Clip
from foreframe.utils.scaling import Scaling
from tests import making
from tests.models.networks import LAYOUT, draw, perturbed
from tests.models.test_keras_model import FRAMES, generator_of, with_noise

pytestmark = pytest.mark.slow
FIELD = Scaling(
    moments={"frames": [[0.5, 0.2], [0.3, 2.0]]}, never_negative=[True, False], fills_gaps=True, log_scale=2.0
)


def forecast_noise(shape, count, horizon):
    rows = np.array([[number, 0] for number in range(count)], "int32")
    return np.concatenate([noise.for_forecast(shape, rows, seed=1, lead=lead) for lead in range(horizon)], axis=1)


def check(generator, scaling, frames, actions=None):
    forecaster, size, horizon = Forecaster(generator, scaling), frames.shape[2:4], 3
    content, _ = convert(forecaster, size=size, horizon=horizon, actions=actions is not None)
    inputs = {"context": frames, "noise": forecast_noise(generator.noise_shape(*size), len(frames), horizon)}

    session = onnxruntime.InferenceSession(content)
    (found,) = session.run(["frames"], inputs | ({} if actions is None else {"conditioning": actions}))

    vectors = None if actions is None else np.concatenate([actions[:, :1], actions], axis=1)
    clip = Clip(np.nan_to_num(frames), np.isfinite(frames).astype("float32"), vectors)
    expected = forecaster(clip, range(len(frames)), horizon=horizon, samples=1, seed=1)[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", making.exhaustive_but(["tracks", "gsta", "convlstm", "predrnn"], "tracks"))
def test_pictures(name):
    check(perturbed(name), Scaling(), draw(2, 3, 11, 18, 2).numpy())


def test_the_general_model_on_a_field_with_actions_and_a_gap():
    layout = dataclasses.replace(LAYOUT, kind="field", vectors=2, masked=True)
    frames = draw(2, 3, 11, 18, 2).numpy()
    frames[0, 1, 2:5] = np.nan

    check(perturbed("latent_flow", layout), FIELD, frames, draw(2, 5, 2).numpy())


def test_a_plain_keras_model():
    check(generator_of(with_noise()), Scaling(), FRAMES[:, :3])


def test_the_command_writes_a_file_with_the_asked_horizon(cli, trained):
    said = cli("export", f"--run={trained}", "--output=model.onnx", "--horizon=3").out

    session = onnxruntime.InferenceSession("model.onnx")
    assert [(one.name, one.shape[1]) for one in session.get_inputs()] == [("context", 2), ("noise", 3)]
    assert "context [N,2,16,16,1]" in said
    cli("export", f"--run={trained}", "--horizon=3", error="--horizon is for an .onnx file")
