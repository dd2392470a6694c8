"""The published method from stock Keras layers, with broadcast costs and a dense 3D kernel.

It is the baseline of the speed benchmark, and the tests hold Foreframe's outputs and gradients to it.
"""

import keras
import tensorflow as tf
from keras import layers, ops

from foreframe.utils.clip import Tensor


def _gate(u: Tensor) -> Tensor:
    return ops.clip(0.2 * u + 0.5, 0, 1)


def _lstm(x: Tensor, filters: int, size: int, name: str, *, stride: int = 1, bias: bool = False) -> Tensor:
    options = {"recurrent_activation": _gate, "use_bias": bias, "return_sequences": True, "name": name}
    return layers.LayerNormalization(name=f"{name}_norm")(
        layers.ConvLSTM2D(filters, size, stride, "same", **options)(x)
    )


def _per_frame(layer: layers.Layer, x: Tensor) -> Tensor:
    images = layer(ops.reshape(x, (-1, *x.shape[2:])))
    return ops.reshape(images, (-1, x.shape[1], *images.shape[1:]))


class Generator:
    """Layers bear the names of Foreframe's. Frame sides must be multiples of 16."""

    def __init__(self, frame: tuple[int, int, int], *, unit: int = 8, noise: int = 128) -> None:
        features = [keras.Input((None, *frame))]
        for level, size in enumerate((6, 6, 5, 5)):
            features.append(_lstm(features[-1], unit * 4 << level, size, f"encoder{level}", stride=2))
        self.encoder = keras.Model(features[0], features[1:])

        inputs = [keras.Input(feature.shape[1:]) for feature in features]
        z = keras.Input((*features[-1].shape[1:-1], noise))
        x = ops.concatenate([inputs[-1], z], axis=-1)
        for level, (up, up_size, filters, size) in enumerate(
            ((32, 2, 16, 4), (16, 4, 8, 6), (8, 6, 4, 8), (2, 6, 1, 8))
        ):
            enlarge = layers.Conv2DTranspose(up * unit, up_size, 2, "same", activation="tanh", use_bias=False)
            x = layers.LayerNormalization(name=f"ups{level}_norm")(_Frames(enlarge, name=f"ups{level}")(x))
            x = _lstm(
                ops.concatenate([inputs[-2 - level], x], axis=-1),
                filters * unit,
                size,
                f"decoder{level}",
                bias=level > 1,
            )
        out = layers.Conv2DTranspose(frame[-1], 8, 1, "same", activation="sigmoid", use_bias=False)
        self.decoder = keras.Model([*inputs, z], _Frames(out, name="out")(x))
        self.weights = self.encoder.trainable_weights + self.decoder.trainable_weights

    def teacher_forced(self, frames: Tensor, noise: Tensor) -> Tensor:
        """The last `noise.shape[1]` frames, each from the real ones before it."""
        features = [frames[:, :-1], *self.encoder(frames[:, :-1])]
        return self.decoder([*(feature[:, -noise.shape[1] :] for feature in features), noise])

    def forecast(self, context: Tensor, noise: Tensor) -> Tensor:
        """As the authors' code does it: the whole past is encoded again for every frame."""
        for lead in range(noise.shape[1]):
            features = [feature[:, -1:] for feature in (context, *self.encoder(context))]
            context = ops.concatenate([context, self.decoder([*features, noise[:, lead : lead + 1]])], axis=1)
        return context


class _Frames(layers.Layer):
    def __init__(self, layer: layers.Layer, name: str | None = None) -> None:
        super().__init__(name=name)
        self.layer = layer

    def build(self, shape: tuple[int, ...]) -> None:
        self.layer.build((None, *shape[2:]))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *shape[:2], *self.layer.compute_output_shape((None, *shape[2:]))[1:]

    def call(self, x: Tensor) -> Tensor:
        return _per_frame(self.layer, x)


def critic(frame: tuple[int, int, int], *, unit: int = 8, outputs: int = 8) -> keras.Model:
    """Call it without `training`, which leaves its batch norms affine."""
    x = clips = keras.Input((None, *frame))
    for level in range(3):
        x = _Frames(layers.Conv2D(unit * 4 << level, 5, 2, "same"), name=f"convs{level}")(x)
        x = layers.LeakyReLU(0.3)(layers.BatchNormalization(name=f"norms{level}")(x))
    x = layers.Reshape((-1, x.shape[2] * x.shape[3] * x.shape[4]))(x)
    for level, width in enumerate((8 * unit, 4 * unit)):
        x = layers.LSTM(width, return_sequences=True, name=f"lstms{level}")(x)
        x = layers.BatchNormalization(name=f"norms{3 + level}")(x)
    return keras.Model(clips, layers.LSTM(outputs, "sigmoid", return_sequences=True, name="lstms2")(x))


