import numpy as np
import pytest
from PIL import Image

from foreframe.data.video.frame_times import find_holes
from tests.data.filming import film
from tests.making import numbered, source

STEADY = [1 / 30] * 12
STEPS = {
    "two dropped frames": ([*STEADY, 3 / 30, *STEADY], []),
    "a phone in failing light": ([*STEADY, *[1 / 4] * 6, *STEADY], []),
    "frames that come in pairs": ([0.001, 0.065] * 12, []),
    "repeated times": ([0, 0, 0, 0.1] * 6, []),
    "times in the order of decoding": ([0.12, -0.08, 0.04, 0.08] * 6, []),
    "no times": ([np.nan] * 6, []),
    "one frame": ([], []),
    "two frames": ([5], []),
    "a pause": ([*STEADY, 0.5, *STEADY], [13]),
    "a pause of a fast camera": ([*[0.004] * 9, 0.1, *[0.004] * 9], [10]),
    "bursts": ([*STEADY[:3], 60] * 3 + STEADY[:3], [4, 8, 12]),
    "a late start": ([2, *STEADY], [1]),
    "a clock that starts again": ([*STEADY, -0.4, *STEADY], [13]),
}


@pytest.mark.parametrize("case", STEPS)
def test_only_long_jumps_are_holes(case):
    steps, holes = STEPS[case]

    assert find_holes(np.cumsum([0, *steps])) == holes


@pytest.mark.parametrize("split_cuts", [True, False])
def test_no_clip_spans_a_hole(tmp_path, split_cuts):
    film(tmp_path / "a.mkv", numbered(12), np.arange(12) / 25 + 3 * (np.arange(12) >= 7))

    found = source(tmp_path, split_cuts=split_cuts)

    windows, (part,) = found.windows("all", every=1), found.dataset.parts
    assert (found.clips(windows, range(len(windows))).frames[:, 0, 0, 0, 0] * 51).round().tolist() == [0, 1, 2, 3, 7, 8]
    assert (part.holes, part.ranges) == ([7], None)
    assert "Found 1 hole in the timestamps, which no clip spans." in found.notes


def test_a_gif_that_lingers_on_a_picture_stays_whole(tmp_path):
    first, *rest = map(Image.fromarray, numbered(12))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[20] * 5 + [2000] + [40] * 6)

    assert len(source(tmp_path).windows("all", every=1)) == 9
