"""Acting with a run: plans, and a controller that makes a new one at every step."""

import collections
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foreframe.utils.errors import UserError

if TYPE_CHECKING:
    from foreframe.api import Run


class Plan(NamedTuple):
    """What `Run.plan` found for each of N sequences, in the data's units."""

    actions: np.ndarray  # [N,horizon,A]. Row 0 leads to the first predicted frame.
    frames: np.ndarray  # [N,samples,horizon,H,W,C], the futures that are expected under them.
    costs: np.ndarray  # [N]


class Controller:
    """Model-predictive control of one episode: it plans from each new frame, beginning with the rest of its last plan.

    With `every`, it follows a plan for that many steps before it makes the next. `before` is the action that led to
    the first frame, such as a robot's pose; without it, the first plan may begin with a jump. The other keywords are
    those of `Run.plan`, such as `goal` or `cost`, and `horizon`.
    """

    def __init__(self, run: "Run", *, every: int = 1, before: np.ndarray | None = None, **planning: Any) -> None:
        if not 1 <= every <= (horizon := planning.get("horizon") or run.layout.horizon):
            raise UserError(f"every must be from 1 to the horizon, {horizon}, got {every}.")
        self.plan: Plan | None = None  # The newest.
        self._run, self._seed = run, planning.pop("seed", run.settings["seed"])
        self._planning, self._every, self._steps = planning, every, 0
        self._frames: collections.deque[np.ndarray] = collections.deque(maxlen=run.layout.context)
        self._actions: collections.deque[np.ndarray] = collections.deque(maxlen=run.layout.context - 1)
        if before is not None:
            _push(self._actions, np.array(before, "float32"))

    def act(self, frame: np.ndarray) -> np.ndarray:
        """The action [A] to take, given the frame [H,W,C], or values [D], that the last one led to."""
        _push(self._frames, np.array(frame))
        if self.plan is None or self._steps % self._every == 0:
            self.plan = self._run.plan(
                np.stack(self._frames),
                conditioning=np.stack(self._actions)[None] if self._actions else None,
                guess=self.plan and self.plan.actions[:, self._every :],
                seed=(self._seed + self._steps) % 2**31,
                **self._planning,
            )
        action = self.plan.actions[0, self._steps % self._every]
        self._steps += 1
        _push(self._actions, action)
        return action.copy()


def _push(history: collections.deque[np.ndarray], newest: np.ndarray) -> None:
    """The first entry also stands for all those before it."""
    history.extend([newest] * (1 if history else history.maxlen or 0))
