"""`import foreframe`, from the checkout and from a wheel."""

import copy
import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.build import build_sdist, build_wheel

import foreframe
import main
from tests.making import metrics, noise

ROOT = Path(main.__file__).parent
CLIPS = noise(12, 4, 16, 16, 1)
SERIES = {"dataset": "series", "context": 2, "horizon": 2, "g_filter_size": 2, "batch_size": 2, "log_every": 1}
WALKS = np.random.default_rng(0).normal(size=(12, 4, 2))


@pytest.fixture(scope="module")
def run(trained):
    return foreframe.load(trained)


def test_every_offered_name_exists_and_is_documented():
    assert [name for name in foreframe.__all__ if not getattr(foreframe, name).__doc__] == []


def test_predict_evaluate_and_score_agree_with_the_command_line(cli, run, trained):
    np.save("clips.npy", CLIPS)
    cli("predict", f"--run={trained}", "--input=clips.npy", "--samples=2", "--seed=3", "--output=out.npy")
    cli("evaluate", f"--run={trained}", "--data=clips.npy", "--samples=2", "--output=scores.json")
    stored = json.loads(Path("scores.json").read_text())

    evaluated = run.evaluate(CLIPS, samples=2)
    scored = foreframe.score(CLIPS[:, 2:], run.predict(CLIPS[:, :2], samples=2), context=CLIPS[:, :2])

    np.testing.assert_array_equal(run.predict(CLIPS, samples=2, seed=3), np.load("out.npy"))
    for part in ("model", "baselines"):
        assert evaluated[part] == stored[part]
        for row, scores in stored[part].items():
            for name, score in scores.items():
                assert scored[part][row][name]["by_lead"] == pytest.approx(score["by_lead"], rel=1e-4)


@pytest.mark.slow
def test_arrays_are_used_without_writing_a_file(tmp_path, monkeypatch):
    actions, flags = 3 + WALKS[..., :1], SERIES | {"objective": "mse"}
    run = foreframe.train(WALKS, conditioning=actions, run=tmp_path / "run", steps=1, **flags)
    np.save(tmp_path / "other.npy", other := WALKS[::-1] + 0.5)
    np.save(tmp_path / "actions.npy", actions)
    saved = run.evaluate(tmp_path / "other.npy", conditioning=tmp_path / "actions.npy", samples=2)
    own = run.evaluate(samples=2)
    before = other.copy()
    monkeypatch.setenv("FOREFRAME_CACHE", str(tmp_path / "cache"))
    assert run.evaluate(WALKS, conditioning=actions, samples=2)["model"] == own["model"]
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(np, "save", None)

    controller = foreframe.Controller(run, goal=other[0, 3], candidates=4, rounds=1)
    assert [controller.act(frame).shape for frame in other[0, :2]] == [(1,), (1,)]
    assert run.predict(other[:, :2], conditioning=actions).shape == (12, 1, 2, 1, 1, 2)
    scores = run.evaluate(other, conditioning=actions, samples=2)
    source = foreframe.read(WALKS, conditioning=actions, dataset="series", context=2, horizon=2)

    assert (scores["model"], scores["other_data"]) == (saved["model"], True)
    assert not (tmp_path / "cache").exists()
    np.testing.assert_array_equal(source.segments, run._trained.source().segments)
    np.testing.assert_array_equal(other, before)


def test_a_forecast_advances_a_frame_at_a_time_and_can_be_branched(run):
    forecast = run.start(CLIPS[:3], samples=2, seed=5)
    first = forecast.advance()
    branch = copy.copy(forecast)

    frames = [first, forecast.advance(), forecast.advance()]

    np.testing.assert_array_equal(np.stack(frames, axis=2), run.predict(CLIPS[:3], horizon=3, samples=2, seed=5))
    np.testing.assert_array_equal(branch.advance(), frames[1])
    with pytest.raises(foreframe.UserError, match="without conditioning"):
        forecast.advance([1.0])


@pytest.mark.parametrize("context", [1, 2])
def test_actions_given_one_by_one_act_as_a_whole_plan_does(tmp_path, context):
    flags = SERIES | {"context": context, "objective": "mse"}
    run = foreframe.train(WALKS, conditioning=3 + WALKS[..., :1], run=tmp_path, steps=1, **flags)
    plan, past = np.random.default_rng(1).normal(size=(2, context + 2, 1)), WALKS[:2, :context]

    forecast = run.start(past, conditioning=plan[:, : context - 1] if context > 1 else None)
    frames = [forecast.advance(plan[:, time]) for time in range(context - 1, context + 2)]

    np.testing.assert_allclose(np.stack(frames, axis=2), run.predict(past, horizon=3, conditioning=plan), atol=1e-6)
    with pytest.raises(foreframe.UserError, match=r"\(2, 1\)"):
        forecast.advance(np.zeros(3))


