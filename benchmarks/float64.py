"""Smoothing, Sinkhorn and the published generator in float64 NumPy, written from their definitions."""

from collections.abc import Mapping

import numpy as np


def smooth(video: np.ndarray, sigma: float, radius: int = 3) -> np.ndarray:
    """3D smoothing of [B,T,H,W,C]."""
    weights = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sigma**2))
    for axis in (1, 2, 3):
        length = video.shape[axis]
        sources = np.pad(np.arange(length), radius, "reflect")
        video = np.sum(
            [w * video.take(sources[k : k + length], axis) for k, w in enumerate(weights / weights.sum())], axis=0
        )
    return video


def transport(cost: np.ndarray, epsilon: float, iterations: int) -> float:
    """The Sinkhorn value of a cost [N,M]."""
    g = np.zeros((1, cost.shape[1]))
    for _ in range(iterations):
        f = -epsilon * (np.log(cost.shape[0]) + np.logaddexp.reduce((g - cost) / epsilon, axis=1, keepdims=True))
        g = -epsilon * (np.log(cost.shape[1]) + np.logaddexp.reduce((f - cost) / epsilon, axis=0, keepdims=True))
    return float(np.sum(np.exp((f + g - cost) / epsilon) * cost))


def _convolve(x: np.ndarray, kernel: np.ndarray, stride: int = 1, pad: tuple[int, int] | None = None) -> np.ndarray:
    """[...,H,W,I]. Sides must be multiples of the stride."""
    size, (height, width) = len(kernel), x.shape[-3:-1]
    pad = pad or ((size - stride) // 2, (size - stride + 1) // 2)
    padded = np.pad(x, [(0, 0)] * (x.ndim - 3) + [pad, pad, (0, 0)])
    taps = (
        np.tensordot(padded[..., i : i + height : stride, j : j + width : stride, :], kernel[i, j], 1)
        for i, j in np.ndindex(size, size)
    )
    return sum(taps, start=np.zeros(1))


def _enlarge(x: np.ndarray, kernel: np.ndarray, stride: int) -> np.ndarray:
    """A transposed convolution: zeros between the pixels, then the mirrored kernel."""
    sparse = np.zeros((*x.shape[:2], stride * x.shape[2], stride * x.shape[3], x.shape[4]))
    sparse[:, :, ::stride, ::stride] = x
    after = (len(kernel) - stride) // 2
    return _convolve(sparse, kernel[::-1, ::-1].swapaxes(2, 3), pad=(len(kernel) - 1 - after, after))


def generate(weights: Mapping[str, np.ndarray], frames: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The teacher-forced future. Weights are named `/layer/weight`."""

    def norm(x: np.ndarray, layer: str) -> np.ndarray:
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3)
        return standard * weights[f"/{layer}/scale"] + weights[f"/{layer}/offset"]

    def lstm(x: np.ndarray, layer: str, stride: int) -> np.ndarray:
        drives = _convolve(x, weights[f"/{layer}/kernel"], stride) + weights.get(f"/{layer}/bias", 0)
        cell = np.zeros_like(drives[:, 0, ..., ::4])
        hidden = [cell]
        for drive in drives.swapaxes(0, 1):
            i, f, c, o = np.split(drive + _convolve(hidden[-1], weights[f"/{layer}/recurrent_kernel"]), 4, axis=-1)
            i, f, o = (np.clip(0.2 * gate + 0.5, 0, 1) for gate in (i, f, o))
            cell = f * cell + i * np.tanh(c)
            hidden.append(o * np.tanh(cell))
        return norm(np.stack(hidden[1:], axis=1), layer)

    features = [frames[:, :-1].astype("float64")]
    for level in range(4):
        features.append(lstm(features[-1], f"encoder{level}", 2))
    features = [feature[:, -noise.shape[1] :] for feature in features]
    x = np.concatenate([features.pop(), noise], axis=-1)
    for level in range(4):
        x = norm(np.tanh(_enlarge(x, weights[f"/ups{level}/kernel"], 2)), f"ups{level}")
        x = lstm(np.concatenate([features.pop(), x], axis=-1), f"decoder{level}", 1)
    return 1 / (1 + np.exp(-_enlarge(x, weights["/out/kernel"], 1)))
