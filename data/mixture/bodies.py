"""Jointed shapes that drift, swing, bounce, turn and hide one another. Points are complex: column + row * 1j."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from foreframe.data.mixture import figures, paths
from foreframe.data.mixture.camera import affine
from foreframe.data.mixture.paths import log_uniform

_FIGURES = 0.4  # The share of bodies that are stick figures.
_FINER = 4  # Outlines are drawn this much finer, and then averaged.


class _Piece(NamedTuple):
    """A rigid part of a body. Each course is [T]."""

    outline: np.ndarray  # Around its joint.
    place: np.ndarray
    turn: np.ndarray  # Its rotation, times its scale.


def plain_colour(random: np.random.Generator) -> np.ndarray:
    """uint8 [3], and often black or white."""
    return (random.integers(256, size=3) if random.random() < 0.6 else np.full(3, 255 * random.integers(2))).astype(
        "u1"
    )


def laid_over(frames: np.ndarray, texture: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws one to four bodies on uint8 frames [T,H,W,3], in plain colours or cut from a `texture` [h,w,3]."""
    length, height, width, _ = frames.shape
    for number in range(random.choice([1, 2, 3, 4], p=[0.4, 0.3, 0.2, 0.1])):
        if random.random() < _FIGURES:
            figures.draw(frames, random)
            continue
        colour, grain = plain_colour(random), random.choice([0, 0.4, 1])
        for piece in _body(
            random, np.array([width, height], float), length, still=number > 0 and random.random() < 0.3
        ):
            colour = plain_colour(random) if random.random() < 0.2 else colour
            _draw(frames, piece, (1 - grain) * colour + grain * np.roll(texture, random.integers(99, size=2), (0, 1)))
    return frames


def _body(random: np.random.Generator, size: np.ndarray, length: int, *, still: bool) -> Iterator[_Piece]:
    """A trunk, and up to five limbs of one or two pieces, which swing with one period or move at will."""
    radius, period = size.min() * log_uniform(random, 0.04, 0.35), log_uniform(random, 8, 80)
    place = _course(random, size, radius, length, period=period, speed=0 if still else log_uniform(random, 0.08, 4))
    rates = [
        log_uniform(random, 0.002, 0.03) * (random.random() < 0.2),
        log_uniform(random, 0.004, 0.3) * (random.random() < 0.4),
    ]
    growth_and_spin = (
        (not still) * np.array(rates) * paths.wandering(random, length, 2, memory=log_uniform(random, 10, 300))
    )
    turn = np.exp((growth_and_spin - growth_and_spin[length // 2]) @ [1, 1j] + 2j * np.pi * random.random())
    corners = random.choice([3, 4, 5, 8, 24])
    outline = np.exp(2j * np.pi * np.arange(corners) / corners) * (
        random.uniform(0.3, 1.2, corners) if corners == 8 else 1
    )
    outline = radius * (outline.real + 1j * outline.imag * min(1.0, random.uniform(0.2, 1.5)))
    yield _Piece(outline, place, turn)

    periodic, pace = random.random() < 0.6, 0.0 if still else log_uniform(random, 0.015, 0.3)
    for _ in range(random.integers(1, 6) if random.random() < 0.55 else 0):
        root, thickness = random.choice(outline), max(1.0, radius * random.uniform(0.12, 0.4))
        joint, direction = place + 0.7 * root * turn, turn * np.exp(1j * (np.angle(root) + 0.6 * random.normal()))
        for _ in range(random.integers(1, 3)):
            swing = (
                paths.swinging(random, length, 1, period=period)
                if periodic
                else paths.wandering(random, length, 1, memory=period / 4)
            )
            direction, reach = (
                direction * np.exp(1j * pace * (swing - swing.mean())[:, 0]),
                max(radius, 5) * random.uniform(0.6, 1.5),
            )
            cap = thickness * np.exp(1j * np.pi * np.linspace(-0.5, 0.5, 5))
            yield _Piece(np.r_[reach + cap, -cap], joint, direction)
            joint = joint + reach * direction


def _course(
    random: np.random.Generator, size: np.ndarray, radius: float, length: int, *, period: float, speed: float
) -> np.ndarray:
    """Of a body's centre: [T]."""
    start, kind = (
        random.random(2) * (size - 2 * radius),
        random.choice(["wander", "fidget", "swing", "bounce"], p=[0.45, 0.15, 0.15, 0.25]),
    )
    if kind == "bounce" and speed:
        gravity = log_uniform(random, 0.05, 0.6) * (random.random() < 0.25)
        course = paths.bouncing(start, speed * random.normal(size=2), size - 2 * radius, length, gravity=gravity)
    elif kind == "fidget":
        course = speed / 2 * paths.fidgeting(random, length, 2, memory=log_uniform(random, 2, 15))
    elif kind == "swing":
        course = speed * paths.swinging(random, length, 2, period=period)
        course -= course.mean(axis=0)
    else:
        course = speed * paths.wandering(random, length, 2, memory=log_uniform(random, 5, 300))
        course -= course[random.integers(length)]
    return (start + radius + course) @ [1, 1j]


def _draw(frames: np.ndarray, piece: _Piece, texture: np.ndarray) -> None:
    sprite, corner = _sprite(piece.outline, texture)
    for frame, place, turn in zip(frames, piece.place, piece.turn, strict=True):
        moved = cv2.warpAffine(sprite, affine(turn, place + turn * corner), frame.shape[1::-1])
        uncovered = cv2.cvtColor(255 - moved[..., 3], cv2.COLOR_GRAY2RGB)
        cv2.add(cv2.multiply(frame, uncovered, scale=1 / 255), cv2.cvtColor(moved, cv2.COLOR_RGBA2RGB), dst=frame)


def _sprite(outline: np.ndarray, texture: np.ndarray) -> tuple[np.ndarray, complex]:
    """uint8 RGBA with premultiplied alpha, and where its first pixel lies."""
    points = np.stack([outline.real, outline.imag], axis=1)
    corner = np.floor(points.min(axis=0)) - 1
    width, height = (np.ceil(points.max(axis=0) - corner) + 2).astype(int)
    inside = np.zeros((_FINER * height, _FINER * width), "uint8")
    cv2.fillPoly(inside, [(_FINER * (points - corner + 0.5)).astype("int32")], (255,))
    alpha = cv2.resize(inside, (width, height), interpolation=cv2.INTER_AREA)[..., None]
    colours = texture.take(range(height), axis=0, mode="wrap").take(range(width), axis=1, mode="wrap")
    return np.dstack([colours * alpha / 255, alpha]).astype("uint8"), complex(*corner)
