"""Runs that release fe338d0 stored still open, give their forecasts, and resume on their own splits."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foreframe
from foreframe.config.request import Request
from foreframe.inference.opening import open_run
from foreframe.runs.folder import Config
from foreframe.runs.history import own_source
from tests.fixtures.pin_release import DIVIDED, RUNS
from tests.making import exhaustive_but, metrics, slow_but


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The runs name their data by its full path, so they are pointed to where it lies now."""
    folder = tmp_path_factory.mktemp("fe338d0")
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "release-fe338d0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in folder.glob("*/config.json"):
        stored = json.loads(path.read_text())
        moved = {
            name: str(folder / stored[name].partition("/pinned/")[2]) for name in ("data", "captions") if stored[name]
        }
        path.write_text(json.dumps(stored | moved))
    return folder


def training_rows(rows):
    return [row for row in rows if row[3] == "train"]


@pytest.mark.parametrize("name", [*RUNS, *(f"divided-{data}" for data in DIVIDED)])
def test_a_run_gets_the_splits_that_it_was_trained_under(unpacked, name):
    config = Config.read(unpacked / name)

    source = own_source(unpacked / name, config, config.settings.data)

    rows = source.segments[["part", "sequence", "start", "stop", "split"]].tolist()
    found = [[source.name(p, s), a, b, ("train", "validation", "test", "unused")[code]] for p, s, a, b, code in rows]
    stored = json.loads((unpacked / f"{name}-splits.json").read_text())
    assert training_rows(found) == training_rows(stored)
    # Its frames come round again and again, so the release's held-out ones were trained on.
    assert found == stored or name == "divided-frames"


@pytest.mark.parametrize("name", slow_but(RUNS, "general-text", "series", "graph"))
def test_a_run_gives_its_forecast(unpacked, name):
    flags = dict(flag.removeprefix("--").split("=") for flag in RUNS[name][1].split())
    flags |= {"conditioning": unpacked / "plan.npy"} if "conditioning" in flags else {}

    forecast = foreframe.predict(
        unpacked / name, unpacked / f"{name}-context.npy", horizon=5, samples=2, seed=7, **flags
    )

    np.testing.assert_allclose(forecast, np.load(unpacked / f"{name}-forecast.npy"), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", exhaustive_but(RUNS, "general-actions", "series", "graph"))
def test_a_run_resumes_with_its_next_losses_and_then_has_version_2(cli, unpacked, name):
    run = Path(shutil.copytree(unpacked / name, "run"))

    cli("--run=run", "--steps=5")

    for found, stored in zip(metrics(run)[2:], json.loads((unpacked / f"{name}-next.json").read_text()), strict=True):
        assert found == pytest.approx({name: stored[name] for name in found}, rel=1e-3, abs=1e-5)
    assert Config.read(run).stored_version == 2
    stored = json.loads((unpacked / f"{name}-splits.json").read_text())
    assert sorted(pd.read_csv(run / "splits.csv").values.tolist()) == sorted(stored)


def scored_clips(run, **flags):
    return open_run(Request(job="evaluate", flags={"run": str(run), **flags})).clips()


def test_what_it_was_trained_on_is_left_out_of_a_grown_copy_of_its_data(unpacked, tmp_path):
    run, data = shutil.copytree(unpacked / "series", tmp_path / "run"), tmp_path / "tables"
    shutil.copytree(unpacked / "data" / "tables", data)
    pd.DataFrame(np.random.default_rng(1).normal(size=(20, 2)), columns=["a", "b"]).to_csv(data / "12.csv", index=False)
    stored = json.loads((run / "config.json").read_text()) | {"data": str(tmp_path / "gone")}
    (run / "config.json").write_text(json.dumps(stored | {"init_from": None}))

    clips = scored_clips(run, data=str(data))

    tested = {row[0] for row in json.loads((unpacked / "series-splits.json").read_text()) if row[3] == "test"}
    assert {clips.source.place(clips.windows, number).sequence for number in clips.numbers} == tested | {"12.csv"}
    assert clips.held_out


def test_clips_do_not_count_as_held_out_if_the_run_that_it_started_from_has_gone(unpacked, capsys):
    assert not scored_clips(unpacked / "series").held_out
    assert "not all that" in capsys.readouterr().out
