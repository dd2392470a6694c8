"""The clips to pre-train on."""

import contextlib
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import label

import foreframe
from foreframe.data.clips.batches import read_ahead
from foreframe.data.clips.processes import in_processes
from foreframe.data.mixture import bodies, camera, currents, figures, paths, rehearsal
from foreframe.data.mixture.footage import Footage
from foreframe.utils.clip import Clip
from foreframe.utils.scaling import Scaling
from tests.making import noise, video


@pytest.fixture
def footage(cli):
    """A folder of 16 videos and one of a single video. Each is a still texture of its own."""
    for number, folder in enumerate(["many"] * 16 + ["one"]):
        Path("footage", folder).mkdir(parents=True, exist_ok=True)
        picture = noise(1, 9, 16, 3, seed=number).repeat(4, 1).repeat(4, 2)
        video(Path("footage", folder, f"{number}.avi"), picture.repeat(12, 0))
    return {"context": 4, "horizon": 2, "height": 24, "width": 32}


def test_clips_depend_on_their_position_alone_and_are_varied(footage):
    source = foreframe.read("footage", dataset="mixture", **footage)

    clips = source.training_clips(range(120), seed=1).frames

    assert clips.shape == (120, 6, 24, 32, 3)
    np.testing.assert_array_equal(source.training_clips([77, 3], seed=1).frames, clips[[77, 3]])
    assert len({clip.tobytes() for clip in clips}) == 120
    moving, grey = np.abs(clips[:, -1] - clips[:, 3]).max((1, 2, 3)) > 0.2, np.ptp(clips, axis=-1).max((1, 2, 3)) == 0
    shortened = (clips[:, 0] == clips[:, 1]).all((1, 2, 3))[moving]
    assert all(0.15 < share.mean() < 0.7 for share in (moving, grey, shortened))


def test_a_run_remembers_the_footage_and_refuses_footage_without_a_clip(footage):
    (remembered,) = foreframe.read("footage", dataset="mixture", **footage).division.history.data_sets()

    assert remembered.signatures.lengths.tolist() == [12] * 17
    with pytest.raises(foreframe.UserError, match="no shot of 24 frames"):
        foreframe.read("footage", dataset="mixture", **footage | {"horizon": 20})


