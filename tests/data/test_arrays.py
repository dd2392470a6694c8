import gzip
import struct

import h5py
import numpy as np
import pytest

from foreframe.data.clips import framing
from foreframe.data.clips.source import Source
from foreframe.data.options import DataOptions
from foreframe.data.synthetic import ar1
from foreframe.utils.errors import UserError
from tests.making import first_clip, noise, source

CLIPS = noise(3, 6, 8, 10, 3)


def saved(path, array, **others):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update({"group/frames": array, **others})
    elif path.suffix == ".npz":
        np.savez_compressed(path, frames=array, **others)
    else:
        np.save(path, array)
    return path


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5"])
@pytest.mark.parametrize(
    ("array", "options"),
    [
        (CLIPS, {}),
        (np.asfortranarray(CLIPS), {}),
        ((CLIPS / 255).astype(">f8"), {}),
        (CLIPS.transpose(0, 1, 4, 2, 3), {}),
        (CLIPS.transpose(1, 4, 0, 3, 2), {"axes": "tcnwh"}),
        (CLIPS / 127.5 - 1, {"value_range": "-1,1"}),
        (CLIPS[1], {}),
    ],
    ids=["plain", "fortran", "big-endian", "channels first", "stated axes", "stated range", "one sequence"],
)
def test_any_way_of_saving_clips_gives_the_same_clips(tmp_path, suffix, array, options):
    found = source(saved(tmp_path / f"a{suffix}", array), **options)

    clip = found.clips(found.windows("all", every=1), [2 if array.ndim == 4 else 5])

    np.testing.assert_allclose(clip.frames[0], CLIPS[1, 2:] / 255, atol=1e-6)
    assert "--axes" in found.notes[0]
    assert "--value_range" in found.notes[0]


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (CLIPS[..., 0], {}, "ambiguous.*NTHW or TNHW"),
        (CLIPS[0, ..., 0] / 255, {}, "ambiguous.*THW or NTD"),
        (CLIPS, {"axes": "THWC"}, "does not describe"),
        (CLIPS[None], {}, "wrong shape"),
        (CLIPS[:0], {}, "empty"),
        (CLIPS % 2, {}, "only 0 and 1"),
        (CLIPS, {"value_range": "0,1"}, "outside the range"),
        (CLIPS * np.nan, {}, "NaN"),
        (CLIPS * 1j, {}, "complex"),
        (np.array([{}, None]), {}, "object array"),
        (np.zeros((4, 9000, 1, 1), "uint8"), {}, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_array_is_refused_with_its_name(tmp_path, array, options, cause):
    with pytest.raises(UserError, match=cause) as error:
        source(saved(tmp_path / "bad.npy", array), **options)

    assert "bad.npy" in str(error.value)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = saved(tmp_path / f"a{suffix}", CLIPS)
    path.write_bytes(path.read_bytes()[:-200])

    with pytest.raises(UserError, match=f"a{suffix} is truncated"):
        source(path)


def test_several_arrays_need_a_key_and_actions_ride_along(tmp_path):
    path = saved(tmp_path / "a.npz", CLIPS, depth=CLIPS[..., :1], actions=np.arange(15).reshape(3, 5, 1))
    np.save(tmp_path / "mass.npy", [[7, 8]] * 3)

    with pytest.raises(UserError, match=r"frames, depth.*--key"):
        source(path)
    assert first_clip(source(path, key="depth", conditioned=True)).vectors.ravel().tolist() == [0, 0, 1, 2]
    assert (
        first_clip(source(path, key="depth", conditioning=str(tmp_path / "mass.npy"))).vectors[0].tolist()
        == [[7, 8]] * 4
    )


def test_a_field_is_scaled_from_its_training_split_alone(tmp_path):
    field = 250 + CLIPS[..., :1] / 255 * 60
    field[:, :, 0] = np.nan
    np.savez(tmp_path / "a.npz", train=field, val=field + 1000, test=field + 2000)

    found = source(tmp_path / "a.npz")

    scaling = found.measure_scaling()
    assert (found.layout.kind, found.layout.masked) == ("field", True)
    assert (scaling.low, scaling.high) == (250, 310)
    assert scaling.moments["frames"][0] == pytest.approx([280], abs=2)


def test_resizing_is_weighted_by_validity():
    frames = np.float32([[4, np.nan, np.nan, np.nan], [8, 6, np.nan, 1]]).reshape(1, 2, 4, 1)

    np.testing.assert_allclose(framing.resize(frames, (1, 2)).ravel(), [6, np.nan])


def test_radar_is_calibrated_masked_and_cut_where_a_frame_is_missing(tmp_path):
    for minute in (0, 5, 10, 15, 25, 30):
        with h5py.File(tmp_path / f"RAD_2010082603{minute:02}.h5", "w") as file:
            file["image1/image_data"] = np.uint16([[minute, 65535]] * 2)

    found = source(tmp_path)

    assert found.dataset.parts[0].lengths == [4, 2]
    assert first_clip(found).frames[0, :, 0, 0, 0] == pytest.approx([0, 0.05, 0.1, 0.15])
    assert first_clip(found).mask[0, 0, 0].ravel().tolist() == [1, 0]
    (tmp_path / "test").mkdir()
    (tmp_path / "RAD_201008260315.h5").rename(tmp_path / "test" / "RAD_201008260315.h5")
    assert [(part.split, part.lengths) for part in source(tmp_path).dataset.parts] == [(None, [3, 2]), ("test", [1])]


def test_flow_marks_unknown_cells_and_reverses_u_when_flipped(tmp_path):
    field = np.float32([[[1, 2], [3, 4], [2e9, 0]]] * 2)
    for number in range(4):
        (tmp_path / f"{number}.flo").write_bytes(struct.pack("<4s2i", b"PIEH", 3, 2) + field.tobytes())

    rows = source(tmp_path, flip=True).training_clips(range(12), seed=0).frames[:, 0, 0]

    assert {tuple(row.ravel()) for row in rows} == {(1, 2, 3, 4, 0, 0), (0, 0, -3, 4, -1, 2)}
    (tmp_path / "2.flo").write_bytes((tmp_path / "2.flo").read_bytes()[:-4])
    with pytest.raises(UserError, match=r"2\.flo is truncated"):
        source(tmp_path)


@pytest.mark.parametrize(
    ("names", "splits"),
    [(["X_test", "X_train"], ["test", "train"]), (["speed_test", "torque_test"], [None, None])],
)
def test_files_that_come_as_a_set_name_their_splits(tmp_path, names, splits):
    for name in names:
        np.save(tmp_path / name, CLIPS)
    (tmp_path / "preview.gif").touch()

    assert [part.split for part in source(tmp_path).dataset.parts] == splits


@pytest.mark.parametrize(
    ("arrays", "options", "cause"),
    [
        ({"frames": CLIPS, "actions": np.zeros((3, 6))}, {"conditioned": True}, r"Save it as \(3, 6, 1\)"),
        ({"train": CLIPS, "test": CLIPS, "actions": np.zeros((3, 6, 2))}, {"conditioned": True}, "for several"),
        ({"series": np.arange(20.0)}, {"value_range": "0,100"}, "--value_range is for pictures"),
    ],
)
def test_a_doubtful_meaning_is_refused(tmp_path, arrays, options, cause):
    np.savez(tmp_path / "a.npz", **arrays)

    with pytest.raises(UserError, match=cause):
        source(tmp_path, **options)


def test_ar1_has_its_stated_parameters():
    found = Source(DataOptions(dataset="ar1", horizon=95))

    fit = ar1.recover(found.training_clips(range(200), seed=0).frames[:, :, 0, 0])["recovered"]

    assert fit["coefficients"] == pytest.approx(np.linspace(0.1, 0.9, 10), abs=0.02)
    assert (fit["noise_correlation"], fit["noise_deviation"]) == pytest.approx((0.5, 1), abs=0.02)


def test_the_oscillation_has_a_period_of_twelve_steps():
    series = Source(DataOptions(dataset="oscillation", horizon=91)).training_clips(range(20), seed=0).frames

    power = np.abs(np.fft.rfft(series[:, :, 0, 0] @ np.arange(-4.5, 5), axis=1)).mean(0)

    assert power.argmax() == 96 / 12


def test_moving_mnist_keeps_digits_apart_and_moves_them_by_the_recipe(tmp_path):
    digits = np.arange(1, 101, dtype="uint8")[:, None, None] * np.ones((28, 28), "uint8")
    path = tmp_path / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(struct.pack(">4I", 2051, 100, 28, 28) + digits.tobytes()))
    found = source(tmp_path, digits=1, horizon=18)

    clips = {split: found.clips(found.windows(split), range(40)).frames[..., 0] for split in ("validation", "test")}
    train = found.training_clips(range(40), seed=0).frames[..., 0]

    used = [np.round(frames.max((1, 2, 3)) * 255) for frames in (train, *clips.values())]
    assert used[0].max() <= 76 < used[1].min() <= used[1].max() <= 80 < used[2].min()
    corners = np.stack([train.any(axis).argmax(2) for axis in (2, 3)], axis=-1)
    assert (corners.min(), corners.max()) == (0, 36)
    assert np.median(np.linalg.norm(np.diff(corners, axis=1), axis=-1)) == pytest.approx(3.6, abs=0.1)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="truncated"):
        source(tmp_path)


def test_the_published_test_array_is_time_first(tmp_path):
    np.save(tmp_path / "mnist_test_seq.npy", clips := noise(4, 3, 64, 64))
    np.savez(tmp_path / "mnist.npz", x_train=noise(40, 28, 28), x_test=noise(9, 28, 28))

    found = source(tmp_path)

    np.testing.assert_allclose(found.clips(found.windows("test"), [2]).frames[0, ..., 0] * 255, clips[:, 2], atol=1e-4)


def test_turning_digits_share_their_context_with_straight_ones_and_go_both_ways():
    def travel(turn):
        frames = Source(DataOptions(dataset="digits", turn=turn)).training_clips(range(40), seed=0).frames[..., 0]
        centres = (frames.sum(2) + 1j * frames.sum(3)) @ np.arange(64) / frames.sum((2, 3))
        return np.diff(centres)

    straight, turning = travel(0), travel(0.9)

    np.testing.assert_array_equal(turning[:, :4], straight[:, :4])
    assert np.quantile(np.angle(turning[:, 4] * straight[:, 4].conj()), [0.25, 0.75]) == pytest.approx(
        [-0.9, 0.9], abs=0.2
    )
