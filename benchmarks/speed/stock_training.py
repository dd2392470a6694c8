"""A training step as the Keras guides write it for each backend, for the baselines in stock layers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras

from foreframe.utils.clip import Tensor


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` or `tf.function`."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    import tensorflow as tf

    return tf.function(function, autograph=False)


def with_grappler(function: Callable[..., Any]) -> Callable[..., Any]:
    """Foreframe switches TensorFlow's graph optimisations off. A baseline keeps them, as it would by itself."""
    import tensorflow as tf

    def optimised(*inputs: Any) -> Any:
        ours = tf.config.optimizer.get_experimental_options()
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": True, "disable_meta_optimizer": False})
        try:
            return function(*inputs)
        finally:
            tf.config.optimizer.set_experimental_options(ours)

    return optimised


class Player(NamedTuple):
    """The generator or the critics: weights, their loss as a function of the step's inputs, and their optimiser."""

    weights: list[keras.Variable]
    loss: Callable[..., Tensor]
    optimizer: keras.optimizers.Optimizer


class StockTraining:
    """A step that updates each player, one after another."""

    def __init__(self, *players: Player) -> None:
        self._players = players
        for player in players:
            player.optimizer.build(player.weights)

    def step(self, *inputs: Tensor) -> list[Tensor]:
        """One step on TensorFlow. Returns each player's loss."""
        import tensorflow as tf

        losses = []
        for weights, loss, optimizer in self._players:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch([weight.value for weight in weights])
                losses.append(loss(*inputs))
            optimizer.apply(tape.gradient(losses[-1], weights), weights)
        return losses

    def compile(self) -> Callable[..., list[Tensor]]:
        """The step, compiled for the backend in use."""
        if keras.backend.backend() != "jax":
            return with_grappler(compiled(self.step))
        import jax

        step = jax.jit(self._stateless_step, donate_argnums=0)
        state = [
            ([weight.value for weight in player.weights], [slot.value for slot in player.optimizer.variables])
            for player in self._players
        ]

        def run(*inputs: Tensor) -> list[Tensor]:
            state[:], losses = step(state, inputs)
            return losses

        return run

    def _stateless_step(self, state: list[Any], inputs: tuple[Tensor, ...]) -> tuple[list[Any], list[Tensor]]:
        import jax

        def loss_of(own: list[Tensor], turn: int) -> Tensor:
            values = [own if index == turn else weights for index, (weights, _) in enumerate(state)]
            pairs = zip(self._players, values, strict=True)
            with keras.StatelessScope([pair for one, found in pairs for pair in zip(one.weights, found, strict=True)]):
                return self._players[turn].loss(*inputs)

        losses = []
        for turn, player in enumerate(self._players):
            weights, slots = state[turn]
            loss, gradients = jax.value_and_grad(loss_of)(weights, turn)
            state[turn] = player.optimizer.stateless_apply(slots, gradients, weights)
            losses.append(loss)
        return state, losses
