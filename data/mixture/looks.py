"""Changes of orientation, colour, exposure and noise, as between one camera and another."""

import cv2
import numpy as np

from foreframe.data.mixture.paths import log_uniform, wandering


def varied(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """uint8 [T,H,W,3] -> the same."""
    if random.random() < 0.5:
        frames = cv2.flip(frames.reshape(-1, *frames.shape[2:]), 1).reshape(frames.shape)
    if random.random() < 0.2:
        frames = np.rot90(frames, int(random.integers(1, 4)) if frames.shape[1] == frames.shape[2] else 2, (1, 2))
    if random.random() < 0.3:
        frames = _refocused(frames, random)
    shape = frames.shape
    rows = np.ascontiguousarray(frames).reshape(-1, *shape[2:])
    if random.random() < 0.5:
        levels = np.linspace(0, 1, 256) ** log_uniform(random, 0.6, 1.7)
        low, high = random.uniform(-0.2, 0.35), random.uniform(0.65, 1.2)
        levels = low + (high - low) * (1 - levels if random.random() < 0.15 else levels)
        rows = cv2.LUT(rows, (255 * levels.clip(0, 1)).round().astype("uint8"))
    if random.random() < 0.3:
        rows = cv2.transform(rows, np.eye(3)[random.permutation(3)] * random.uniform(0.8, 1.2, 3))
    if random.random() < 0.15:
        exposure = 1 + log_uniform(random, 5e-4, 0.01) * wandering(
            random, shape[0], 1, memory=log_uniform(random, 0.5, 20)
        )
        rows = np.vstack(
            [
                cv2.convertScaleAbs(frame, alpha=gain)
                for frame, gain in zip(rows.reshape(shape), exposure[:, 0], strict=True)
            ]
        )
    if random.random() < 0.25:
        rows = cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY)[..., None]
    if random.random() < 0.4:
        noise = np.rint(log_uniform(random, 0.4, 4) * _noise(random, *shape[:3])).astype("int16")
        rows = cv2.add(rows, cv2.merge([noise.reshape(rows.shape[:2])] * rows.shape[2]), dtype=cv2.CV_8U)
    return (rows if rows.shape[2:] == (3,) else cv2.cvtColor(rows, cv2.COLOR_GRAY2RGB)).reshape(shape).copy()


def _refocused(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Softer, or sharpened as by a camcorder, which leaves a halo around each outline."""
    sigma, gain = random.uniform(0.6, 1.2), random.uniform(-1, 1.5)
    return np.stack(
        [
            cv2.addWeighted(frame, 1 + gain, cv2.GaussianBlur(frame, (5, 5), sigma), -gain, 0)
            for frame in np.ascontiguousarray(frames)
        ]
    )


def _noise(random: np.random.Generator, length: int, height: int, width: int) -> np.ndarray:
    """[length,height,width] of about unit variance: white as from a sensor, or coarse and lasting as from a codec."""
    size, lasting = random.choice([1, 2, 3], p=[0.5, 0.3, 0.2]), random.choice([0, 0.5, 0.9], p=[0.5, 0.25, 0.25])
    noise = random.standard_normal((length, -(-height // size), -(-width // size)), "float32")
    for time in range(1, length if lasting else 0):
        cv2.addWeighted(noise[time - 1], lasting, noise[time], (1 - lasting**2) ** 0.5, 0, dst=noise[time])
    return np.stack([cv2.resize(frame, (width, height)) for frame in noise]) if size > 1 else noise
