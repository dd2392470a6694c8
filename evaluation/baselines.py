"""Forecasts that need no training, from a context [K,H,W,C] with NaN where missing."""

import cv2
import numpy as np


def baselines(context: np.ndarray, horizon: int, *, kind: str, fill: float) -> dict[str, np.ndarray]:
    """Each is [horizon,H,W,C] and finite. `fill` stands in for a context that is wholly missing."""
    valid = np.isfinite(context)
    known, counts = np.where(valid, context, 0), valid.sum(axis=0)
    totals = counts.sum(axis=(0, 1))
    channel_mean = np.where(totals > 0, known.sum(axis=(0, 1, 2), dtype="float64") / np.maximum(totals, 1), fill)
    mean = np.where(counts > 0, known.sum(axis=0) / np.maximum(counts, 1), channel_mean).astype("float32")
    before = last = mean
    for frame, seen in zip(known, valid, strict=True):
        before, last = last, np.where(seen, frame, last)
    constant = {"last_frame": last, "context_mean": mean}
    if kind == "picture":
        constant["all_black"] = last * 0
    found = {name: np.broadcast_to(frame, (horizon, *frame.shape)) for name, frame in constant.items()}
    if kind == "particles":
        velocity = np.where(valid[-2:].all(axis=0), last - before, 0)
        found["constant_velocity"] = last + np.arange(1, horizon + 1, dtype="float32")[:, None, None, None] * velocity
        del found["context_mean"]
    elif len(context) > 1 and min(last.shape[:2]) > 1:
        found["optical_flow"] = extrapolate(before, last, horizon)
    return found


def extrapolate(before: np.ndarray, last: np.ndarray, horizon: int) -> np.ndarray:
    """Carries the last frame on along the Farnebäck flow between the last two: [H,W,C] each -> [horizon,H,W,C]."""
    grey = np.stack([last, before]).mean(axis=-1)
    grey = (grey - grey.min()) * (255 / max(float(np.ptp(grey)), 1e-12))
    window = 15 if max(last.shape[:2]) <= 256 else 41
    backward_flow = cv2.calcOpticalFlowFarneback(grey[0], grey[1], None, 0.5, 3, window, 3, 5, 1.1, 0)  # type: ignore[call-overload]
    source = np.ascontiguousarray(np.indices(last.shape[:2], "float32")[::-1].transpose(1, 2, 0))

    def sample(image: np.ndarray) -> np.ndarray:
        return cv2.remap(image, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]

    frames = []
    for _ in range(horizon):
        source = source + sample(backward_flow)
        frames.append(np.stack([sample(np.ascontiguousarray(plane)) for plane in np.moveaxis(last, -1, 0)], -1))
    return np.stack(frames)
