"""What a notebook or a live program gets from the API."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray
from PIL import Image

import foreframe
from tests import making


def test_results_show_as_html_and_compute_as_plain_values(trained, cli):
    run = foreframe.load(trained)
    layout = run.layout
    context = making.noise(2, layout.context, layout.height, layout.width, layout.channels)

    futures, scores = run.predict(context, output="out.npy"), run.evaluate(max_clips=2, samples=2)
    run._trained.folder = Path("<b>mine")

    np.testing.assert_array_equal(np.load("out.npy"), futures)
    assert {type(one) for one in (futures[0], futures + 1, futures.mean(), futures.max())} == {np.ndarray, np.float32}
    assert "data:image/gif" in futures._repr_html_()
    assert "<th>last frame</th>" in scores._repr_html_()
    assert json.loads(json.dumps(scores))["clips"] == 2
    assert "Run &lt;b&gt;mine" in run._repr_html_()
    with pytest.raises(foreframe.UserError, match="would write over"):
        run.predict(context, output=trained / "images" / "step-00000006.png")


def test_a_stream_forecasts_from_its_newest_frames_at_the_stride(trained):
    run = foreframe.load(trained)
    count, frames = run.layout.context, making.noise(20, run.layout.height, run.layout.width, run.layout.channels)
    stream, buffer = run.stream(stride=2, horizon=2), np.empty_like(frames[0])

    with pytest.raises(foreframe.UserError, match=f"needs {2 * count - 1} frames"):
        stream.predict()
    for frame in frames:
        buffer[:] = frame
        stream.push(buffer)

    np.testing.assert_array_equal(stream.predict(), run.predict(frames[1::2][-count:], horizon=2)[0])
    with pytest.raises(foreframe.UserError, match="and the last was"):
        stream.push(frames[0, 1:])


@pytest.mark.slow
def test_xarray_objects_keep_their_names_and_dates_and_each_line_reaches_on_log(cli):
    times, lines = pandas.date_range("2020-01-01", periods=60, freq="h"), []
    values = np.random.default_rng(0).normal(size=(2, 60, 8, 8)) + np.array([0, 100])[:, None, None, None]
    maps = xarray.Dataset(
        {name: (("time", "y", "x"), one) for name, one in zip("uv", values, strict=True)}, {"time": times}
    )

    run = foreframe.train(
        maps, run="run", key=["u", "v"], context=2, horizon=1, steps=2, g_filter_size=2, on_log=lines.append
    )
    futures = run.predict(maps[["v", "u"]], output="out.nc")

    assert lines == [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert futures.mean(axis=(0, 1, 2, 3, 4)) == pytest.approx([0, 100], abs=1)
    assert list(pandas.to_datetime(xarray.load_dataset("out.nc").time.values.ravel())) == [times[-1] + times.freq]


def test_a_scan_finds_an_intruder_who_looks_like_two_scene_cuts(trained, cli):
    frames = np.zeros((90, 32, 32, 3), "uint8")
    frames[np.arange(90), np.arange(90) // 3] = 60
    frames[50:56, 4:28, 4:28] = 255
    making.video(Path("yard.avi"), frames)
    scan = "evaluate", f"--run={trained}", "--data=yard.avi", "--samples=1", "--every=3", "--output=scan.csv"

    assert "2 scene cuts" in cli(*scan, "--split_cuts").out
    cli(*scan)

    table, layout = pandas.read_csv("scan.csv"), foreframe.load(trained).layout
    assert table.start.tolist() == list(range(0, 91 - layout.context - layout.horizon, 3))
    assert 50 - layout.horizon < table.start[table.mse.idxmax()] + layout.context <= 56
    assert Image.open("scan.png").height > 500
