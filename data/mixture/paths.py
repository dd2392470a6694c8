"""Random courses of a position or an angle over time. Each is [T,D], and starts at 0."""

import numpy as np


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    """A number whose every order of magnitude between the two is as likely."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def wandering(random: np.random.Generator, length: int, dimensions: int, *, memory: float) -> np.ndarray:
    """A velocity of unit variance that changes smoothly, and is forgotten in about `memory` frames."""
    return _summed(_smooth_noise(random, length, dimensions, memory))


def fidgeting(random: np.random.Generator, length: int, dimensions: int, *, memory: float) -> np.ndarray:
    """Stays near one place, as a head or a held camera does, and turns back in about `memory` frames at speed 1."""
    slow, quick = (_smooth_noise(random, length, dimensions, frames) for frames in (memory, memory / 3))
    course = memory * (slow + random.uniform(0, 0.3) * quick) / np.sqrt(2)
    return course - course[0]


def lurching(random: np.random.Generator, length: int, dimensions: int) -> np.ndarray:
    """A velocity that a push of about 1 changes for good every six frames or so. A calm past gives no warning."""
    pushes = (random.random((length, 1)) < 1 / 6) * random.standard_normal((length, dimensions))
    times = np.arange(length)
    return _summed(np.clip((times[:, None] - times) / 3, 0, 1) @ pushes)


def swinging(random: np.random.Generator, length: int, dimensions: int, *, period: float) -> np.ndarray:
    """Sines of one period, whose highest speed is about 1."""
    waves = np.sin(2 * np.pi * (np.arange(length)[:, None] / period + random.random(dimensions)))
    return (waves - waves[0]) * random.standard_normal(dimensions) * period / (2 * np.pi)


def bouncing(start: np.ndarray, velocity: np.ndarray, room: np.ndarray, length: int, *, gravity: float) -> np.ndarray:
    """A point that stays between 0 and `room`, and falls along the second axis."""
    point, velocity, points = start.copy(), velocity.copy(), []
    for _ in range(length):
        points.append(point - start)
        velocity[1] += gravity
        inside = np.clip(point + velocity, 0, room)
        point, velocity = 2 * inside - point - velocity, np.where((inside == 0) | (inside == room), -velocity, velocity)
    return np.array(points)


def _smooth_noise(random: np.random.Generator, length: int, dimensions: int, memory: float) -> np.ndarray:
    times = np.arange(length)
    covariance = np.exp(-np.square((times[:, None] - times) / memory)) + 1e-4 * np.eye(length)
    return np.linalg.cholesky(covariance) @ random.standard_normal((length, dimensions))


def _summed(velocity: np.ndarray) -> np.ndarray:
    return np.cumsum(velocity, axis=0) - velocity[0]
