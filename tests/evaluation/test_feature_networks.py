"""On narrow networks with random weights.

The pinned figures are those of code that passed benchmarks.quality.feature_networks.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import foreframe
from foreframe.evaluation.i3d import I3D
from foreframe.evaluation.video_distances import VideoDistances, as_reference_resizes
from foreframe.inference.cases import Case
from foreframe.utils.errors import UserError
from tests.making import on_jax

MANUAL = (Path(__file__).parents[2] / "docs" / "scores.md").read_text()
CLIPS = np.random.default_rng(1).random((2, 9, 32, 40, 3), "float32")


def i3d_weights():
    random, weights = np.random.default_rng(0), {}
    units = {"Conv3d_1a_7x7": (7, 3, 2), "Conv3d_2b_1x1": (1, 2, 2), "Conv3d_2c_3x3": (3, 2, 8)}
    for block in ("3b", "3c", "4b", "4c", "4d", "4e", "4f", "5b", "5c"):
        for name in ("0/Conv3d_0a", "1/Conv3d_0a", "2/Conv3d_0a", "3/Conv3d_0b"):
            units[f"Mixed_{block}/Branch_{name}_1x1"] = 1, 8, 2
        for name in ("1/Conv3d_0b", "2/Conv3d_0a" if block == "5b" else "2/Conv3d_0b"):
            units[f"Mixed_{block}/Branch_{name}_3x3"] = 3, 2, 2
    for name, (side, inputs, outputs) in units.items():
        weights[f"{name}/conv_3d/w"] = random.normal(0, (side**3 * inputs) ** -0.5, (*[side] * 3, inputs, outputs))
        for part, least in (("moving_mean", -0.5), ("moving_variance", 0.5), ("beta", 0)):
            weights[f"{name}/batch_norm/{part}"] = least + random.random((1, 1, 1, 1, outputs))
    weights["Logits/Conv3d_0c_1x1/conv_3d/w"] = random.normal(size=(1, 1, 1, 8, 400))
    weights["Logits/Conv3d_0c_1x1/conv_3d/b"] = random.normal(size=400)
    return {f"RGB/inception_i3d/{name}": array.astype("float32") for name, array in weights.items()}


def alexnet_weights():
    random, weights = np.random.default_rng(0), {}
    for stage, (place, side) in enumerate({0: 11, 3: 5, 6: 3, 8: 3, 10: 3}.items()):
        weights[f"net.slice{stage + 1}.{place}.weight"] = random.normal(0, 1 / side, (6, 6 if stage else 3, side, side))
        weights[f"net.slice{stage + 1}.{place}.bias"] = random.random(6)
        weights[f"lin{stage}.model.1.weight"] = random.random((1, 6, 1, 1))
    return weights


def test_the_manuals_recipe_turns_a_checkpoint_into_weights_that_give_fvd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = i3d_weights()
    names, prefix = list(weights), "data/checkpoints/rgb_imagenet/model.ckpt"
    Path(prefix).parent.mkdir(parents=True)
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=[*weights.values()]
    )

    exec(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[0], {})

    logits = I3D(Path("i3d.npz"))(as_reference_resizes(2 * CLIPS[0] - 1, 224))
    assert logits[:3] == pytest.approx([1.26882, -2.32121, 0.73429], abs=1e-4)
    same, darker = (
        foreframe.score(CLIPS, forecasts, features="i3d.npz")["video_distances"]["forecast_against_real"]["fvd"]
        for forecasts in (CLIPS, CLIPS / 4)
    )
    assert abs(same) < darker / 100


def test_lpips_is_0_for_the_truth_and_scored_by_lead(tmp_path):
    np.savez(tmp_path / "lpips.npz", **alexnet_weights())
    forecasts = np.concatenate([CLIPS[:, :1], CLIPS[::-1, 1:2]], axis=1)

    scores = foreframe.score(CLIPS[:, :2], forecasts, lpips=tmp_path / "lpips.npz")

    assert scores["model"]["sample_mean"]["lpips"]["by_lead"] == pytest.approx([0, 0.516602], abs=1e-5)


@pytest.mark.slow
def test_jax_gives_the_same_figures(tmp_path):
    np.savez(tmp_path / "i3d.npz", **i3d_weights())
    np.savez(tmp_path / "lpips.npz", **alexnet_weights())
    np.save(tmp_path / "clips.npy", CLIPS)
    script = """
        import json, pathlib, numpy as np, foreframe
        from foreframe.evaluation.i3d import I3D
        from foreframe.evaluation.video_distances import as_reference_resizes
        clips = np.load("clips.npy")
        logits = I3D(pathlib.Path("i3d.npz"))(as_reference_resizes(2 * clips[0] - 1, 224))
        scores = foreframe.score(clips[:, 1:2], clips[::-1, 1:2], lpips="lpips.npz")
        print(json.dumps([*logits[:3].tolist(), scores["model"]["sample_mean"]["lpips"]["value"]]))
    """

    found = json.loads(on_jax(script, cwd=tmp_path))

    assert found == pytest.approx([1.26882, -2.32121, 0.73429, 0.516602], abs=1e-4)


@pytest.mark.parametrize(("flag", "message"), [("lpips", "is not LPIPS"), ("features", "lacks Conv3d_1a_7x7")])
def test_other_weights_and_cut_files_are_refused(tmp_path, flag, message):
    np.savez(path := tmp_path / "weights.npz", **(i3d_weights() if flag == "lpips" else alexnet_weights()))
    with pytest.raises(UserError, match=message):
        foreframe.score(CLIPS, CLIPS, **{flag: path})

    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(UserError, match=r"no whole \.npz file"):
        foreframe.score(CLIPS, CLIPS, **{flag: path})


@pytest.mark.parametrize("side", [24, 224])
def test_frames_are_resized_as_the_reference_fvd_resizes_them(side):
    expected = tf.compat.v1.image.resize_bilinear(CLIPS[0], (side, side))

    np.testing.assert_allclose(as_reference_resizes(CLIPS[0], side), expected, atol=1e-5)


def test_a_tf_hub_module_is_opened_by_its_empty_tag_set(tmp_path):
    v1 = tf.compat.v1
    builder = v1.saved_model.Builder(str(tmp_path / "module"))
    with tf.Graph().as_default(), v1.Session() as session:
        clips = v1.placeholder("float32", (None, None, 8, 8, 3))
        signature = v1.saved_model.predict_signature_def({"clips": clips}, {"x": tf.reduce_mean(clips, (1, 2, 3))})
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph([], {"default": signature})
    builder.save()
    distances = VideoDistances(tmp_path / "module", i3d=False, horizon=9)

    for frames in CLIPS / 2:
        distances.add(Case("", frames, frames, frames[None] + 0.5))

    assert distances.result()["forecast_against_real"]["frechet"] == pytest.approx(3, rel=1e-3)
