import json

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.struct_pb2 import StructuredValue

from foreframe import DataReader
from foreframe.data.records import gqn, particles
from foreframe.utils.errors import UserError
from tests.making import encoded, feature, first_clip, noise, numbered, records, source

ACTIONS = np.arange(120, dtype="float32").reshape(30, 4)


def bair(path, *, prepared=False):
    cameras = {"image_aux1": noise(30, 64, 64, 3), "image_main": noise(30, 64, 64, 3, seed=1)}
    if prepared:
        example = {name: [encoded(frame) for frame in frames] for name, frames in cameras.items()} | {"action": ACTIONS}
    else:
        example = {f"{t}/{name}/encoded": [frames[t].tobytes()] for name, frames in cameras.items() for t in range(30)}
        example |= {f"{time}/action": action for time, action in enumerate(ACTIONS)}
    return records(path, [example] * 2), cameras


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("camera", ["image_aux1", "image_main"])
def test_bair_gives_either_camera_with_the_actions_that_lead_to_each_frame(tmp_path, prepared, camera):
    path, cameras = bair(tmp_path / "train" / "traj_0_to_255.tfrecords", prepared=prepared)
    found = source(path, camera=camera, conditioned=True, stride=2)

    clip = found.clips(found.windows("all", every=1), [11])

    np.testing.assert_array_equal(clip.frames[0], cameras[camera][11:18:2] / np.float32(255))
    np.testing.assert_array_equal(clip.vectors[0, 1:], (ACTIONS[11:17:2] + ACTIONS[12:17:2]) / 2)


def test_a_second_start_does_not_scan_the_records(tmp_path, monkeypatch):
    before = first_clip(source(bair(tmp_path / "a.tfrecords")[0]))
    monkeypatch.delattr("foreframe.data.records.tfrecord.records")

    np.testing.assert_array_equal(first_clip(source(tmp_path)).frames, before.frames)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda d: b"", "is empty"),
        (lambda d: d[:-9], "truncated.*record 2"),
        (lambda d: d + b"abc", "record 3"),
        (lambda d: d[:99] + bytes(9) + d[108:], "corrupt.*record 1"),
    ],
)
def test_a_damaged_shard_is_refused_before_training(tmp_path, damage, cause):
    (tmp_path / "b.tfrecords").write_bytes(damage(bair(tmp_path / "a.tfrecords")[0].read_bytes()))

    with pytest.raises(UserError, match=f"b.tfrecords.*{cause}"):
        source(tmp_path)


def test_records_of_an_unknown_kind_are_described(tmp_path):
    with pytest.raises(UserError, match="keys colour, size"):
        source(records(tmp_path / "a.tfrecord", [{"size": 1, "colour": 2}]))


