"""A generator of your own, from stock Keras layers and with a flag of its own. It also runs as

python main.py --model=examples.own_generator:Residual --depth=8
"""

import dataclasses
from typing import Any

import keras
from keras import ops

import foreframe
from foreframe import Tensor


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResidualOptions(foreframe.ModelOptions):
    """The residual generator"""

    depth: int = foreframe.option(16, "Channels of the hidden layer.", low=1)


class Residual(foreframe.Generator):
    """Adds to each frame a change that two convolutions compute from it. It remembers nothing."""

    options_class = ResidualOptions

    def __init__(self, layout: foreframe.Layout, options: ResidualOptions) -> None:
        super().__init__(layout, options)
        self.hidden = keras.layers.Conv3D(options.depth, (1, 3, 3), padding="same", activation="relu")
        self.change = keras.layers.Dense(layout.channels, kernel_initializer="zeros")

    def noise_shape(self, height: int, width: int) -> tuple[int, ...]:
        return height, width, 1

    def encode(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        return [inputs[..., : self.layout.channels], self.hidden(inputs)], ()

    def decode(self, features: list[Tensor], noise: Tensor, state: Any) -> tuple[Tensor, Any]:
        frames, hidden = features
        return frames + self.change(ops.concatenate([hidden, noise], axis=-1)), ()


if __name__ == "__main__":
    foreframe.train(run="trained/residual", model=Residual, depth=8, objective="mse", steps=20)
    # A run that needs code of yours opens only when you name that code.
    print("Depth:", foreframe.load("trained/residual", model=Residual).settings["depth"])
