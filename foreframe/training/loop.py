"""The training loop. It decides when things happen, and knows no model."""

import collections
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from foreframe.config.settings import RunOptions
from foreframe.training.stopping import Stop, Stopper
from foreframe.training.workers import Team
from foreframe.utils.errors import RunError, UserError

# The host waits for a step only when this many later ones are queued on the device.
_STEPS_AHEAD = 4
# Agreeing on a stop makes GPUs on several nodes wait, so they do it less often.
_STEPS_BETWEEN_POLLS = 10
OnLog = Callable[[dict[str, float]], None] | None  # A user's function that gets each logged line.


class Silent:
    """What the loop calls to record a run. This base class does nothing, which suits every worker but the chief."""

    def advance(self, step: int) -> None:
        """Notes that a step has ended."""

    def record(self, step: int, metrics: dict[str, float], *, review: bool) -> None:
        """Logs a step. With `review`, the weights are those after it, and are validated and drawn."""

    def save(self, step: int) -> None:
        """Writes a checkpoint of the state, which is that after this step."""


class Outcome(NamedTuple):
    """Where and why training ended."""

    step: int
    stop: Stop
    input_share: float  # The share of the time that was spent waiting for batches.
    error: UserError | None = None  # With `Stop.BAD_DATA`, what this worker could not read.


class _BatchBuffer:
    """Buffers the batches up to the next poll, so that a worker whose data fails stays in step until all can stop."""

    def __init__(self, batches: Iterator[Any], count: int) -> None:
        self._batches, self._count = batches, count
        self.held: collections.deque[Any] = collections.deque()
        self.error: UserError | None = None
        self.waited = 0.0

    def fill(self) -> None:
        began = time.monotonic()
        try:
            self.held.extend(itertools.islice(self._batches, self._count - len(self.held)))
        except UserError as error:
            self.error = error
        self.waited += time.monotonic() - began


def run_steps(
    learner: Any,
    batches: Iterator[Any],
    recorder: Silent,
    *,
    done: int,
    options: RunOptions,
    team: Team,
    stopper: Stopper,
    options_at: Callable[[int], RunOptions] | None = None,
) -> Outcome:
    """Trains on placed batches from step `done` until the last step, or until the workers agree to stop.

    A stop adds a checkpoint and nothing else, so the logs of an interrupted run are those of an unbroken one.
    `options_at` gives the options before each step, for a run whose length may change.
    """
    step, stop, began = done, Stop.NO, time.monotonic()
    poll_every = _STEPS_BETWEEN_POLLS if team.size > 1 and team.replicas.asynchronous else 1
    running: collections.deque[Any] = collections.deque()
    buffer = _BatchBuffer(batches, poll_every)
    while not stop and step < (options := options_at(step) if options_at else options).steps:
        if step == done:
            buffer.fill()
            if buffer.error:
                raise buffer.error
        step += 1
        with team.together():
            running.append(learner.launch(buffer.held.popleft(), step))
        buffer.fill()
        if step % poll_every == 0:
            stop = Stop(max(team.poll(Stop.BAD_DATA if buffer.error else stopper.reason())))
        saving = _is_save_step(step, options) or stop
        while running and (saving or len(running) > _STEPS_AHEAD or running[0].is_ready()):
            _finish(running.popleft(), recorder, options, team)
        if saving:
            with team.chief_only():
                recorder.save(step)
    return Outcome(step, stop, buffer.waited / max(time.monotonic() - began, 1e-9), buffer.error)


def _is_save_step(step: int, options: RunOptions) -> bool:
    return step % options.save_every == 0 or step == options.steps


def _finish(launched: Any, recorder: Silent, options: RunOptions, team: Team) -> None:
    """Waits for a step and records it. After one that failed, the state is that of the step before."""
    step = launched.step
    with team.together():
        succeeded = launched.succeeded()
    if not succeeded:
        with team.chief_only():
            recorder.save(step - 1)
        raise RunError(
            f"The loss or its gradient is not finite at step {step}. The state after step {step - 1} is saved. "
            "Try a new --run with a lower --lr or with --clip_norm."
        )
    recorder.advance(step)
    if _is_save_step(step, options) or step == 1 or step % options.log_every == 0:
        with team.chief_only():
            recorder.record(step, launched.metrics(), review=_is_save_step(step, options))
