"""The weights that ship: forecasts without a run, and fine-tuning by default."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from scipy import ndimage

import foreframe
from foreframe.config import pretrained
from foreframe.config.keywords import as_request
from foreframe.config.resolve import resolve
from foreframe.inference.contexts import Contexts
from foreframe.inference.opening import open_run
from foreframe.runs.checkpoints import Checkpoints
from foreframe.runs.shipping import ship
from foreframe.training.fine_tuning import rehearsal_share
from foreframe.utils.clip import Layout
from tests.making import metrics, newest, noise, video


def gliding(length, height=48, width=64, channels=3, seed=0):
    """A textured square that moves right by a pixel a frame, over a still texture: uint8 [T,H,W,C]."""
    textures = ndimage.gaussian_filter(noise(2, height, width, channels, seed=seed) - 127.5, (0, 1.2, 1.2, 0))
    frames = np.tile(80 + 1.5 * textures[0], (length, 1, 1, 1))
    for time, frame in enumerate(frames):
        frame[14:32, 6 + time : 24 + time] = 180 + 2 * textures[1, :18, :18]
    return frames.clip(0, 255).astype("uint8")


def contexts_of(**flags):
    request = as_request("predict", flags)
    run = open_run(request).fitted(request)
    return run.config.layout, list(Contexts(run, request, horizon=1))


def test_without_a_run_it_continues_a_motion_in_grey_and_writes_nothing_into_the_package(cli):
    frames, shipped = gliding(12, channels=1), sorted(pretrained.FOLDER.rglob("*"))
    np.save("clip.npy", frames[:6])

    cli("predict", "--input=clip.npy", "--horizon=6", "--mean")

    future, truth = np.load("trained/pretrained/prediction.npy")[0, 0], frames[6:] / 255
    assert np.square(future - truth).mean() < 0.4 * np.square(frames[5] / 255 - truth).mean()
    assert sorted(pretrained.FOLDER.rglob("*")) == shipped
    assert sum(path.stat().st_size for path in shipped) < 12e6


@pytest.mark.parametrize(
    ("shape", "taken"), [((160, 240, 3), (80, 120, 3)), ((240, 160, 1), (120, 80, 1)), ((20, 30, 3), (20, 30, 3))]
)
def test_the_input_keeps_its_shape_and_colour_and_is_never_enlarged(shape, taken):
    layout, (context,) = contexts_of(input=noise(9, *shape))

    assert (layout.height, layout.width, layout.channels) == context.clip.frames.shape[2:] == taken


def test_a_short_context_and_one_after_a_cut_repeat_their_first_frame(cli):
    frames = np.concatenate([gliding(12), 255 - gliding(3, seed=1)])
    video(Path("cut.avi"), frames)

    for flags, numbers in [({}, [12] * 6 + [13, 14]), ({"start": "2"}, [0] * 7 + [1]), ({"start": "11"}, range(3, 11))]:
        _, (context,) = contexts_of(input="cut.avi", **flags)
        np.testing.assert_allclose(context.clip.frames[0], frames[list(numbers)] / 255, atol=1e-6)
        assert context.origin.first == numbers[0]
    cli("predict", "--input=cut.avi", "--start=13", error="scene cut before frame 12")
    cli("predict", "--input=cut.avi", "--start=1", error="must be from 2 to 15")


def test_what_it_cannot_do_is_refused(cli):
    np.save("field.npy", 300 + np.random.default_rng(0).normal(size=(9, 16, 16, 1)))
    np.savetxt("series.csv", np.random.default_rng(0).normal(size=(300, 2)), delimiter=",")

    cli("predict", "--input=field.npy", error="was trained on pictures")
    cli("evaluate", "--run=pretrained", error="Give --data")
    cli("--data=series.csv", "--init_from=pretrained", error="are for frames")


def test_a_local_run_of_that_name_comes_first(cli, project):
    shutil.move("run", "pretrained")

    assert foreframe.load("pretrained").settings["model"] != "tracks"
    assert "pretrained at step 4" in cli("--init_from=pretrained", "--run=tuned", "--steps=1").out


@pytest.mark.parametrize(
    ("flags", "kind", "starts"),
    [
        ({"data": "x"}, "picture", True),
        ({"data": "x", "lr": 1e-4, "horizon": 9}, "picture", True),
        ({"data": "x", "init_from": "pretrained"}, "field", True),
        ({"data": "x", "init_from": None}, "picture", False),
        ({"data": "x", "g_filter_size": 4}, "picture", False),
        ({"data": "x", "preset": "kccot"}, "picture", False),
        ({"data": "x", "conditioned": True}, "picture", False),
        ({"data": "x"}, "field", False),
        ({}, "picture", False),
    ],
)
def test_which_runs_start_from_them(flags, kind, starts):
    settings = resolve(flags, Layout(context=5, horizon=5, height=32, width=32, channels=1, kind=kind))

    assert (settings.run.init_from == "pretrained") == (settings.model.model == "tracks") == starts


@pytest.mark.parametrize(
    ("flags", "reading", "share"),
    [
        ({}, {"held_out": 0}, 0.25),
        ({"rehearsal": 0.0}, {}, 0),
        ({"init_from": None}, {}, 0),
        ({"init_from": "pretrained", "preset": "video"}, {}, 0),
        ({"init_from": "pretrained"}, {"conditioning": "actions.npy"}, 0),
        ({"init_from": "run"}, {"rehearsal": 0.2}, 0.2),
        ({"init_from": "run"}, {"rehearsal": 0.2, "conditioning": "actions.npy"}, 0),
    ],
)
def test_which_runs_rehearse(cli, flags, reading, share):
    np.save("a.npy", noise(20, 5, 8, 8, 3, seed=0))
    np.save("actions.npy", np.ones((20, 5, 2), "float32"))
    source = foreframe.read("a.npy", context=3, horizon=2, **reading)

    assert rehearsal_share({"data": "a.npy"} | flags, source) == share


@pytest.mark.slow
def test_a_film_is_continued_at_its_own_size_and_rate(cli):
    video(Path("clip.avi"), gliding(20).repeat(4, 1).repeat(4, 2))

    cli("predict", "--input=clip.avi", "--plain", "--output=future.mp4")

    with av.open("clip.avi") as clip, av.open("future.mp4") as future:
        given, written = clip.streams.video[0], future.streams.video[0]
        assert (written.height, written.width, written.average_rate) == (192, 256, given.average_rate)
        assert 0.7 < written.frames / given.average_rate < 1.3


@pytest.mark.slow
def test_a_run_that_training_spoils_predicts_as_the_pretrained_weights_do(cli):
    clips = np.stack([gliding(5, 32, 32, seed=seed) for seed in range(20)])
    np.save("a.npy", clips)
    command = "--data=a.npy", "--context=3", "--horizon=2", "--run=run", "--steps=3", "--lr=0.3", "--warmup=0"

    out = cli(*command).out

    assert "Starting from the pretrained weights" in out
    assert "Step 0 was better" in out
    assert 0.25 < json.loads(Path("run/config.json").read_text())["rehearsal"] < 0.4
    assert json.loads(Path("run/evaluation.json").read_text())["step"] == 0
    assert [line["step"] for line in metrics(Path("run")) if "validation_crps" in line] == [0, 3]
    assert "already at step 3" in cli(*command).out
    for run, flags in (("run", []), ("pretrained", ["--context=3", "--horizon=2"])):
        cli("predict", f"--run={run}", "--input=a.npy", "--seed=1", f"--output={run}.npy", *flags)
    np.testing.assert_allclose(np.load("run.npy"), np.load("pretrained.npy"), atol=1e-5)
    assert foreframe.load("run", checkpoint="latest").step == 3
    cli("compare", "run", "pretrained", "--output=both.json")
    first, second = (one["model"] for one in json.loads(Path("both.json").read_text())["runs"].values())
    assert first["ensemble"]["crps"]["value"] == pytest.approx(second["ensemble"]["crps"]["value"])

    config = Path("run/config.json")
    config.write_text(config.read_text().replace('"float32"', '"mixed_bfloat16"'))
    ship(Path("run"), Path("small"))
    assert json.loads(Path("small/config.json").read_text())["precision"] == "float32"
    assert str(Path.cwd()) not in Path("small/config.json").read_text()
    with np.load("small/checkpoints/best.npz") as small, np.load(newest(Path("run"))) as whole:
        for name in (name for name in whole if name.startswith("generator/")):
            np.testing.assert_allclose(small[name], whole[name], rtol=1e-3, atol=1e-7)

    latest = Checkpoints(Path("run")).pick("latest").arrays("generator/")
    Checkpoints(Path("small")).save_best({name: 3 * array for name, array in latest.items()}, step=0, error=0.0)
    ship(Path("run"), Path("small"), average=True)
    for name, array in Checkpoints(Path("small")).pick("best").arrays("generator/").items():
        np.testing.assert_allclose(array, 2 * latest[name], rtol=1e-3, atol=1e-7)


def test_footage_of_pre_training_is_not_scored_as_new(cli, samples):
    road = next((samples / "everyday" / "road").iterdir())

    cli("evaluate", "--run=pretrained", f"--data={road}", error="no test frames that were not trained on")
