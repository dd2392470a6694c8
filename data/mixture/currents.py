"""Pictures that deform: carried along as clouds and rain are by wind, or swaying in place as faces and leaves do."""

import cv2
import numpy as np

from foreframe.data.clips import framing
from foreframe.data.mixture.paths import fidgeting, log_uniform


def advected(picture: np.ndarray, random: np.random.Generator, size: framing.Size, length: int) -> np.ndarray:
    """uint8 [length,*size,3] of a `picture` [h,w,3], or of clouds whose small scales are renewed soonest."""
    height, width = size
    eddies = cv2.resize(random.standard_normal((3, 3, 2), "float32"), (width, height), interpolation=cv2.INTER_CUBIC)
    current = log_uniform(random, 0.3, 2.5) * (
        random.standard_normal(2, "float32") + log_uniform(random, 0.05, 0.7) * eddies
    )
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype("float32")
    textures = _clouds(random, 2 * max(size), length) if random.random() < 0.7 else [picture] * length
    sources, frames = grid + np.float32(height / 3), []
    for texture in textures:
        frames.append(cv2.remap(texture, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))  # type: ignore[call-overload]
        # What is here next was upstream now. Beyond the edge, the displacement there goes on.
        travelled = cv2.remap(sources - grid, grid - current, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        sources = grid - current + travelled
    frames_array = np.stack(frames)
    return frames_array if frames_array.ndim == 4 else np.repeat(frames_array[..., None], 3, axis=-1)


def swayed(frames: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """uint8 [T,H,W,3] in which some regions move to and fro, each by itself."""
    length, height, width, _ = frames.shape
    knots = int(random.integers(3, 8))
    courses = fidgeting(random, length, 2 * knots**2, memory=log_uniform(random, 1.5, 15))
    courses = (courses - courses.mean(axis=0)).reshape(length, knots, knots, 2)
    courses *= log_uniform(random, 0.05, 0.6) * (random.random((knots, knots, 1)) < random.uniform(0.3, 1))
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype("float32")
    sources = (grid + cv2.resize(course, (width, height)) for course in courses.astype("float32"))
    return np.stack(
        [
            cv2.remap(frame, source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)  # type: ignore[call-overload]
            for frame, source in zip(frames, sources, strict=True)
        ]
    )


def _clouds(random: np.random.Generator, side: int, length: int) -> list[np.ndarray]:
    """uint8 [side,side] each: octaves of noise, each of which turns into other noise, cut off at some level."""
    lifetime, slope, level = log_uniform(random, 3, 60), random.uniform(0.5, 1.2), random.uniform(-2, 0.8)
    fields, scales = np.zeros((length, side * side), "float32"), np.array([2, 4, 8, 16, 32])
    for scale, weight in zip(scales, scales**slope / np.linalg.norm(scales**slope), strict=True):
        noises = [random.standard_normal((side // scale + 2,) * 2, "float32") for _ in range(2)]
        large = np.stack([cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC).ravel() for noise in noises])
        phases = np.arange(length) / (lifetime * (scale / 2) ** 0.7)
        # A matrix product would start threads in each of the processes that make clips.
        fields += np.einsum("kt,kp->tp", (weight * np.stack([np.cos(phases), np.sin(phases)])).astype("float32"), large)
    return list(np.clip((fields - level) * (255 / (3 - level)), 0, 255).astype("uint8").reshape(length, side, side))
