import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from foreframe.data.video import decoding
from foreframe.utils.errors import UserError
from tests.making import encoded, first_clip, noise, numbered, source, video


def as_bytes(clip):
    return np.round(clip.frames[0] * 255)


def test_a_clip_from_frame_137_equals_those_frames_of_a_full_decode(tmp_path):
    path = video(tmp_path / "a [1] %03d видео 雨.mp4", noise(160, 32, 48, 3) // 64 + numbered(160, 32, 48) // 2, "mp4v")
    found = source(path, stride=3, split_cuts=False)

    clip = found.clips(found.windows("all", every=1), [137])

    np.testing.assert_array_equal(as_bytes(clip), np.stack(list(decoding.video_frames(path)))[137:147:3])


def test_video_is_rgb_and_read_to_its_end_whatever_the_header_says(tmp_path):
    path = video(tmp_path / "a.avi", numbered(12))
    data = bytearray(path.read_bytes())
    for tag, offset in ((b"avih", 24), (b"strh", 40)):
        start = data.index(tag) + offset
        data[start : start + 4] = (5).to_bytes(4, "little")
    path.write_bytes(data)

    found = source(path, horizon=10)

    np.testing.assert_array_equal(as_bytes(first_clip(found)), numbered(12))


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg to write the file")
def test_a_variable_frame_rate_neither_doubles_nor_drops_frames(tmp_path):
    filters = ["-vf", "setpts=N*N/25/TB", "-fps_mode", "vfr", "-c:v", "ffv1"]
    subprocess.run(
        ["ffmpeg", "-i", video(tmp_path / "a.avi", numbered(8)), *filters, tmp_path / "b.mkv"],
        check=True,
        capture_output=True,
    )

    np.testing.assert_array_equal(as_bytes(first_clip(source(tmp_path / "b.mkv", horizon=6))), numbered(8))


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_an_image_of_many_pages_is_a_sequence(tmp_path, suffix):
    for start in (0, 10):
        first, *rest = map(Image.fromarray, numbered(4, start=start))
        first.save(tmp_path / f"{start}.{suffix}", save_all=True, append_images=rest)

    found = source(tmp_path)

    np.testing.assert_array_equal(as_bytes(found.clips(found.windows("all"), [1])), numbered(4, start=10))


def test_damage_in_the_middle_and_broken_links_are_skipped_with_a_warning(tmp_path):
    video(tmp_path / "good.avi", numbered(8))
    (tmp_path / "a link.mp4").symlink_to("gone")
    path = video(tmp_path / "damaged.mp4", noise(40, 16, 24, 3), "mp4v")
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 3)
    path.write_bytes(data)

    notes = "\n".join(source(tmp_path).notes)

    assert "damaged.mp4 is corrupt in the middle" in notes
    assert "skipped 2 of 3" in notes


def test_a_video_is_decoded_once_and_again_when_it_changes(tmp_path, monkeypatch):
    path = video(tmp_path / "data" / "a.avi", numbered(8))
    source(path.parent, cache_dir=str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.delattr("av.open")
        assert as_bytes(first_clip(source(path.parent, cache_dir=str(tmp_path / "cache"))))[1, 0, 0, 0] == 5

    video(path, numbered(9, start=10))

    assert as_bytes(first_clip(source(path.parent, cache_dir=str(tmp_path / "cache"))))[1, 0, 0, 0] == 55
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".avi", ".mp4", ".mkv", ".gif"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_cut_video_is_refused_alone_and_skipped_among_others(tmp_path, suffix, kept):
    path, frames = tmp_path / f"bad{suffix}", noise(12, 16, 24, 3)
    if suffix == ".gif":
        Image.fromarray(frames[0]).save(path, save_all=True, append_images=map(Image.fromarray, frames[1:]))
    else:
        video(path, frames, "mp4v")
    assert source(path).dataset.parts[0].lengths == (12,)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])

    with pytest.raises(UserError, match=f"bad{suffix} is {'truncated' if kept else 'empty'}"):
        source(path)
    video(tmp_path / "good.avi", frames)
    notes = " ".join(source(tmp_path).notes)
    assert path.name in notes
    assert "skipped 1 of 2" in notes


def test_frames_are_in_natural_order_among_stray_files(tmp_path):
    for number, frame in enumerate(numbered(12)):
        (tmp_path / f"{'fF'[number % 2]}rame{number}.{('png', 'PNG', 'jpg')[number % 3]}").write_bytes(encoded(frame))
    for stray in (".DS_Store", "Thumbs.db", "._frame1.png", "notes.txt"):
        (tmp_path / stray).write_text("junk")

    np.testing.assert_array_equal(as_bytes(first_clip(source(tmp_path, horizon=10))), numbered(12))


