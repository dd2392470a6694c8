import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from foreframe.utils.errors import UserError
from tests.making import encoded, first_clip, noise, numbered, records, source, video

LENGTHS = [5, 7, 6]
ENDS = np.cumsum(LENGTHS)
STEPS = np.arange(18)
FRAMES, ACTIONS = numbered(18), np.float32(STEPS)[:, None] * [1, -1]
EPISODES = np.split(STEPS, ENDS[:-1])


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def flat(**flags):
    return lambda folder: hdf5(folder / "a.hdf5", {"observations": FRAMES, "actions": ACTIONS} | flags)


def replay_buffer(folder):
    group = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=2)
    for key, values in {"data/img": np.float32(FRAMES), "data/action": ACTIONS, "meta/episode_ends": ENDS}.items():
        group.create_array(key, shape=values.shape, dtype=values.dtype)[:] = values


def robomimic(folder):
    arrays = {}
    for number, steps in enumerate(EPISODES):
        own = {"obs/image": FRAMES[steps], "next_obs/image": FRAMES[steps] + 5, "actions": ACTIONS[steps]}
        arrays |= {f"data/demo_{number}/{key}": one for key, one in (own | {"dones": steps % 2}).items()}
    return hdf5(folder / "a.hdf5", arrays)


def aloha(folder):
    for number, steps in enumerate(EPISODES):
        rows = np.array([encoded(frame).ljust(400, b"\0") for frame in FRAMES[steps]], "S400").view("u1")
        arrays = {"observations/images/top": rows.reshape(len(steps), -1), "action": ACTIONS[steps]}
        hdf5(folder / f"episode_{number}.hdf5", arrays | {"observations/qpos": ACTIONS[steps]})


def lerobot(folder, version, camera="video"):
    """After the format's documentation. In version 3, the episodes share one table and one video."""
    features = {
        "observation.images.top": {"dtype": camera, "shape": [16, 24, 3]},
        "observation.state": {"dtype": "float32", "shape": [2], "names": {"motors": ["hip", "knee"]}},
        "action": {"dtype": "float32", "shape": [2], "names": [["left", "right"]]},
        "episode_index": {"dtype": "int64", "shape": [1]},
    }
    listed = [{"episode_index": n, "length": length, "tasks": [f"task {n}"]} for n, length in enumerate(LENGTHS)]
    columns = {"action": list(ACTIONS), "observation.state": list(ACTIONS + 100)}
    if camera == "image":
        columns["observation.images.top"] = [{"bytes": encoded(frame), "path": "x"} for frame in FRAMES]
    table = pa.table(columns | {"episode_index": np.repeat(range(3), LENGTHS)})
    for inner in ("meta/episodes/chunk-000", "data/chunk-000"):
        (folder / inner).mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps({"codebase_version": version, "fps": 25, "features": features}))
    if version == "v3.0":
        for row, steps in zip(listed, EPISODES, strict=True):
            places = {"chunk_index": 0, "file_index": 2, "from_timestamp": steps[0] / 25}
            row |= {f"videos/observation.images.top/{key}": value for key, value in places.items()}
        pq.write_table(pa.Table.from_pylist(listed), folder / "meta/episodes/chunk-000/file-000.parquet")
        pq.write_table(table, folder / "data/chunk-000/file-000.parquet")
        if camera == "video":
            video(folder / "videos/observation.images.top/chunk-000/file-002.mkv", FRAMES)
        return
    (folder / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, listed)))
    for number, steps in enumerate(EPISODES):
        pq.write_table(table.take(steps), folder / f"data/chunk-000/episode_{number:06}.parquet")
        video(folder / f"videos/chunk-000/observation.images.top/episode_{number:06}.mkv", FRAMES[steps])


STORES = {
    "terminals": flat(terminals=np.isin(STEPS, ENDS - 1)),
    "timeouts beside terminals": flat(terminals=STEPS == 4, timeouts=np.float32(STEPS == 11)[:, None]),
    "a flag that stays up": flat(dones=np.isin(STEPS, [3, 4, 9, 10, 11])),
    "first steps": flat(is_first=np.isin(STEPS, [0, 5, 12]), next_observations=FRAMES),
    "episode numbers": flat(episode_index=np.repeat(range(3), LENGTHS)),
    "episode lengths": flat(episode_lengths=LENGTHS),
    "diffusion policy": replay_buffer,
    "robomimic": robomimic,
    "aloha": aloha,
    "lerobot 2": lambda folder: lerobot(folder, "v2.1"),
    "lerobot 3": lambda folder: lerobot(folder, "v3.0"),
    "lerobot 3 with images": lambda folder: lerobot(folder, "v3.0", "image"),
}


