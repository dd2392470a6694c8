"""A conditioned run as a Gymnasium environment, so that existing agents can learn inside it."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np

from foreframe.data.values import offsets
from foreframe.inference.context import Context
from foreframe.inference.plans import require_actions
from foreframe.inference.trained import Trained
from foreframe.models.forecast import Forecast
from foreframe.utils.clip import Clip
from foreframe.utils.errors import UserError

# The observation that an action led to, and that action -> the reward, or the reward and whether the episode is over.
Reward = Callable[[np.ndarray, np.ndarray], float | tuple[float, bool]]


class Environment(gymnasium.Env):
    """`Run.environment` makes one. Observations are uint8 [H,W,C] for pictures, and else floats in the data's units.

    A generator that draws every frame from its context is started again from its own frames once a horizon has passed.
    """

    def __init__(self, run: Trained, reward: Reward, *, starts: Sequence[Context] | None, steps: int | None) -> None:
        require_actions(run)
        self._run, self._layout, self._reward, self._starts = run, run.config.layout, reward, starts
        self._steps = self._layout.horizon if steps is None else steps
        if self._steps < 1:
            raise UserError(f"An episode needs at least 1 step, got {steps}.")
        if starts is None:
            self._source = run.source()
        elif len({start.clip.frames.shape for start in starts}) > 1:
            raise UserError("The starts differ in size. Make an environment for each size.")
        self._low, self._high, _ = np.array(run.action_scaling.vector_ranges, "float32")
        self.action_space = gymnasium.spaces.Box(self._low, self._high)
        first = self._observed(self._start()[0].frames[0, -1])
        low, high = (0, 255) if self._layout.bounded else (-np.inf, np.inf)
        self.observation_space = gymnasium.spaces.Box(low, high, first.shape, first.dtype.type)
        self._forecast: Forecast | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Begins at a context that is drawn at random, and returns its last frame."""
        super().reset(seed=seed)
        self._context, self._words = self._start()
        self._taken = 0
        self._begin_forecast()
        return self._observed(self._context.frames[0, -1]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Predicts one frame. An action beyond the range of the training actions is clipped to it."""
        if self._forecast is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if np.shape(action) != self._low.shape or not np.isfinite(action).all():
            raise UserError(f"An action must be {len(self._low)} finite numbers, got {action!r}.")
        action = np.clip(action, self._low, self._high).astype("float32")
        if self._run.forecaster.generator.open_loop and self._forecast.lead == self._layout.horizon:
            self._begin_forecast()
        frame = self._forecast.advance(action)[0, 0]
        self._context = _advanced(self._context, frame, action)
        self._taken += 1
        observation = self._observed(frame)
        outcome = self._reward(observation, action)
        reward, over = outcome if isinstance(outcome, tuple) else (outcome, False)
        return observation, float(reward), bool(over), self._taken >= self._steps, {}

    def _start(self) -> tuple[Clip, np.ndarray | None]:
        """A context, with the actions between its frames if they are known, and its words."""
        layout = self._layout
        if self._starts is None:
            clip = self._source.training_clips([int(self.np_random.integers(2**40))], seed=0).context(layout.context)
            actions, said = np.split(np.asarray(clip.vectors)[:, : layout.context], [layout.vectors], axis=2)
            clip, words = clip._replace(vectors=actions), said[:, 0] if layout.worded else None
        else:
            start = self._starts[int(self.np_random.integers(len(self._starts)))]
            clip, words = start.clip, start.words
        # No action leads to the first frame.
        return clip._replace(vectors=None if clip.vectors is None else clip.vectors[:, 1:]), words

    def _begin_forecast(self) -> None:
        seed = int(self.np_random.integers(2**31))
        self._forecast = Forecast(self._run.forecaster, self._context, samples=1, seed=seed, words=self._words)

    def _observed(self, frame: np.ndarray) -> np.ndarray:
        """Missing cells are 0."""
        frame = np.nan_to_num(offsets.restored(frame, self._run.config.grid))
        if self._layout.bounded:
            return (255 * frame.clip(0, 1)).round().astype("uint8")
        return frame[0, 0] if self._layout.kind == "series" else frame


def _advanced(context: Clip, frame: np.ndarray, action: np.ndarray) -> Clip:
    """The context of one row, a step later."""

    def pushed(rows: np.ndarray | None, newest: np.ndarray) -> np.ndarray:
        known = newest[None, None] if rows is None else np.concatenate([rows, newest[None, None]], axis=1)
        return known[:, -context.frames.shape[1] :].astype("float32")

    mask = None if context.mask is None else pushed(context.mask, np.isfinite(frame))
    return Clip(pushed(context.frames, np.nan_to_num(frame)), mask, pushed(context.vectors, action))
