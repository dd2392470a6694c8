"""Times the pretrained model on a stream of frames, and as an ONNX file beside `predict`.

python -m benchmarks.speed.serving
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import foreframe
from benchmarks.speed.timing import alternately, seconds
from benchmarks.targets import against, finish


def main() -> None:
    """One sample of the default horizon, from colour frames."""
    run, random = foreframe.load("pretrained"), np.random.default_rng(0)
    horizon = run.layout.horizon
    for side in (64, 256):
        stream = run.stream(height=side, width=side)
        while not stream.ready:
            stream.push(random.integers(256, size=(side, side, 3), dtype="uint8"))
        latency = seconds(stream.predict, repeats=10)
        print(
            f"{side}x{side}: {1e3 * latency:.0f} ms for {horizon} frames, {horizon / latency:.0f} a second", flush=True
        )
        if side == 64:
            against("Frames a second at 64x64", horizon / latency, at_least=100)

    with tempfile.TemporaryDirectory() as folder:
        began, path = time.monotonic(), Path(folder, "model.onnx")
        run.export(path)
        print(f"The ONNX file took {time.monotonic() - began:.0f} s, and has {path.stat().st_size / 1e6:.1f} MB")
        session = onnxruntime.InferenceSession(path)
    inputs = {one.name: random.random((1, *one.shape[1:]), "float32") for one in session.get_inputs()}
    works = {"ONNX Runtime": lambda: session.run(None, inputs), "predict": lambda: run.predict(inputs["context"])}
    for name, took in alternately(works).items():
        print(f"{name}: {1e3 * took:.0f} ms")
    finish()


if __name__ == "__main__":
    main()
