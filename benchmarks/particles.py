"""The graph model on discs that collide in a box. No published trajectories are used: Pymunk makes them.

python -m benchmarks.particles gas|falling [FLAG...]   trains the default recipe, and scores the test clips
python -m benchmarks.particles growth                  time and memory of a training step, up to 5,000 particles

Data and runs are kept in trained/particles.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pymunk

import foreframe
import main
from benchmarks.timing import against, code_folder, finish, peak_gigabytes

_RADII, _SUBSTEPS, _FRAME_SECONDS = (0.02, 0.026), 10, 0.01  # One radius for each type.
_TRAJECTORIES, _FRAMES = 200, 120


class World(NamedTuple):
    """The box is 1 wide for 100 discs."""

    gravity: float
    elasticity: float  # Of a collision.


WORLDS = {"gas": World(0, 0.95), "falling": World(4, 0.6)}


def simulate(
    world: World, start: np.ndarray, velocities: np.ndarray, types: np.ndarray, frames: int, *, collide: bool = True
) -> np.ndarray:
    """[frames,P,2], from the first. Without `collide`, the discs meet only the walls."""
    space, side = pymunk.Space(), _side(len(types))
    space.gravity, space.collision_slop = (0, -world.gravity), 1e-4
    corners = [(-1, -1), (side + 1, -1), (side + 1, side + 1), (-1, side + 1)]
    shapes: list[pymunk.Shape] = [pymunk.Segment(space.static_body, corners[n - 1], corners[n], 1) for n in range(4)]
    bodies = [pymunk.Body(_RADII[kind] ** 2, float("inf")) for kind in types]
    for body, place, velocity, kind in zip(bodies, start, velocities, types, strict=True):
        body.position, body.velocity = tuple(place), tuple(velocity)
        shapes.append(pymunk.Circle(body, _RADII[kind]))
        shapes[-1].filter = pymunk.ShapeFilter(group=0 if collide else 1)
    for shape in shapes:
        shape.elasticity = world.elasticity**0.5  # Those of the two shapes are multiplied.
    space.add(*bodies, *shapes)
    positions = []
    for _ in range(frames):
        positions.append([tuple(body.position) for body in bodies])
        for _ in range(_SUBSTEPS):
            space.step(_FRAME_SECONDS / _SUBSTEPS)
    return np.array(positions, "float32")


def _side(count: int) -> float:
    return (count / 100) ** 0.5


def write(path: Path, world: World, *, trajectories: int, count: int, frames: int) -> None:
    """Discs of both types begin at random places of a grid, at random velocities."""
    random, across = np.random.default_rng(0), int(17 * _side(count))
    grid = (np.indices((across, across)).reshape(2, -1).T + 0.5) * _side(count) / across
    types = random.integers(len(_RADII), size=(trajectories, count))
    made = [
        simulate(world, random.permutation(grid)[:count], random.normal(0, 0.5, (count, 2)), row, frames)
        for row in types
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, positions=made, types=types)


def quality(name: str, flags: list[str]) -> None:
    """Also scores the true simulator without collisions, which shows how much is owed to the messages."""
    folder, world = code_folder("particles"), WORLDS[name]
    if not (data := folder / f"{name}.npz").exists():
        write(data, world, trajectories=_TRAJECTORIES, count=100, frames=_FRAMES)
    if main.main([f"--data={data}", "--model=graph", f"--run={folder / name}", *flags]):
        sys.exit(1)
    run = foreframe.load(folder / name)
    scores, layout = run.evaluate(samples=1), run.layout
    model, plain = scores["model"]["sample_mean"]["mse_pixel"], scores["baselines"]["constant_velocity"]["mse_pixel"]
    source = foreframe.read(data, axes="NTPD")
    clips, errors = source.clips(source.windows("test"), range(scores["clips"])), []
    for positions, maps in zip(clips.frames[:, :, :, 0], np.asarray(clips.maps), strict=True):
        before, now = positions[layout.context - 2 : layout.context]
        velocity = (now - before) / _FRAME_SECONDS - [0, world.gravity * _FRAME_SECONDS / 2]
        alone = simulate(world, now, velocity, maps[0, :, 0, 0].astype(int), layout.horizon + 1, collide=False)
        errors.append(np.square(alone[1:] - positions[layout.context :]).mean())
    print(f"{name}: step {run.step}, {scores['clips']} test clips; squared error of a coordinate {model['value']:.3g}")
    print(f"Gravity and walls alone, over constant velocity: {np.mean(errors) / plain['value']:.3g}")
    against(f"{name}: the model over constant velocity", model["value"] / plain["value"], at_most=1 / 3)


def _one_size(count: int) -> None:
    """Prints the seconds of a training step, and the process's peak memory in MB."""
    folder = code_folder("particles") / "growth" / str(time.time_ns())
    write(folder / "data.npz", WORLDS["gas"], trajectories=1, count=count, frames=8)
    ticks: list[float] = []
    flags = {"model": "graph", "horizon": 2, "batch_size": 2, "steps": 100, "run": folder / "run"}
    foreframe.train(folder / "data.npz", stop=lambda: ticks.append(time.monotonic()) or len(ticks) > 15, **flags)  # type: ignore[func-returns-value]
    print(np.median(np.diff(ticks[5:])), 1000 * peak_gigabytes())


def growth() -> None:
    """Each size in a process of its own. What the smallest needs is taken as the fixed part."""
    found = {}
    for count in (10, 1250, 5000):
        command = [sys.executable, "-m", "benchmarks.particles", "one_size", str(count)]
        found[count] = np.array(subprocess.check_output(command, text=True).splitlines()[-1].split(), float)
        print(f"{count} particles: {1000 * found[count][0]:.0f} ms a step, {found[count][1]:.0f} MB")
    for name, ratio in zip(("Time", "Memory"), (found[5000] - found[10]) / (found[1250] - found[10]), strict=True):
        against(f"{name}, for four times the particles", ratio, at_most=5)


if __name__ == "__main__":
    if sys.argv[1:2] == ["one_size"]:
        _one_size(int(sys.argv[2]))
        sys.exit()
    if sys.argv[1:] == ["growth"]:
        growth()
    elif sys.argv[1:2] and sys.argv[1] in WORLDS:
        quality(sys.argv[1], sys.argv[2:])
    else:
        sys.exit(__doc__)
    finish()
