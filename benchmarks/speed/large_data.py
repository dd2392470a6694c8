"""Trains on very many files and on very large ones, and scores an hour of video.

    python -m benchmarks.speed.large_data [videos] [netcdf] [hour]

It writes its own files, 10 GB of them for `netcdf`, into the temporary folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import netCDF4
import numpy as np

from benchmarks.speed.timing import MAIN
from benchmarks.targets import against, finish

_VIDEOS, _DIFFERENT = 20_000, 200
_FILES, _TIMES, _SIDE = 10, 250, 1000  # 10 GB of float32.
_FPS = 25


def _train(folder: Path, *flags: str) -> tuple[float, float]:
    return _run(f"--data={folder / 'data'}", f"--cache_dir={folder / 'cache'}", f"--run={folder / 'run'}", *flags)


def _run(*arguments: str) -> tuple[float, float]:
    """The seconds until the line that names the model, after which the first step begins, and the peak memory in GB."""
    command = [*MAIN, *arguments]
    began, ready = time.monotonic(), np.nan
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as job:
        for line in job.stdout or ():
            if line.startswith("Model:"):
                ready = time.monotonic() - began
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return ready, usage.ru_maxrss * 1024 / 1e9


def _encode(path: Path, frames: Iterable[np.ndarray]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", _FPS, width=64, height=64, pix_fmt="yuv420p")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode(None))


def _drifting(count: int, seed: int) -> np.ndarray:
    blocks = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype="uint8").repeat(8, 0).repeat(8, 1)
    return np.stack([np.roll(blocks, time, axis=1) for time in range(count)])


def videos(folder: Path) -> None:
    """H.264 files of 16 frames at 64x64. Each is decoded, although only some differ."""
    for number in range(_VIDEOS):
        path = folder / "data" / f"{number}.mp4"
        if number < _DIFFERENT:
            _encode(path, _drifting(16, number))
        else:
            path.write_bytes(path.with_stem(str(number % _DIFFERENT)).read_bytes())
    against(f"{_VIDEOS:,} videos: seconds to the first step", _train(folder, "--steps=1")[0], at_most=120)
    against("The same, on a second start", _train(folder, "--steps=2")[0], at_most=15)


def netcdf(folder: Path) -> None:
    """The default model for 200 steps, with its pictures and closing scores of whole frames."""
    field = np.random.default_rng(0).normal(280, 5, (_SIDE, _SIDE)).astype("float32")
    for number in range(_FILES):
        with netCDF4.Dataset(folder / "data" / f"{number}.nc", "w") as file:
            for name, size in (("time", _TIMES), ("y", _SIDE), ("x", _SIDE)):
                file.createDimension(name, size)
            clock, values = (
                file.createVariable("time", "i4", "time"),
                file.createVariable("t", "f4", ("time", "y", "x")),
            )
            clock.units, clock[:] = "hours since 2020-01-01", number * _TIMES + np.arange(_TIMES)
            for step in range(_TIMES):
                values[step] = np.roll(field, number * _TIMES + step, axis=1)
    against("10 GB of NetCDF: peak memory of training, GB", _train(folder, "--steps=200")[1], at_most=2)


def _watched(count: int) -> Iterator[np.ndarray]:
    """A square that wanders over a still scene."""
    scene = _drifting(1, 0)[0]
    for number in range(count):
        top, left = (round(24 + 24 * np.sin(number / period)) for period in (17, 29))
        frame = scene.copy()
        frame[top : top + 16, left : left + 16] = 255
        yield frame


def hour(folder: Path) -> None:
    """The pretrained model scores a clip every four seconds of one film, and draws the most surprising ones."""
    peaks = []
    for minutes in (6, 60):
        _encode(film := folder / f"{minutes}.mp4", _watched(60 * _FPS * minutes))
        flags = f"--data={film}", f"--cache_dir={folder / 'cache'}", f"--output={film.with_suffix('.csv')}"
        peaks.append(_run("evaluate", "--run=pretrained", f"--every={4 * _FPS}", "--samples=1", *flags)[1])
        print(f"{minutes} minutes of video: a peak of {peaks[-1]:.2f} GB", flush=True)
    against("Peak memory for an hour of video over that for six minutes", peaks[1] / peaks[0], at_most=1.1)


CASES = {"videos": videos, "netcdf": netcdf, "hour": hour}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= CASES.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "data").mkdir()
            CASES[name](Path(scratch))
    finish()
