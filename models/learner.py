"""The training step, as a pure function of state, clip and step number, and the variables that it runs on."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from foreframe.models import backends, components, noise
from foreframe.models.backends.base import Replicas, Tensors
from foreframe.models.generators.base import Training
from foreframe.models.layers import named_weights
from foreframe.models.objectives import Batch, Comparison, Loss, Objective
from foreframe.models.optimizer import Adam
from foreframe.models.options import LossOptions, ModelOptions, OptimizerOptions, Term
from foreframe.models.rollout import build_generator
from foreframe.utils.clip import Clip, Layout, Tensor
from foreframe.utils.errors import UserError
from foreframe.utils.quiet import without_start_up_messages
from foreframe.utils.schedules import WarmUp
from foreframe.utils.smoothing import KernelSmoothing, annealed_sigma

# In the step's state but in no checkpoint: 1 once a step has failed, which makes all later ones do nothing.
# So the host need not look at one step before it starts the next.
_HALTED = "halted"
_SCHEDULE_CHANGE = "schedule_change"  # Not in checkpoints either: the arguments of `change_schedule`.
_TESTED_UNDER_XLA = ("latent_flow", "tracks")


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
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """`extra` holds the flags that the generator and the objectives declare for themselves."""
        self._loss, self._seed = loss, seed
        self.replicas = replicas or backends.active().replicas()
        self.smoothing = KernelSmoothing(
            loss.kernel,
            temporal_radius=loss.temporal_radius,
            spatial_radius=loss.spatial_radius,
            past_only=loss.past_only,
            matmul=backends.active().exact_matmul,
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
        with without_start_up_messages():  # Under JAX too, this imports TensorFlow if it is installed.
            keras.utils.set_random_seed(seed)
        with self.replicas.scope():
            self.generator = build_generator(layout, networks, extra)
            self._objectives: dict[Term, Objective] = {}
            for term in loss.weighted_terms:
                kind = components.objective_class(term.name)
                self._objectives[term] = kind(layout, components.own_options(kind, loss, extra), networks)
            generator, critics = named_weights(self.generator, "generator"), self._critic_weights(layout)
            if not any(weight.trainable for weight in generator.values()):
                raise UserError(f"--model={networks.model} has no weights to train.")
            scaling = networks.precision == "mixed_float16"
            self._adam = Adam(generator, optimizer, loss_scaling=scaling, prefix="adam_generator")
            self._critic_adam = None
            if critics:
                self._critic_adam = Adam(critics, optimizer, loss_scaling=scaling, prefix="adam_critics")
            self._halted = keras.Variable(0.0, dtype="float32", trainable=False)
            change = [0, 1, optimizer.lr_decay_steps, optimizer.lr_decay_steps]
            self._schedule_change = keras.Variable(np.array(change), dtype="float32", trainable=False)

        self.weights: dict[str, keras.Variable] = generator | critics
        stored = {id(weight) for weight in generator.values()}
        self._layer_seeds = [one for one in self.generator.variables if id(one) not in stored and "seed" in one.name]
        self.state = self.weights | self._adam.variables | (self._critic_adam.variables if self._critic_adam else {})
        transient = {_HALTED: self._halted, _SCHEDULE_CHANGE: self._schedule_change}
        # Other generators and objectives may use operations that XLA lacks. On a CPU it is far slower.
        tested = networks.model in _TESTED_UNDER_XLA and loss.objective == "patch_energy"
        suits_xla = tested and self.replicas.count == 1 and backends.active().has_accelerator()
        xla = suits_xla if networks.xla is None else networks.xla
        self._run = self.replicas.compile_step(self.step, self.state | transient, xla=xla)

    def _critic_weights(self, layout: Layout) -> dict[str, keras.Variable]:
        weights: dict[str, keras.Variable] = {}
        for objective in self._objectives.values():
            for name, critic in objective.critics.items():
                if not critic.weights:  # Keras's own layers make theirs when they are first called.
                    critic(
                        ops.zeros((1, layout.context + layout.horizon, layout.height, layout.width, layout.channels))
                    )
                found = named_weights(critic, f"critic_{name}")
                if found.keys() & weights.keys():
                    raise UserError(f"Two terms of --objective have a critic called {name!r}. Rename one.")
                weights |= found
        return weights

    def launch(self, placed: Any, step: int) -> "Launched":
        """Starts step number `step` (from 1) on a batch from `replicas.place`, without waiting for its end."""
        return Launched(step, self._run(placed, step), self.replicas)

    def update(self, clip: Clip, step: int) -> dict[str, float]:
        """Takes a step on this process's rows of a NumPy batch, waits for it, and returns its metrics.

        Raises FloatingPointError, with the state as it was, if a loss or gradient is not finite.
        """
        launched = self.launch(self.replicas.place(clip), step)
        if not launched.succeeded():
            self._halted.assign(0.0)
            raise FloatingPointError(f"The loss or its gradient is not finite at step {step}")
        return launched.metrics()

    def change_schedule(self, *, step: int, ramp: int, before: int, after: int) -> None:
        """Changes the learning rate's decay period from `before` to `after`, over the `ramp` steps after `step`."""
        self._schedule_change.assign(np.array([step, ramp, before, after], "float32"))

    def _rate(self, done: Tensor, change: Tensor | None) -> Tensor:
        if change is None:
            return self._schedule(done)
        step, ramp, before, after = ops.unstack(change)
        share = ops.clip((ops.cast(done, "float32") + 1 - step) / ramp, 0.0, 1.0)
        old, new = self._schedule(done, before), self._schedule(done, after)
        return ops.where(share < 1, old + share * (new - old), new)

    def sigma(self, step: Tensor) -> Tensor:
        """The width of the smoothing at a step."""
        loss = self._loss
        initial = 0.0 if loss.kernel == "none" else loss.init_sigma
        return annealed_sigma(step, initial=initial, rate=loss.sigma_decay_rate, period=loss.sigma_decay_steps)

    def step(self, state: Tensors, clip: Clip, number: Tensor) -> tuple[Tensors, Tensors]:
        """The next state and the step's metrics. `state` has a tensor for each name of `self.state`.

        The critics, if any, take their update first. If either update fails, the state is returned unchanged.
        """
        rate, sigma = self._rate(number - 1, state.get(_SCHEDULE_CHANGE)), self.sigma(number)

        def generator_loss(state: Tensors) -> tuple[Tensor, Any]:
            batch = Batch(
                self.generator,
                clip,
                step=number,
                seed=self._seed,
                samples=max(objective.samples for objective in self._objectives.values()),
                smoothing=self.smoothing,
                sigma=sigma,
                replicas=self.replicas,
            )
            statistics: Tensors = {}
            changed, healthy, critic_metrics = {}, ops.convert_to_tensor(True), {}
            if self._critic_adam:
                with self._generating(state, clip, number, statistics):
                    clips = batch.comparison_for_critics(shared=self._loss.shared_pass)
                changed, healthy, critic_metrics = backends.active().without_gradient(
                    lambda: self._update_critics(state, clips, rate)
                )
            with self._generating(state | changed, clip, number, statistics):
                loss = _weighted_sum(
                    {t: objective.loss(self.generator, batch) for t, objective in self._objectives.items()}
                )
                value = sum(self.generator.losses, loss.value)
            if statistics:
                changed |= zip(statistics, self.replicas.mean(list(statistics.values())), strict=True)
            return value, (changed, healthy, critic_metrics | {"loss": value} | loss.metrics)

        gradient, (changed, critics_healthy, metrics) = self._adam.gradient(generator_loss, state, self.replicas)
        healthy = gradient.healthy & critics_healthy & ops.equal(state.get(_HALTED, 0.0), 0.0)
        changed = {name: ops.where(healthy, value, state[name]) for name, value in changed.items()}
        changed |= self._adam.update(state, gradient, rate=rate, allowed=healthy)
        halted = {_HALTED: 1 - ops.cast(healthy, "float32")}

        names = sorted(metrics)
        means = self.replicas.mean([ops.cast(metrics[name], "float32") for name in names])
        metrics = dict(zip(names, means, strict=True)) | {"lr": rate, "sigma": sigma, "gradient_norm": gradient.norm}
        return state | changed | halted, metrics | halted

    def _update_critics(self, state: Tensors, clips: Comparison, rate: Tensor) -> tuple[Tensors, Tensor, Tensors]:
        """The critics' new weights and optimiser state, whether the run can go on, and their metrics."""
        assert self._critic_adam

        def critic_loss(state: Tensors) -> tuple[Tensor, Tensors]:
            with self._bound(state):
                losses = [one.critic_loss(clips) for one in self._objectives.values() if one.critics]
            metrics = {name: value for loss in losses for name, value in loss.metrics.items()}
            return sum(loss.value for loss in losses), metrics

        gradient, metrics = self._critic_adam.gradient(critic_loss, state, self.replicas)
        changed = self._critic_adam.update(state, gradient, rate=rate, allowed=gradient.healthy)
        return changed, gradient.healthy, metrics

    @contextlib.contextmanager
    def _generating(self, state: Tensors, clip: Clip, number: Tensor, statistics: Tensors) -> Iterator[None]:
        """As `_bound`, with the generator in training. What it assigns, such as running means, goes to `statistics`.

        The seeds of its layers depend on the step and the replica alone.
        """
        pairs = [(weight, state[name]) for name, weight in self.weights.items()]
        for place, seed in enumerate(self._layer_seeds):
            replica = self.replicas.shard(ops.arange(self.replicas.count, dtype="int32"))[0]
            key = noise.key(self._seed, noise.LAYERS, number, replica, place, 0)
            pairs.append((seed, ops.cast(key & (2**31 - 1), seed.dtype)))
        training = Training(number, clip.frames[:, self.generator.layout.context :])
        with keras.StatelessScope(pairs, collect_losses=True) as scope, self.generator.in_training(training):
            fixed = {name: scope.get_current_value(one) for name, one in self.weights.items() if not one.trainable}
            yield
            now = {name: scope.get_current_value(self.weights[name]) for name in fixed}
            statistics.update({name: value for name, value in now.items() if value is not fixed[name]})

    def _bound(self, state: Tensors) -> keras.StatelessScope:
        """Within this scope the networks compute with the weights of `state`."""
        return keras.StatelessScope([(weight, state[name]) for name, weight in self.weights.items()])


def _weighted_sum(losses: Mapping[Term, Loss]) -> Loss:
    metrics = {name: value for loss in losses.values() for name, value in loss.metrics.items()}
    return Loss(sum(term.weight * ops.cast(loss.value, "float32") for term, loss in losses.items()), metrics)


class Launched:
    """A step that may still be running. `succeeded` and `metrics` wait for it."""

    def __init__(self, step: int, report: Tensors, replicas: Replicas) -> None:
        self.step, self._report, self._replicas = step, report, replicas

    def is_ready(self) -> bool:
        """Whether the step is known to have ended."""
        return self._replicas.is_ready(self._report[_HALTED])

    def succeeded(self) -> bool:
        """False if this step, or one before it, met a loss or gradient that was not finite."""
        return not float(self._report[_HALTED])

    def metrics(self) -> dict[str, float]:
        """The loss, the objectives' own metrics, and the step's learning rate, sigma and gradient norm."""
        return {name: float(value) for name, value in self._report.items() if name != _HALTED}
