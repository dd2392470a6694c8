"""Controls a cart through a model of it: the controller brings it to 1, and back there after a shove."""

import numpy as np

import foreframe

pushes = np.random.default_rng(0).normal(size=(200, 4, 1))  # [N,T,A]; push t leads to position t + 1
positions = np.cumsum(pushes, axis=1) - pushes  # [N,T,D]
run = foreframe.train(
    positions,
    conditioning=pushes,
    run="trained/cart",
    dataset="series",
    context=2,
    horizon=2,
    objective="mse",
    z_channels=1,
    steps=400,
    lr=0.01,
)

controller, position = foreframe.Controller(run, goal=np.array([1.0])), np.zeros(1)
for shove in (0, 0, -1, 0, 0, 0):
    position = position + controller.act(position) + shove
print("Position:", position.item())