@pytest.mark.parametrize(
    ("pixel", "dtype", "expected"),
    [
        (1000, "uint16", [1000 / 65535]),
        (51, "uint8", [0.2]),
        ((51, 0, 255, 9), "uint8", [0.2, 0, 1]),
        ((51, 9), "uint8", [0.2] * 3),
    ],
)
def test_deep_grey_and_alpha_images(tmp_path, pixel, dtype, expected):
    for number in range(4):
        Image.fromarray(np.full((6, 8, *np.shape(pixel)), pixel, dtype)).save(tmp_path / f"{number}.png")

    assert first_clip(source(tmp_path)).frames[0, 0, 0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encoded(numbered(1, 9, 9)[0]), "9x9"),
        (encoded(noise(16, 24, 3))[:400], "truncated"),
        (encoded(noise(16, 24, 3), "jpeg")[:800], "truncated"),
        (b"", "empty"),
        (encoded(np.zeros((1, 9000), "uint8")), "limit"),
    ],
    ids=range(5),
)
def test_a_bad_frame_is_named(tmp_path, data, cause):
    for number, frame in enumerate(numbered(5)):
        (tmp_path / f"{number}.png").write_bytes(data if number == 3 else encoded(frame))

    with pytest.raises(UserError, match=f"3.png.*{cause}"):
        source(tmp_path)


@pytest.mark.parametrize(("width", "options"), [(16, {}), (24, {"strip_width": 24})])
def test_a_strip_is_read_from_left_to_right(tmp_path, width, options):
    (tmp_path / "strip.jpg").write_bytes(encoded(np.hstack(numbered(4, 16, width))))

    np.testing.assert_array_equal(as_bytes(first_clip(source(tmp_path, **options))), numbered(4, 16, width))


def test_kth_is_split_by_person_and_cut_inside_its_ranges(tmp_path):
    for person in (16, 17):
        video(
            tmp_path / "boxing" / f"person{person}_boxing_d1_uncomp.avi", numbered(40) + np.uint8([0, 17 - person, 0])
        )
    lines = [
        "Test: person22",
        "person16_boxing_d1\t\tframes\t1-9",
        "",
        "person17_boxing_d1 frames  3-7, 21-24 ",
        "person13_handclapping_d3\t*missing*",
    ]
    (tmp_path / "00sequences.txt").write_text("\r\n".join(lines))

    found = source(tmp_path, channels=3)

    test = found.windows("test", every=1)
    assert (found.clips(test, range(len(test))).frames[:, 0, 0, 0, 0] * 51).round().tolist() == [2, 3, 20]
    assert found.label(found.training, 0) == "person16_boxing_d1"


def test_ucf101_follows_its_lists_and_keeps_groups_together(tmp_path):
    names = [f"v_HandStandPushups_g{group:02}_c{clip:02}.avi" for group in (1, 8, 9) for clip in (1, 2)]
    for number, name in enumerate(names):
        video(tmp_path / "UCF-101" / "HandstandPushups" / name, numbered(4, start=5 * number))
    (lists := tmp_path / "ucfTrainTestlist").mkdir()
    (lists / "testlist02.txt").write_text("".join(f"HandstandPushups/{name}\r\n" for name in names[2:4]))
    (lists / "trainlist02.txt").write_text("".join(f"HandstandPushups/{name} 37\r\n" for name in names[:2] + names[4:]))

    for number, test in ((1, [0, 1]), (2, [2, 3])):
        found = source(tmp_path / "UCF-101", ucf_split=number)
        assert found.windows("test").table["part"].tolist() == test
        assert found.windows("validation").table["part"].tolist() in ([0, 1], [2, 3], [4, 5])


def test_penn_action_takes_minus_one_for_test_and_strides(tmp_path):
    (tmp_path / "labels").mkdir()
    for name, flag in (("0001", 1), ("0002", -1)):
        (folder := tmp_path / "frames" / name).mkdir(parents=True)
        savemat(tmp_path / "labels" / f"{name}.mat", {"train": flag})
        for number, frame in enumerate(numbered(7, start=10 * (flag < 0)), 1):
            (folder / f"{number:06}.jpg").write_bytes(encoded(frame))

    assert as_bytes(first_clip(source(tmp_path, stride=2), "test"))[:, 0, 0, 0].tolist() == [50, 60, 70, 80]
