"""Networks, objective and optimisers, behind the one method that the training loop calls."""

import pkgutil
from collections.abc import Callable

import keras
import tensorflow as tf

from foreframe.models import OBJECTIVES, noise
from foreframe.models.backends.tensorflow.replicas import Replicas
from foreframe.models.layers import named_weights
from foreframe.models.objectives import Comparison, Objective
from foreframe.models.optimizer import Adam, assign
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions
from foreframe.models.rollout import Rollout, build_generator
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.schedules import WarmUp
from foreframe.utils.smoothing import KernelSmoothing, annealed_sigma


class Learner:
    """Noise, learning rate and sigma are functions of the seed and the step; `state` is everything else."""

    def __init__(
        self,
        layout: Layout,
        networks: ModelOptions,
        loss: LossOptions,
        optimizer: OptimizerOptions,
        *,
        seed: int,
        replicas: Replicas | None = None,
    ) -> None:
        self._layout, self._networks, self._loss, self._seed = layout, networks, loss, seed
        self._replicas = replicas or Replicas()
        self.smoothing = KernelSmoothing(
            loss.kernel,
            temporal_radius=loss.temporal_radius,
            spatial_radius=loss.spatial_radius,
            past_only=loss.past_only,
        )
        self._schedule = WarmUp(
            optimizer.lr,
            optimizer.warmup,
            optimizer.lr_decay_steps,
            optimizer.lr_decay_rate,
            staircase=optimizer.lr_staircase,
            power=optimizer.warmup_power,
            cosine=optimizer.lr_cosine,
        )
        keras.utils.set_random_seed(seed)
        with self._replicas.strategy.scope():
            self.generator = build_generator(layout, networks)
            self._objectives: list[Objective] = [
                pkgutil.resolve_name(OBJECTIVES[term])(layout, loss, networks) for term in loss.terms
            ]
            players = {"generator": named_weights(self.generator, "generator"), "critics": {}}
            for objective in self._objectives:
                for name, critic in objective.critics.items():
                    players["critics"] |= named_weights(critic, f"critic_{name}")
            scaling = networks.precision == "mixed_float16"
            self._optimizers = {
                player: Adam(weights, optimizer, loss_scaling=scaling) for player, weights in players.items() if weights
            }
        self.weights = {name: w.value for weights in players.values() for name, w in weights.items()}
        self.state: dict[str, tf.Variable] = self.weights | {
            f"adam_{player}/{name}": variable
            for player, adam in self._optimizers.items()
            for name, variable in adam.state.items()
        }
        self.compiled_step = tf.function(
            lambda clip, step: self._replicas.run(self._step, clip, step),
            jit_compile=networks.xla or None,
            autograph=False,
        )

    def update(self, clip: Clip, step: int) -> dict[str, float]:
        """Takes step number `step` (from 1) on this process's rows of the batch.

        Raises FloatingPointError, with the weights as they were, if a loss or gradient is not finite.
        """
        healthy, metrics = self.compiled_step(clip, tf.constant(step, tf.int32))
        if not healthy:
            raise FloatingPointError(f"The loss or its gradient is not finite at step {step}")
        return {name: float(value) for name, value in metrics.items()}

    def sigma(self, step: Tensor) -> Tensor:
        loss = self._loss
        initial = 0.0 if loss.kernel == "none" else loss.init_sigma
        return annealed_sigma(step, initial=initial, rate=loss.sigma_decay_rate, period=loss.sigma_decay_steps)

    def _step(self, clip: Clip, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        rate, sigma = self._schedule(step - 1), self.sigma(step)
        adam, critics = self._optimizers["generator"], self._optimizers.get("critics")
        real = self.smoothing(clip.frames, sigma, clip.mask)
        metrics: dict[str, Tensor] = {}
        healthy = tf.constant(True)

        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(adam.weights)
            # The critics' update leaves the generator alone, so both players can share its encoder pass.
            rollout = Rollout(self.generator, clip, teacher_forced=self._networks.teacher_forcing)

            def draw(number: int) -> Tensor:
                future = rollout.draw(self._noise(clip, step, number))
                whole = tf.concat([clip.frames[:, : self._layout.context], future], axis=1)
                return self.smoothing(whole, sigma, clip.mask)

            samples = max(objective.samples for objective in self._objectives)
            fakes = [draw(number) for number in range(samples)]
            if critics:
                with tape.stop_recording():
                    restore = self._snapshot(critics)
                    shown = fakes[0] if self._loss.shared_pass else draw(samples)
                    healthy, metrics = self._update_critics(critics, real, shown, rate=rate)
            clips = Comparison(real, fakes, self._replicas.gather)
            losses = [objective.generator_loss(clips) for objective in self._objectives]
            # A failure of the critics must keep the generator from moving too.
            loss = tf.add_n([loss.value for loss in losses]) + tf.where(healthy, 0.0, float("nan"))

        healthy, norm = adam.minimise(loss, tape, rate=rate, replicas=self._replicas)
        if critics:
            tf.cond(healthy, lambda: None, restore)
        metrics |= {"loss": loss} | {name: value for part in losses for name, value in part.metrics.items()}
        metrics = dict(zip(metrics, self._replicas.mean(list(metrics.values())), strict=True))
        return healthy, metrics | {"lr": rate, "sigma": sigma, "gradient_norm": norm}

    def _update_critics(
        self, adam: Adam, real: Tensor, fake: Tensor, *, rate: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        clips = Comparison(real, [tf.stop_gradient(fake)], self._replicas.gather)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(adam.weights)
            losses = [objective.critic_loss(clips) for objective in self._objectives if objective.critics]
            loss = tf.add_n([loss.value for loss in losses])
        update = adam.minimise(loss, tape, rate=rate, replicas=self._replicas)
        return update.healthy, {name: value for part in losses for name, value in part.metrics.items()}

    def _noise(self, clip: Clip, step: Tensor, number: int) -> Tensor:
        """Drawn for the global batch, so that a clip gets the same noise on whichever device it lands."""
        rows, _, height, width, _ = clip.frames.shape
        shape = (rows * self._replicas.count, self._layout.horizon, *self.generator.noise_shape(height, width))
        return self._replicas.share(noise.normal(shape, noise.key(self._seed, noise.TRAINING, step, number)))

    @staticmethod
    def _snapshot(adam: Adam) -> Callable[[], None]:
        """Returns a function that puts a player back as it is now."""
        saved = [(variable, tf.identity(variable)) for variable in (*adam.weights, *adam.state.values())]

        def restore() -> None:
            for variable, value in saved:
                assign(variable, value)

        return restore
