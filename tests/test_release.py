"""What release cc2cc3e stored and offered still works, on both backends."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import main
from tests import replay
from tests.making import on_jax


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    return replay.unpack(tmp_path_factory.mktemp("release"))


on_tensorflow = functools.cache(replay.next_steps)


def check(pinned, model, forecast, metrics):
    np.testing.assert_allclose(forecast, np.load(pinned / f"{model}-forecast.npy"), rtol=1e-4, atol=1e-4)
    for found, stored in zip(metrics, json.loads((pinned / f"{model}-next.json").read_text()), strict=True):
        assert stored.keys() - found.keys() <= {"step", "seconds", "validation_mse"}
        assert found == pytest.approx({name: stored[name] for name in found}, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("model", replay.MODELS)
def test_a_released_run_gives_its_forecast_and_its_next_losses(pinned, model):
    check(pinned, model, replay.forecast(pinned, model), on_tensorflow(pinned, model)[0])


@pytest.mark.slow
@pytest.mark.parametrize("model", replay.MODELS)
def test_jax_gives_them_too_with_tensorflows_gradients(pinned, model):
    on_jax(
        "import pathlib; from tests import replay; replay.save(pathlib.Path(sys.argv[1]), sys.argv[2])", pinned, model
    )

    found, metrics = (
        np.load(pinned / f"{model}-replayed.npz"),
        json.loads((pinned / f"{model}-replayed.json").read_text()),
    )
    expected, gradients = on_tensorflow(pinned, model)
    check(pinned, model, found["forecast"], metrics)
    assert metrics[0] == pytest.approx(expected[0], rel=1e-4, abs=1e-6)
    for player, gradient in gradients.items():
        assert np.linalg.norm(found[player] - gradient) < 1e-4 * np.linalg.norm(gradient)


def test_every_released_flag_is_still_taken(pinned):
    stored = json.loads((pinned / "warp" / "config.json").read_text())
    settings = {name: value for name, value in stored.items() if name not in ("format_version", "versions", "facts")}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]

    assert main.parse(flags).flags == {name: value for name, value in settings.items() if value is not None}


def test_a_program_written_against_the_release_runs(tmp_path):
    program = Path(__file__).parent / "fixtures" / "released_program.py"
    checkout = Path(main.__file__).parent

    done = subprocess.run([sys.executable, program, checkout], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "Model: brighten under fourth+mse, " in done.stdout
