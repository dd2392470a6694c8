"""Any Keras model from [B,context,H,W,C] to [B,n,H,W,C] will do. This one also runs as

python main.py --model=examples.keras_model:build
"""

import keras
from keras import layers

import foreframe


def build(layout: foreframe.Layout) -> keras.Model:
    """Reads the whole context, and predicts one frame."""
    return keras.Sequential(
        [
            keras.Input((layout.context, layout.height, layout.width, layout.channels)),
            layers.Conv3D(16, (layout.context, 1, 1)),
            layers.Conv3D(16, (1, 5, 5), padding="same"),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.Dense(layout.channels),
        ]
    )


if __name__ == "__main__":
    model = build(foreframe.Layout(context=3, horizon=2, height=16, width=16, channels=1))
    foreframe.train(run="trained/keras", model=model, context=3, horizon=2, height=16, width=16, steps=20)
    # A model of stock layers is stored with its run.
    print("Step:", foreframe.load("trained/keras", checkpoint="latest").step)
