"""Small files in each format, with contents that tests can check, and short ways to open them and to train on them."""

import io
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import xarray as xr
from PIL import Image

import main
from foreframe.data.clips.source import Source
from foreframe.data.options import DataOptions

MAIN = [sys.executable, str(Path(__file__).parent.parent / "main.py")]

SMALL = ["--context=2", "--horizon=2", "--batch_size=4", "--g_filter_size=2"]
_PICTURES = [*SMALL, "--height=16", "--width=16", "--warmup=2"]
OFTEN = ["--save_every=2", "--log_every=1"]
# The command of the `trained` run, which has the default model and recipe.
DIGITS = [*_PICTURES, *OFTEN, "--steps=6"]
# The model and objective that are traced soonest, for tests to which they do not matter.
TINY = [*_PICTURES, "--model=series_lstm", "--objective=mse", "--nomuon"]
KCCOT = [*TINY, "--objective=cot", "--d_filter_size=2", "--sinkhorn_l=10", "--scaling_coef=2", "--z_channels=4"]


def slow_but(names, *quick):
    """Parameters of a test, of which the plain command runs only the `quick` ones."""
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def exhaustive_but(names, *usual):
    """Parameters of a test, of which .ci/run runs only the `usual` ones."""
    return [name if name in usual else pytest.param(name, marks=pytest.mark.exhaustive) for name in names]


def source(path, **options):
    return Source(DataOptions(data=str(path), **{"context": 2, "horizon": 2} | options))


def first_clip(found, split="all"):
    return found.clips(found.windows(split), [0])


def numbered(length, height=16, width=24, start=0):
    """Frames whose red is 5 times their number, whose green is 200 and whose blue is 40."""
    frames = np.empty((length, height, width, 3), "uint8")
    frames[..., 0], frames[..., 1:] = (5 * (start + np.arange(length)) % 256)[:, None, None], (200, 40)
    return frames


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype="uint8")


def video(path, frames, codec="FFV1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    plain = path.with_name(f"plain{path.suffix}")
    writer = cv2.VideoWriter(str(plain), cv2.VideoWriter.fourcc(*codec), 25, frames.shape[2:0:-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return plain.rename(path)


def dated_table(name, values, step="10min", **dating):
    times = pd.date_range("2024-01-01", periods=len(values), freq=step, **dating)
    pd.DataFrame({"time": times, "v": values}).to_csv(name, index=False)
    return name


def dated_field(name, spacing, size=16, units="km", values=None):
    """Writes 30 daily maps to a NetCDF file, and returns their values."""
    values = np.random.default_rng(0).normal(280, 3, (30, size, size)).astype("float32") if values is None else values
    axes = {side: (side, spacing * np.arange(size), {"units": units}) for side in "yx"}
    xr.Dataset({"v": (("time", "y", "x"), values)}, axes | {"time": pd.date_range("2020", periods=30)}).to_netcdf(name)
    return values


def encoded(frame, kind="png"):
    Image.fromarray(frame).save(data := io.BytesIO(), kind, quality=98)
    return data.getvalue()


def feature(value):
    """A list of strings, or an array of floats or whole numbers."""
    if isinstance(value, list) and isinstance(value[0], bytes):
        return tf.train.Feature(bytes_list={"value": value})
    values = np.ravel(value)
    return tf.train.Feature(**{"float_list" if values.dtype.kind == "f" else "int64_list": {"value": values}})


def records(path, examples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for example in examples:
            if isinstance(example, dict):
                example = tf.train.Example(features={"feature": {k: feature(v) for k, v in example.items()}})
            writer.write(example.SerializeToString())
    return path


def metrics(run):
    """The lines of metrics.jsonl without their times."""
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [{name: value for name, value in line.items() if name != "seconds"} for line in lines]


def newest(run):
    return max(run.glob("checkpoints/step-*.npz"))


def train(*flags):
    """Trains in this process, for fixtures that outlive a test's `cli`."""
    assert main.main(list(flags)) == 0


def blank_plots():
    """A context in which series are not plotted. That takes a third of a short training's time."""
    return mock.patch("foreframe.reports.gallery.plot_series", lambda *_, **__: Image.new("RGB", (1, 1)))


def file_contents():
    """Of every file under the current folder."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def start(*arguments, **options):
    command = [*MAIN, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def exported(cli, run, *flags, **inputs):
    """Exports a run, and returns the frames that the export gives for these inputs."""
    cli("export", f"--run={run}", "--output=model", *flags)
    inputs = {name: tf.constant(value) for name, value in ({"horizon": 2, "samples": 1, "seed": 1} | inputs).items()}
    return tf.saved_model.load("model").signatures["serving_default"](**inputs)["frames"]


def on_jax(script, *arguments, **options):
    """Runs Python code on JAX, in a process that cannot import TensorFlow, and returns what it prints."""
    start = "import sys; sys.modules['tensorflow'] = None\n"
    variables = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(Path(MAIN[1]).parent)}
    command = [sys.executable, "-c", start + textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
