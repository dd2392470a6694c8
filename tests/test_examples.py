"""Each script of examples/, run as a user would run it."""

import json
import runpy
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import main
from tests.making import metrics, noise, video

EXAMPLES = Path(main.__file__).parent / "examples"


@pytest.fixture
def example(capsys, tmp_path, monkeypatch):
    """Runs one in an empty folder, and returns the `label: value` lines that it prints."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines() if ": " in line)

    return run


@pytest.mark.slow
def test_arrays(example):
    said = example("arrays")

    assert said["Forecast"] == "(4, 2, 30, 16, 16, 1)"
    assert float(said["Test error of the model"]) < float(said["Test error of the last frame"])
    assert float(said["Error of plain grey"]) == pytest.approx(256 / 8, rel=0.02)


def test_read_and_smooth(example):
    np.save("a.npy", noise(6, 16, 16, 3))

    said = example("read_and_smooth", "a.npy")

    assert said["Frames"] == "(1, 5, 16, 16, 3)"
    assert float(said["Deviation after"]) < float(said["Deviation before"]) / 4


@pytest.mark.slow
def test_actions_and_planning_which_share_their_run(example):
    assert float(example("actions")["Position"]) == pytest.approx(3, abs=0.3)
    assert float(example("planning")["Position"]) == pytest.approx(1, abs=0.2)


def test_own_generator(example):
    assert example("own_generator")["Depth"] == "8"

    with np.load("trained/residual/checkpoints/best.npz") as weights:
        assert weights["generator/hidden/kernel"].shape == (1, 3, 3, 1, 8)
        assert weights["generator/change/kernel"].any()


@pytest.mark.slow
def test_own_objective(example):
    assert example("own_objective")["Step"] == "5"

    first = json.loads(Path("trained/noisy/metrics.jsonl").read_text().splitlines()[0])
    assert first["loss"] > 0.5 * first["noisy_error"] > 0


@pytest.mark.slow
def test_keras_model(example):
    assert example("keras_model")["Step"] == "20"


@pytest.mark.slow
def test_sweep(example, no_plots):
    said = example("sweep", "2", "4")

    best = [min(line.get("validation_crps", 9e9) for line in metrics(Path(f"trained/sweep/{n}"))) for n in range(2)]
    assert said["Best run"] == f"trained/sweep/{np.argmin(best)}"


@pytest.mark.slow
def test_live(example):
    video(Path("camera.avi"), noise(10, 24, 32, 3))

    assert example("live", "camera.avi")["Forecast"] == "(1, 6, 24, 32, 3)"


@pytest.mark.slow
def test_the_notebook_shows_a_summary_a_table_and_an_animation(tmp_path):
    notebook = nbformat.read(EXAMPLES / "notebook.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("steps=100", "steps=2")

    nbclient.execute(notebook, cwd=tmp_path)

    run, scores, futures = (cell.outputs[-1].data["text/html"] for cell in notebook.cells if cell.get("outputs"))
    assert "latent_flow under patch_energy" in run
    assert "<th>CRPS</th>" in scores
    assert "data:image/gif" in futures
    assert (tmp_path / "future.gif").exists()