def test_training_can_be_stopped_and_resumed_and_touches_no_signal(tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", None)
    asked = iter([False, True])

    stopped = foreframe.train(WALKS, run=tmp_path, steps=4, stop=lambda: next(asked), **SERIES)
    with pytest.raises(foreframe.UserError, match="other settings: --data"):
        foreframe.train(WALKS + 1, run=tmp_path, steps=4, **SERIES)
    finished = foreframe.train(WALKS, run=tmp_path, steps=4, **SERIES)

    assert (stopped.step, finished.step) == (2, 4)
    assert [line["step"] for line in metrics(tmp_path)] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda run: foreframe.train(stepz=3), "Did you mean --steps"),
        (lambda run: foreframe.train(steps="many"), "--steps must be a whole number"),
        (lambda run: foreframe.train(steps=2.5), "--steps must be a whole number"),
        (lambda run: foreframe.train([{"a": 1}]), "array of real numbers"),
        (lambda run: foreframe.train([np.zeros((4, 2)), np.zeros((5, 2))]), "different sizes"),
        (lambda run: foreframe.load("absent"), "not a run folder"),
        (lambda run: foreframe.load(run.folder, horizon=3), "load takes"),
        (lambda run: run.predict(CLIPS[:, :1]), "too short"),
        (lambda run: run.predict(CLIPS, lr=0.5), "no effect on predict"),
        (lambda run: run.evaluate(output="x.json"), "no effect here"),
        (lambda run: foreframe.score(CLIPS, CLIPS[:, :2]), "do not fit"),
        (lambda run: foreframe.score(CLIPS / 255, CLIPS * np.nan), "nothing to score"),
    ],
)
def test_a_mistake_raises_an_error_that_names_it(run, call, cause):
    with pytest.raises(foreframe.UserError, match=cause):
        call(run)


def test_a_run_imports_no_code_that_the_user_does_not_name(cli, trained):
    Path("planted.py").write_text(
        "open('imported', 'w').close()\n"
        "from foreframe.models.generators.latent_flow import LatentFlow as Net\n"
        "from foreframe.models.objectives import SquaredError as Error"
    )
    np.save("a.npy", CLIPS)
    config = json.loads((trained / "config.json").read_text())
    for name, changes in {"model": {"model": "planted:Net"}, "loss": {"objective": "mae+planted:Error"}}.items():
        Path(shutil.copytree(trained, name), "config.json").write_text(json.dumps(config | changes))
    sys.path.insert(0, os.getcwd())

    for job in (
        "predict --input=a.npy --run=",
        "evaluate --run=",
        "export --run=",
        "--run=",
        "--init_from=",
        "compare loss ",
    ):
        cli(*f"{job}model".split(), error="--model=planted:Net")
    for job in ("--run=loss", "--init_from=loss"):
        cli(job, error="--objective=mae+planted:Error")
    with pytest.raises(foreframe.UserError, match="name it yourself"):
        foreframe.load("model")
    assert foreframe.load("loss").step == 6
    assert not Path("imported").exists()

    assert foreframe.load("model", model="planted:Net").step == 6
    assert Path("imported").exists()


def test_the_command_line_takes_and_lists_a_generators_own_flags(cli):
    own = "--model=examples.own_generator:Residual"

    assert "--depth=16" in cli(own, "--help").out
    assert main.parse([own, "--depth=3"]).flags["depth"] == 3
    cli(own, "--depth=0", error="--depth must be at least 1")
    cli("--model=warp", "--depth=3", error="depth")


@pytest.mark.slow
def test_a_wheel_holds_foreframe_alone_and_works_beside_a_users_own_packages(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    shutil.unpack_archive(tmp_path / build_sdist(str(tmp_path)), tmp_path / "source", filter="data")
    monkeypatch.chdir(next((tmp_path / "source").iterdir()))
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    for name in ("utils", "data", "models", "main"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'user'")
    np.save(tmp_path / "a.npy", CLIPS)
    script = f"""
import data, utils, foreframe, numpy as np
np.save("out.npy", foreframe.load({str(trained)!r}).predict("a.npy"))
assert foreframe.load("pretrained").folder.is_relative_to({str(site)!r})
import main, models, foreframe.main
assert foreframe.main.__file__.startswith({str(site)!r}) and main.OWNER == models.OWNER == utils.OWNER
"""

    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)

    assert {path.name.split("-")[0] for path in site.iterdir()} == {"foreframe"}
    for name in ("run.html", "uplot/uPlot.iife.min.js", "uplot/LICENSE"):
        assert (site / "foreframe" / "reports" / "templates" / name).exists()
    assert np.load(tmp_path / "out.npy").shape == (12, 1, 2, 16, 16, 1)
