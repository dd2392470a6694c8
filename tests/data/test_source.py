import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreframe.data.clips.batches import read_ahead
from foreframe.data.clips.source import Source
from foreframe.data.clips.windows import shuffled
from foreframe.data.dataset import SPLITS, Dataset, Excerpt, Part
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError
from foreframe.utils.scaling import Scaling
from tests.making import noise


def counting(lengths, split=None, **options):
    """Each frame holds 1000 times its sequence's number plus its own."""
    part = Part("p", lengths, lambda n, times: Excerpt(np.float32(1000 * n + times).reshape(-1, 1, 1, 1)), split)
    return Source(DataOptions(**{"context": 2, "horizon": 2} | options), Dataset(parts=[part], kind="field"))


def frames_of(found, split, **options):
    windows = found.windows(split, **options)
    return (
        found.clips(windows, range(len(windows))).frames[..., 0, 0, 0].astype(int)
        if len(windows)
        else np.empty((0, 4), int)
    )


@given(st.integers(1, 300), st.integers(0, 5), st.integers(0, 10**9))
def test_every_epoch_visits_every_clip_once(count, seed, epoch):
    assert sorted(shuffled(epoch * count + position, count, seed=seed) for position in range(count)) == list(
        range(count)
    )


def test_the_order_changes_with_epoch_and_seed():
    orders = [
        [shuffled(100 * epoch + p, 100, seed=seed) for p in range(100)] for epoch, seed in ((0, 0), (1, 0), (0, 1))
    ]

    assert np.abs(np.corrcoef([range(100), *orders]) - np.eye(4)).max() < 0.35


@given(st.lists(st.integers(1, 30), min_size=1, max_size=25), st.integers(1, 3))
def test_splits_share_nothing_and_windows_stay_inside_their_sequence(lengths, stride):
    found = counting(lengths, stride=stride)

    clips = [frames_of(found, split, every=1) for split in SPLITS]

    for a, b in itertools.combinations(clips, 2):
        assert not set(a.ravel()) & set(b.ravel())
    for clip in np.concatenate(clips):
        assert np.diff(clip).tolist() == [stride] * 3
        assert clip[-1] % 1000 < lengths[clip[0] // 1000]
    assert len(clips[0]) or max(lengths) < 3 * stride + 1


def test_evaluation_visits_each_frame_at_most_once():
    assert frames_of(counting([9, 4], "test"), "test").tolist() == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [1000, 1001, 1002, 1003],
    ]


def test_too_little_data_is_an_error_that_gives_the_lengths():
    with pytest.raises(UserError, match=r"needs 4.*p #1, has 3"):
        counting([2, 3]).require("train")


def test_test_clips_are_trained_on_only_by_request():
    with pytest.raises(UserError, match="--resplit"):
        counting([9] * 3, "test").require("train")
    assert len(counting([9] * 3, "test", resplit=True).require("train")) == 2


def test_a_batch_is_a_function_of_seed_and_step_and_workers_read_their_own_rows():
    found = counting([30] * 10)

    def batch(start, skip=0, seed=1, rows=None):
        batches = read_ahead(found, start=start, size=4, seed=seed, scaling=Scaling(), rows=rows)
        return next(itertools.islice(batches, skip, None)).frames[:, 0].ravel().tolist()

    assert batch(10**9, skip=2) == batch(10**9 + 2) != batch(10**9 + 2, seed=2)
    assert batch(5) == batch(5, rows=range(2)) + batch(5, rows=range(2, 4))


@pytest.mark.parametrize("options", [{"flip": True}, {"random_crop": 0.5}, {"fit": "patch"}], ids=str)
def test_augmentation_is_the_same_across_a_clip_and_absent_from_evaluation(options):
    still = noise(1, 12, 12, 3).repeat(4, axis=0)
    dataset = Dataset(parts=[Part("p", [4], lambda _, times: Excerpt(still[times]))])
    found = Source(DataOptions(context=2, horizon=2, height=6, width=6, **options), dataset)

    frames = found.training_clips(range(12), seed=0).frames

    assert (frames == frames[:, :1]).all()
    assert len(np.unique(frames, axis=0)) > 1
    expected = still if "fit" in options else still.reshape(4, 6, 2, 6, 2, 3).mean((2, 4))
    np.testing.assert_allclose(found.clips(found.windows("train"), [0]).frames[0] * 255, expected, atol=0.51)


def test_cropping_keeps_the_middle_without_squashing():
    wide = noise(4, 6, 12, 3)
    dataset = Dataset(parts=[Part("p", [4], lambda _, times: Excerpt(wide[times]))])

    clip = Source(DataOptions(context=2, horizon=2, height=6, width=6, fit="crop"), dataset).training_clips([0], seed=0)

    np.testing.assert_allclose(clip.frames[0] * 255, wide[:, :, 3:9], atol=1e-4)