def steps_of(found, split="all"):
    windows = found.windows(split, every=1)
    return (found.clips(windows, range(len(windows))).frames[:, :, 0, 0, 0] * 51).round().astype(int)


def assert_three_episodes(found):
    assert steps_of(found).tolist() == [
        steps[at : at + 4].tolist() for steps in EPISODES for at in range(len(steps) - 3)
    ]


@pytest.mark.parametrize("store", STORES)
def test_every_store_gives_its_episodes_and_their_actions(tmp_path, store):
    STORES[store](tmp_path)

    found = source(tmp_path, conditioned=True)

    assert_three_episodes(found)
    assert found.layout.kind == "picture"
    assert found.clips(found.windows("all", every=1), [3]).vectors[0, 1:].tolist() == ACTIONS[6:9].tolist()


def test_an_array_for_each_episode_and_predrnn(tmp_path):
    np.savez(tmp_path / "a.npz", *(FRAMES[steps] for steps in EPISODES))
    clips = [[(steps[0], 2) for steps in EPISODES], [(steps[2], len(steps) - 2) for steps in EPISODES]]
    np.savez(tmp_path / "b.npz", input_raw_data=FRAMES.transpose(0, 3, 1, 2) / 255, clips=clips, dims=[[3, 16, 24]])
    np.savez(tmp_path / "c.npz", camera_0=FRAMES, camera_1=FRAMES)

    assert_three_episodes(source(tmp_path / "a.npz"))
    assert_three_episodes(source(tmp_path / "b.npz"))
    with pytest.raises(UserError, match=r"camera_0, camera_1\. Pick one with --key"):
        source(tmp_path / "c.npz")


def test_parallel_environments_reset_on_their_own(tmp_path):
    np.savez(tmp_path / "a.npz", obs=FRAMES.reshape(2, 9, 16, 24, 3), dones=np.isin(STEPS, [3, 13]).reshape(2, 9))

    assert steps_of(source(tmp_path))[:, 0].tolist() == [0, 4, 5, 9, 10, 14]


def test_robomimic_lists_its_splits(tmp_path):
    with h5py.File(robomimic(tmp_path), "a") as file:
        file["mask/train"], file["mask/valid"] = np.array([b"demo_0", b"demo_2"]), np.array([b"demo_1"])

    assert set(steps_of(source(tmp_path), "validation").ravel()) == set(EPISODES[1])


def test_matlab_arrays_have_matlabs_axes(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["movie"] = (frames := noise(4, 6, 8, 3)).transpose(1, 2, 3, 0).T
        file["movie"].attrs["MATLAB_class"] = np.bytes_("uint8")

    np.testing.assert_allclose(first_clip(source(tmp_path)).frames[0] * 255, frames, atol=1e-4)


def test_lerobot_reads_a_subset_its_states_and_its_words(cli, tmp_path):
    lerobot(tmp_path, "v2.1")
    next(tmp_path.rglob("episode_000000.mkv")).unlink()
    next(tmp_path.rglob("episode_000001.parquet")).unlink()

    pictures, conditioned, states = source(tmp_path), source(tmp_path, conditioned=True), source(tmp_path, key="state")

    assert [part.tasks for part in pictures.dataset.parts] == [["task 1"], ["task 2"]]
    assert [part.name for part in conditioned.dataset.parts] == ["episode 2"]
    assert "  right: -17 to -12" in cli("inspect", "--data=.").out
    assert states.dataset.labels == ["hip", "knee"]
    assert first_clip(states).frames[0, :, 0, 0].tolist() == (ACTIONS[:4] + 100).tolist()


def test_a_lerobot_episode_whose_video_is_short_is_skipped(tmp_path):
    lerobot(tmp_path, "v3.0")
    video(next(tmp_path.rglob("*.mkv")), FRAMES[:-1])

    assert "Warning: skipped episode 2, whose steps and frames differ in number." in source(tmp_path).notes


def test_float_depth_packed_as_rgba_is_unpacked(tmp_path):
    depth = np.float32(noise(4, 6, 8, 1)) / 7
    records(
        tmp_path / "a-train.tfrecord-00000-of-00001",
        [{"steps/observation/depth": [encoded(one.view("u1")) for one in depth]}],
    )
    feature = {"image": {"dtype": "float32"}}
    for name in ("depth", "observation", "steps"):
        feature = {
            "featuresDict": {"features": {name: {"sequence": {"feature": feature}} if name == "steps" else feature}}
        }
    (tmp_path / "features.json").write_text(json.dumps(feature))

    np.testing.assert_array_equal(first_clip(source(tmp_path)).frames[0], depth)