def test_a_folder_of_sixteen_times_the_frames_is_drawn_only_two_fifths_more_often(footage):
    source, random = foreframe.read("footage", held_out=0, **footage), np.random.default_rng(0)
    pool, lone = (
        Footage(source, source.segments, "train", frames=6),
        source.dataset.parts[-1].read(0, np.arange(1)).frames,
    )

    share = np.mean([np.array_equal(pool.picture(random), lone[0]) for _ in range(600)])

    assert share == pytest.approx(1 / (1 + 2**0.5), abs=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_the_framing_does_not_depend_on_the_future(seed):
    frames = noise(6, 36, 64, 3)
    other = np.concatenate([frames[:4], noise(2, 36, 64, 3, seed=1) * (np.arange(64) < 9)[:, None]])

    first, second = (camera.filmed(one, np.random.default_rng(seed), (16, 16), context=4) for one in (frames, other))

    np.testing.assert_array_equal(first[:4], second[:4])


@pytest.mark.parametrize("size", [(8, 8), (16, 40)])
def test_generated_scenes_move_at_any_size(size):
    picture, randoms = noise(20, 30, 3), [np.random.default_rng(seed) for seed in range(10)]

    flowing = np.stack([currents.advected(picture, random, size, 5) for random in randoms])
    jointed = np.stack([bodies.laid_over(np.full((5, *size, 3), 99, "uint8"), picture, random) for random in randoms])

    for scenes in (flowing, jointed):
        assert scenes.shape == (10, 5, *size, 3)
        assert (scenes[:, 0] != scenes[:, -1]).any((1, 2, 3)).mean() > 0.7


def test_processes_make_the_batches_that_threads_do_and_then_end(footage):
    source = foreframe.read("footage", dataset="mixture", **footage)

    def first_batches(threads):
        with contextlib.closing(
            read_ahead(source, start=2, size=3, seed=1, scaling=Scaling(), threads=threads)
        ) as batches:
            return [next(batches).frames for _ in range(6)], len(multiprocessing.active_children())

    (threaded, none), (forked, three) = first_batches(2), first_batches(3)

    np.testing.assert_array_equal(forked, threaded)
    assert (none, three, multiprocessing.active_children()) == (0, 3 * (sys.platform == "linux"), [])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_an_error_or_a_death_in_a_process_reaches_the_reader():
    def read(positions):
        if positions == [1]:
            raise foreframe.UserError("a bad file")
        if positions == [2]:
            os._exit(1)
        return Clip(np.zeros((1, 2, 2, 2, 1), "float32"))

    with in_processes(read, count=1, rows=1) as forked:
        with pytest.raises(foreframe.UserError, match="a bad file"):
            forked([1])
        with pytest.raises(foreframe.RunError, match="was killed"):
            forked([2])


def test_a_figure_is_one_piece_and_most_move():
    scenes = np.zeros((20, 12, 96, 96, 3), "uint8")
    for seed, frames in enumerate(scenes):
        figures.draw(frames, np.random.default_rng(seed))

    assert np.mean([label(frames[0].any(axis=-1), np.ones((3, 3)))[1] == 1 for frames in scenes]) > 0.7
    assert (scenes[:, 0] != scenes[:, -1]).any((1, 2, 3)).mean() > 0.9


def test_rehearsal_alters_its_share_of_the_training_clips_and_no_others(footage):
    plain, source = (foreframe.read("footage", rehearsal=share, **footage) for share in (0, 0.4))

    clips, before = (one.training_clips(range(200), seed=1).frames for one in (source, plain))

    assert 0.3 < (clips != before).any((1, 2, 3, 4)).mean() < 0.5
    assert 0.05 < (np.abs(clips[:, -1] - clips[:, 0]).max((1, 2, 3)) > 0.2).mean() < 0.25  # The footage is still.
    np.testing.assert_array_equal(source.training_clips([77, 3], seed=1).frames, clips[[77, 3]])
    np.testing.assert_array_equal(*(one.clips(one.windows("validation"), [0]).frames for one in (source, plain)))


@pytest.mark.parametrize("shape", [(2, 1, 1, 1), (4, 3, 50, 3), (4, 50, 2, 1), (6, 18, 32, 3)])
def test_a_rehearsed_clip_keeps_its_shape_and_the_range_of_a_dark_picture(shape):
    for random in map(np.random.default_rng, range(60)):
        frames = random.integers(1, 200, size=shape, dtype="uint16")

        altered = rehearsal.rehearsed(frames, random, context=1)

        assert (altered.shape, altered.dtype) == (shape, "float32")
        assert 0 <= altered.min() <= altered.max() <= 200 / 65535
    assert len(np.unique(altered)) > 1


@pytest.mark.parametrize(("lengths", "share"), [([300], 0.65), ([100] * 10, 0.5), ([100] * 100, 0.05), ([50_000], 0.1)])
def test_the_usual_rehearsal_falls_with_the_number_of_videos_and_with_their_length(lengths, share):
    segments = np.zeros(len(lengths), [("record", int), ("start", int), ("stop", int)])
    segments["record"], segments["stop"] = range(len(lengths)), lengths

    assert rehearsal.usual_share(segments) == share


def test_rehearsal_is_refused_for_what_is_no_plain_picture():
    with pytest.raises(foreframe.UserError, match="--rehearsal is for grey or colour pictures"):
        foreframe.read(dataset="ar1", rehearsal=0.5).training_clips([0], seed=0)


def test_a_vibrating_camera_goes_nowhere_and_a_free_one_does():
    def spread_by_frame(motion):
        return np.std([motion(np.random.default_rng(seed), 24)[0] for seed in range(100)], axis=(0, 2))

    vibrating, free = spread_by_frame(camera._vibration), spread_by_frame(camera._free_motion)

    assert 0.02 < vibrating[23] < 1.3 * vibrating[4]
    assert free[23] > 2 * free[4]


def test_a_calm_past_gives_no_warning_of_a_lurch():
    random = np.random.default_rng(0)
    velocities = np.diff([paths.lurching(random, 22, 1)[:, 0] for _ in range(2000)])
    calm, later = velocities[:, 7] == 0, velocities[:, 20] - velocities[:, 10]

    assert 0.2 < calm.mean() < 0.3  # No push in eight frames.
    np.testing.assert_allclose([later[calm].std(), later[~calm].std()], 1.25, rtol=0.12)