@pytest.mark.parametrize("name", gqn.SETS)
def test_data_reader_reads_each_gqn_set_from_the_shards_present(tmp_path, monkeypatch, name):
    length = gqn.SETS[name]
    scene = {
        "frames": [encoded(f, "jpeg") for f in numbered(length, 16, 16)],
        "cameras": np.tile([1, 2, 3, np.pi / 2, 0], length),
    }
    records(tmp_path / name / "test" / "007-of-120.tfrecord", [scene] * 2)
    reader, decoded = DataReader(name, 3, tmp_path, "test", 8), []
    decode = gqn.decode_views
    monkeypatch.setattr(gqn, "decode_views", lambda blobs, name: decoded.append(len(blobs)) or decode(blobs, name))

    batches = list(reader.provide_dataset(4, cameras=True))

    assert decoded == [3] * (2 * (length // 3))
    np.testing.assert_allclose(batches[0].frames[1] * 255, numbered(3, 8, 8, start=3), atol=3)
    np.testing.assert_allclose(batches[0].vectors[0, 0], [1, 2, 3, 1, 0, 0, 1], atol=1e-6)
    assert next(iter(DataReader(name, 1, tmp_path, "test").provide_dataset(1))).shape == (1, 1, 16, 16, 3)


def test_flat_records_hold_frames_side_by_side_and_lose_their_alpha(tmp_path):
    clip = noise(4, 6, 5, 4) / np.float32(255)
    path = records(tmp_path / "test" / "a.tfrecord", [{"x": clip.swapaxes(0, 1)}])

    assert source(tmp_path, record_shape="6,4,5,4").dataset.parts[0].split == "test"
    np.testing.assert_array_equal(first_clip(source(path, record_shape="6,4,5,4")).frames[0], clip[..., :3])
    for shape, cause in ((None, "--record_shape"), ("6,4,5,3", "480 floats")):
        with pytest.raises(UserError, match=cause):
            source(path, record_shape=shape)


def test_climate_frames_are_ordered_by_time_grouped_by_place_and_cut_at_gaps(tmp_path):
    def frame(day, lat):
        label = np.full((4, 6), day + lat, "float32")
        label[0, 0] = np.nan
        fields = {
            "label": label,
            "img_in": np.full(6, -day),
            "aux": np.full(24, 7),
            "lat": lat - np.arange(4),
            "lon": np.arange(6),
        }
        sizes = {"hr_h": 4, "hr_w": 6, "hr_d": 1, "lr_h": 2, "lr_w": 3, "lr_d": 1, "time": day * 86_400 * 10**9}
        return {key: [value.astype("float32").tobytes()] for key, value in fields.items()} | sizes

    days = [7, 2, 9, 0, 3, 6, 1, 8]
    found = source(
        records(tmp_path / "test_2015.tfrecords", [frame(d, lat) for d in days for lat in (100, 200)]), conditioned=True
    )

    clips = found.clips(windows := found.windows("test", every=1), range(len(windows)))
    assert clips.frames[:, :, 1, 1, 0].tolist() == [[start + day for day in range(4)] for start in (100, 106, 200, 206)]
    assert clips.maps[1, :, 2, 2].tolist() == [[-day, 7] for day in (6, 7, 8, 9)]
    assert clips.mask.mean() == pytest.approx(23 / 24)


def agent_records(path, types, *, compress=False, state="float64"):
    def leaf(dtype, *shape):
        return {
            "tensor_spec_value": {
                "dtype": tf.as_dtype(dtype).as_datatype_enum,
                "shape": {"dim": [{"size": size} for size in shape]},
            }
        }

    observation = {
        "dict_value": {
            "fields": {"rgb": leaf("uint8", 16, 24, 3), "arm": {"tuple_value": {"values": [leaf(state, 2)]}}}
        }
    }
    fields = {
        "step_type": leaf("int32"),
        "observation": observation,
        "action": leaf("int64"),
        "next_step_type": leaf("int32"),
    }
    spec = StructuredValue(
        named_tuple_value={"name": "Trajectory", "values": [{"key": k, "value": v} for k, v in fields.items()]}
    )
    records(path.with_name(f"{path.name}.spec"), [spec])
    steps = [
        {
            "step_type": [np.int32(now).tobytes()],
            "next_step_type": [np.int32(following).tobytes()],
            "observation/rgb": [encoded(frame, "jpeg") if compress else frame.tobytes()],
            "observation/arm/0": np.array([time, 1], state)
            if state in ("float32", "int64")
            else [np.array([time, 1], state).tobytes()],
            "action": time,
        }
        for time, (now, following, frame) in enumerate(zip(types, [*types[1:], 0], numbered(len(types)), strict=True))
    ]
    return records(path, steps)


@pytest.mark.parametrize("compress", [False, True])
def test_agent_windows_stay_inside_episodes_and_short_ones_are_skipped_or_padded(tmp_path, compress):
    path = agent_records(tmp_path / "a.tfrecord", [0, 1, 1, 1, 2, 0, 1, 2, 2], compress=compress)

    skipping, padding = source(path), source(path, pad_short=True, conditioned=True)

    assert len(skipping.windows("all", every=1)) == 2
    assert "skipped 2 of 3" in " ".join(skipping.notes)
    clip = padding.clips(padding.windows("all"), [1])
    assert clip.mask[0].mean((1, 2, 3)).tolist() == [0, 1, 1, 1]
    assert clip.frames[0, :, 0, 0, 0] * 255 == pytest.approx([0, 25, 30, 35], abs=2)
    assert clip.vectors[0, 2:, 0].tolist() == [5, 6]


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"]
)
def test_agent_states_of_every_dtype_become_series(tmp_path, dtype):
    found = source(agent_records(tmp_path / "a.tfrecord", [0, 1, 1, 2], state=dtype), key="arm/0")

    assert found.layout.kind == "series"
    assert first_clip(found).frames[0, :, 0, 0].tolist() == [[time, 1] for time in range(4)]


def test_agent_shards_must_share_one_spec(tmp_path):
    for name in "ab":
        agent_records(tmp_path / f"{name}.tfrecord", [0, 1, 1, 2])
    assert len(source(tmp_path).windows("all")) == 2

    agent_records(tmp_path / "c.tfrecord", [0, 1, 1, 2], state="int32")
    with pytest.raises(UserError, match=r"specs of a\.tfrecord and c\.tfrecord differ.*arm/0"):
        source(tmp_path)
    (tmp_path / "c.tfrecord.spec").unlink()
    with pytest.raises(UserError, match=r"c\.tfrecord\.spec is missing"):
        source(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"next_step_type", b"next_step_tyqe", "has no 'next_step_type'"),
        (b"\x18\x02", b"\x18\x4a", "type of value that does not exist"),
        (b"\x18\x02", b"\x18\x07", "no array of numbers"),
    ],
)
def test_a_spec_that_is_damaged_under_a_right_checksum_is_refused(tmp_path, old, new, cause):
    agent_records(tmp_path / "a.tfrecord", [0, 1, 1, 2])
    spec = tmp_path / "a.tfrecord.spec"
    message = spec.read_bytes()[12:-4].replace(old, new)
    with tf.io.TFRecordWriter(str(spec)) as writer:
        writer.write(message)

    with pytest.raises(UserError, match=cause):
        source(tmp_path, key="observation/arm/0")


