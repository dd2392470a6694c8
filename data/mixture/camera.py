"""A virtual camera: it frames a part of the footage, and sometimes pans, zooms, rolls or shakes."""

import cv2
import numpy as np

from foreframe.data.clips import framing
from foreframe.data.mixture.paths import fidgeting, log_uniform, lurching, swinging, wandering

_MOUNTS = {"fixed": 0.58, "vibrating": 0.06, "free": 0.36}
_CANDIDATES = 4


def filmed(frames: np.ndarray, random: np.random.Generator, size: framing.Size, *, context: int) -> np.ndarray:
    """uint8 [T,H,W,3] -> [T,*size,3]. Only the `context` decides where it looks, lest the framing foretell motion."""
    length, *whole = frames.shape[:3]
    rows = max(1, round(whole[0] * min(1.0, random.uniform(0.45, 1.25))))
    columns = min(whole[1], round(rows * size[1] / size[0] * max(1.0, random.uniform(0.5, 1.8))))
    windows = [framing.window(frames.shape[1:3], (rows, columns), tuple(random.random(2))) for _ in range(_CANDIDATES)]
    change = cv2.absdiff(frames[context - 1], frames[max(context - 3, 0)])
    window = max(windows, key=lambda one: sum(cv2.sumElems(change[one])))
    mount = random.choice(list(_MOUNTS), p=list(_MOUNTS.values()))
    if mount == "fixed":
        return framing.resize(frames[:, *window], size).copy()

    pan, zoom_and_roll = (_vibration if mount == "vibrating" else _free_motion)(random, length)
    pan, half = (pan - pan[context - 1]) @ [1, 1j] * rows / size[0], complex(columns - 1, rows - 1) / 2
    # A scene that slopes away moves faster where it is near, by this much more for each pixel.
    slope = (random.random() < 0.5) * random.uniform(0, 0.5) * np.exp(2j * np.pi * random.random()) / rows
    # As complex numbers, a pixel z of the result is read at turn * z + skew * conj(z) + shift.
    turns = np.exp((zoom_and_roll - zoom_and_roll[context - 1]) @ [1, 1j]) + pan * np.conj(slope) / 2
    skews = pan * slope / 2
    # On whole pixels, the last context frame would be sharper than all the others.
    corner = complex(window[1].start, window[0].start) + random.uniform(-0.5, 0.5, 2) @ [1, 1j]
    shifts = corner + half + pan - turns * half - skews * np.conj(half)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = [
        cv2.warpAffine(frame, affine(*place), (columns, rows), flags=flags, borderMode=cv2.BORDER_REFLECT)
        for frame, *place in zip(frames, turns, shifts, skews, strict=True)
    ]
    return framing.resize(np.stack(moved), size)


def _free_motion(random: np.random.Generator, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The pan in the clip's pixels, and the logarithm of the zoom beside the roll: [T,2] each."""
    speed, memory = log_uniform(random, 0.02, 2), log_uniform(random, 4, 150)
    pan = speed * (random.random() < 0.8) * wandering(random, length, 2, memory=memory)
    pan += speed * log_uniform(random, 0.03, 0.7) * wandering(random, length, 2, memory=log_uniform(random, 2, 10))
    pan += speed * log_uniform(random, 0.15, 0.7) * (random.random() < 0.6) * lurching(random, length, 2)
    shake = fidgeting(random, length, 2, memory=log_uniform(random, 1, 10))
    pan += log_uniform(random, 0.005, 0.6) * (random.random() < 0.5) * shake
    sway = swinging(random, length, 2, period=log_uniform(random, 3, 30))
    pan += log_uniform(random, 0.02, 1) * (random.random() < 0.15) * sway
    rates = log_uniform(random, 2e-4, 0.015) * (random.random(2) < (0.45, 0.3))
    return pan, rates * wandering(random, length, 2, memory=log_uniform(random, 5, 100))


def _vibration(random: np.random.Generator, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The same on a machine or a pole, where the picture trembles and goes nowhere."""
    memory = log_uniform(random, 0.3, 2)
    pan = log_uniform(random, 0.02, 0.4) * random.uniform(0.3, 1, 2) * fidgeting(random, length, 2, memory=memory)
    return pan / memory, np.zeros_like(pan)


def affine(turn: complex, shift: complex, skew: complex = 0) -> np.ndarray:
    """OpenCV's matrix for z -> turn * z + skew * conj(z) + shift, where z is column + row * 1j."""
    columns = np.array([turn + skew, 1j * (turn - skew), shift])
    return np.stack([columns.real, columns.imag])
