"""What `export` writes and refuses."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.making import (
    encoded,
    file_contents,
    noise,
)

CLIPS = noise(19, 4, 16, 16, 1)


@pytest.mark.slow
def test_an_export_matches_predict_with_tensorflow_alone(cli, trained):
    np.save("a.npy", CLIPS[:2] / np.float32(255))
    for number, frame in enumerate(CLIPS[:2].reshape(-1, 16, 16)):
        Path(f"{number}.png").write_bytes(encoded(frame.repeat(2, 0).repeat(2, 1)))
    script = """
import sys, numpy as np, tensorflow as tf
signatures = tf.saved_model.load("model").signatures
options = {name: tf.constant(value) for name, value in {"horizon": 5, "samples": [3, 3], "seed": 4}.items()}
images = tf.reshape([tf.io.read_file(f"{number}.png") for number in range(8)], (2, 4))
np.save("served.npy", [
    signatures["serving_default"](context=tf.constant(np.load("a.npy")), **options)["frames"],
    signatures["encoded"](context_bytes=images, **options)["frames"],
])
assert "models" not in sys.modules
"""

    cli("export", f"--run={trained}", "--output=model")
    subprocess.run([sys.executable, "-I", "-c", script], check=True, capture_output=True)

    cli("predict", f"--run={trained}", "--input=a.npy", "--horizon=5", "--samples=3", "--seed=4", "--output=out.npy")
    np.testing.assert_allclose(np.load("served.npy"), [np.load("out.npy")] * 2, atol=1e-4)
    assert b"_XlaMustCompile\x12\x02(\x01" not in Path("model/saved_model.pb").read_bytes()


@pytest.mark.parametrize("name", ["m.TFLITE", "m.keras", "m.h5", "m.zip", "m.json"])
def test_export_refuses_the_suffix_of_another_format(cli, trained, name):
    cli("export", f"--run={trained}", f"--output={name}", error="Give --output=m\n")

    assert not file_contents()