def smooth(video: Tensor, sigma: float, radius: int = 3) -> Tensor:
    line = tf.nn.softmax(-tf.square(tf.range(-radius, radius + 1, dtype=tf.float32)) / (2 * sigma**2))
    kernel = tf.einsum("a,b,c->abc", line, line, line)[..., None, None]
    planes = tf.reshape(tf.transpose(video, (0, 4, 1, 2, 3)), (-1, *video.shape[1:4], 1))
    padded = tf.pad(planes, [[0, 0], *[[radius, radius]] * 3, [0, 0]], "REFLECT")
    blurred = tf.nn.conv3d(padded, kernel, (1, 1, 1, 1, 1), "VALID")
    return tf.transpose(tf.reshape(blurred, (video.shape[0], video.shape[4], *video.shape[1:4])), (0, 2, 3, 4, 1))


def transport(cost: Tensor, epsilon: float, iterations: int) -> Tensor:
    rows, columns = (tf.math.log(float(size)) for size in cost.shape)

    def iterate(step: Tensor, _: Tensor, g: Tensor) -> tuple[Tensor, ...]:
        f = -epsilon * (rows + tf.reduce_logsumexp((g - cost) / epsilon, axis=1, keepdims=True))
        return (step + 1, f, -epsilon * (columns + tf.reduce_logsumexp((f - cost) / epsilon, axis=0, keepdims=True)))

    start = 0, tf.zeros_like(cost[:, :1]), tf.zeros_like(cost[:1])
    _, f, g = tf.while_loop(lambda step, *_: step < iterations, iterate, start)
    return tf.reduce_sum(tf.exp((f + g - cost) / epsilon) * cost)


def divergence(
    x: tuple[Tensor, ...], y: tuple[Tensor, ...], *, scale: float, epsilon: float, iterations: int
) -> Tensor:
    """Each side is (clips, h, M)."""

    def value(a: tuple[Tensor, ...], b: tuple[Tensor, ...]) -> Tensor:
        rows, columns = (tf.reshape(side[0], (side[0].shape[0], -1)) for side in (a, b))
        distance = tf.reduce_sum(tf.square(rows[:, None] - columns[None]), axis=2)
        causal = tf.reduce_sum((a[2][:, None, 1:] - a[2][:, None, :-1]) * b[1][None, :, :-1], axis=(2, 3))
        return transport(scale * (distance + causal), epsilon, iterations)

    return 2 * value(x, y) - value(x, x) - value(y, y)


class Trainer:
    """The published alternating updates."""

    def __init__(
        self, frame: tuple[int, int, int], *, context: int, sigma: float = 0, unit: int = 8, noise: int = 128
    ) -> None:
        self.generator = Generator(frame, unit=unit, noise=noise)
        self.h, self.m = critic(frame, unit=unit), critic(frame, unit=unit)
        self._context, self._sigma = context, sigma
        self.players = [self.h.trainable_weights + self.m.trainable_weights, self.generator.weights]
        self.optimizers = [keras.optimizers.Adam(5e-4, 0.5, 0.9) for _ in self.players]
        for optimizer, weights in zip(self.optimizers, self.players, strict=True):
            optimizer.build(weights)

    def step(self, frames: Tensor, critic_noise: Tensor, generator_noise: Tensor) -> tuple[Tensor, Tensor]:
        real, fake = self._blur(frames), self._fake(frames, critic_noise)
        with tf.GradientTape() as tape:
            value, m = self._divergence(real, fake)
            drift = tf.abs(tf.reduce_mean(m[:, 1:] - m[:, :-1], axis=0)) / (tf.math.reduce_std(m, (0, 1)) + 1e-6)
            critic_loss = tf.reduce_sum(drift) / 15 - value
        self.optimizers[0].apply(tape.gradient(critic_loss, self.players[0]), self.players[0])
        with tf.GradientTape() as tape:
            loss, _ = self._divergence(real, self._fake(frames, generator_noise))
        self.optimizers[1].apply(tape.gradient(loss, self.players[1]), self.players[1])
        return critic_loss, loss

    def _blur(self, video: Tensor) -> Tensor:
        return smooth(video, self._sigma) if self._sigma else video

    def _fake(self, frames: Tensor, noise: Tensor) -> Tensor:
        return self._blur(tf.concat([frames[:, : self._context], self.generator.teacher_forced(frames, noise)], axis=1))

    def _divergence(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        x, y = ((clips, self.h(clips), self.m(clips)) for clips in (real, fake))
        return divergence(x, y, scale=1 / 15, epsilon=0.8, iterations=100), x[2]