def test_rlds_lists_its_cameras_and_conditions_on_actions_and_episode_values(tmp_path):
    episode = {
        f"steps/observation/{name}": [encoded(f) for f in numbered(4, start=at)]
        for name, at in (("top", 0), ("wrist", 9))
    }
    episode |= {"steps/is_first": [1, 0, 0, 0], "steps/action": ACTIONS[:4, :1], "episode_metadata/mass": 2.5}
    records(tmp_path / "robot-val.tfrecord-00000-of-00001", [episode])

    found = source(tmp_path, camera="wrist", episode_values="mass")

    assert "top, steps/observation/wrist" in found.notes[0]
    np.testing.assert_allclose(first_clip(found).frames[0] * 255, numbered(4, start=9), atol=1e-4)
    assert first_clip(found).vectors[0, 1:].tolist() == [[0, 2.5], [4, 2.5], [8, 2.5]]
    with pytest.raises(UserError, match=r"--camera=side.*top"):
        source(tmp_path, camera="side")


def test_particles_are_drawn_by_type_with_y_up(tmp_path):
    (tmp_path / "metadata.json").write_text(json.dumps({"bounds": [[1, 3], [1, 3]], "dim": 2, "context_mean": [0]}))
    lists = {"position": [np.float32([[1, 3], [3, 1]])] * 4, "step_context": np.float32([4, 5, 6, 7])}
    trajectory = tf.train.SequenceExample(
        context={"feature": {"particle_type": feature([np.int64([5, 6]).tobytes()])}},
        feature_lists={
            "feature_list": {key: {"feature": [feature([s.tobytes()]) for s in steps]} for key, steps in lists.items()}
        },
    )

    clip = first_clip(source(records(tmp_path / "train.tfrecord", [trajectory]), conditioned=True))

    frame = clip.frames[0, 0] * 255
    np.testing.assert_allclose(
        [frame[0, 0], frame[-1, -1], frame[-1, 0]], [particles.COLOURS[5], particles.COLOURS[6], (0, 0, 0)], atol=1
    )
    assert clip.vectors.ravel().tolist() == [4, 5, 6, 7]
