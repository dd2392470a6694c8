"""Stick figures that walk or gesture, since the footage shows few people. Points are complex: column + row * 1j."""

import cv2
import numpy as np

from foreframe.data.mixture.paths import log_uniform, wandering

_BITS = 4  # Of the fraction of a pixel, in OpenCV's coordinates.


def draw(frames: np.ndarray, random: np.random.Generator) -> None:
    """Draws one figure on uint8 frames [T,H,W,3]."""
    length, height, width, _ = frames.shape
    unit = height * log_uniform(random, 0.05, 0.3)  # About a quarter of its height.
    thigh, trunk, arm = unit * random.uniform(0.8, 1.2, 3) * (1, 1.3, 0.75)
    period = log_uniform(random, 8, 60)
    phase = 2 * np.pi * (random.random() + (np.arange(length) + 0.12 * _noise(random, length, period)) / period)
    walks, facing = random.random() < 0.5, random.choice([-1, 1])
    stride = random.uniform(0.2, 0.6) * walks
    speed = facing * min(4.0, 8 * thigh * stride / period) * random.uniform(0.5, 1.3)
    hip = speed * (np.arange(length) - random.integers(length // 2 + 1))
    hip = hip + complex(width * random.uniform(0.15, 0.85), height * random.uniform(0.4, 0.8))
    hip += 1j * unit * random.uniform(0, 0.3) * stride * np.cos(2 * phase)
    lean = log_uniform(random, 0.005, 0.3) * np.sin(phase + 2 * np.pi * random.random())
    up = -1j * np.exp(1j * lean * (0.3 if walks else 1))
    neck, girth = hip + trunk * up, unit * random.uniform(0.2, 0.4)

    top, bottom, skin = random.integers(256, size=(3, 3)) * random.uniform(0.1, 1, (3, 1))
    bottom = top if random.random() < 0.4 else bottom
    bones = [(hip, neck, 1.8 * girth, top), (neck + 0.4 * unit * up, neck + 0.5 * unit * up, 0.5 * unit, skin)]
    reach, rest, bend = random.uniform(0.2, 1.4), random.uniform(0, 1.8), random.uniform(-1.5, 1.5)
    mirrored, steady = random.random() < 0.6, random.random() < 0.7
    for side in (-1, 1):
        swing = side * np.sin(phase)
        angle = stride * swing - side * 0.08 * (not walks)
        knee = hip + thigh * _down(angle)
        foot = knee + thigh * _down(angle + facing * 1.5 * stride * np.maximum(-facing * side * np.cos(phase), 0))
        if walks:
            upper, lower = -stride * swing, -stride * swing - facing * abs(bend)
        else:
            wave = np.sin(phase) if steady else np.tanh(6 / period * _noise(random, length, period / 4))
            wave = wave if mirrored or side > 0 else wave * random.choice([0, -1])
            upper = (side if mirrored else facing) * (rest + reach * wave)
            lower = upper + (side if mirrored else facing) * bend * (1 + 0.7 * wave)
        elbow = neck + arm * _down(upper)
        bones += [(hip, knee, girth, bottom), (knee, foot, 0.8 * girth, bottom)]
        bones += [(neck, elbow, 0.8 * girth, top), (elbow, elbow + arm * _down(lower), 0.6 * girth, top)]

    for start, end, thickness, colour in bones:
        ends = np.stack([start.real, start.imag, end.real, end.imag], axis=1)
        style = colour.tolist(), max(1, round(thickness)), cv2.LINE_AA, _BITS
        for frame, points in zip(frames, np.rint(ends * 2**_BITS).astype(int).tolist(), strict=True):
            cv2.line(frame, points[:2], points[2:], *style)


def _down(angle: np.ndarray) -> np.ndarray:
    return 1j * np.exp(1j * angle)


def _noise(random: np.random.Generator, length: int, memory: float) -> np.ndarray:
    return wandering(random, length, 1, memory=memory)[:, 0]
