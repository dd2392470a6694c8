import multiprocessing
import os
import signal
import sys
import time

import numpy as np
import pytest
from PIL import Image

import foreframe
from foreframe.data.files import forks, progress
from foreframe.utils.errors import RunError, UserError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_results_keep_their_order_and_come_from_other_processes():
    with forks.mapped(lambda number: (number**2, os.getpid()), range(200), count=2) as found:
        squares, makers = zip(*found, strict=True)

    assert squares == tuple(number**2 for number in range(200))
    assert os.getpid() not in makers


@pytest.mark.parametrize("killed", [False, True])
def test_an_error_or_a_death_ends_the_work_that_is_still_running(killed):
    def work(number):
        if number == 0 and killed:
            os.kill(os.getpid(), signal.SIGKILL)
        if number == 0:
            raise UserError("bad file")
        time.sleep(600)

    others = multiprocessing.active_children()
    expected = pytest.raises(RunError, match="killed") if killed else pytest.raises(UserError, match="bad file")
    with expected, forks.mapped(work, range(8), count=2) as found:
        list(found)

    assert multiprocessing.active_children() == others


def test_videos_decoded_in_processes_are_those_decoded_in_threads(tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    for number, frames in enumerate(np.random.default_rng(0).integers(256, size=(12, 5, 16, 16), dtype="uint8")):
        first, *rest = map(Image.fromarray, frames)
        first.save(data / f"{number}.gif", save_all=True, append_images=rest)
    (data / "5.gif").write_bytes(b"GIF89a")

    def opened(cache):
        source = foreframe.read(data, context=2, horizon=2, cache_dir=tmp_path / cache)
        frames = [part.read(0, np.arange(5)).frames.tolist() for part in source.dataset.parts]
        return frames, source.notes, source.division.segments.tolist()

    expected, mapped, calls = opened("threads"), forks.mapped, []
    monkeypatch.setattr(progress, "_FEWEST_TO_FORK", 2)
    monkeypatch.setattr(progress, "usable_cores", lambda: 2)
    monkeypatch.setattr(forks, "mapped", lambda *given, count: calls.append(1) or mapped(*given, count=count))

    assert opened("processes") == expected
    assert len(calls) == 3
    assert any("5.gif" in note for note in expected[1])
