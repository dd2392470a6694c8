"""The training loop. It decides when things happen, and knows no model."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from foreframe.runs.settings import RunOptions
from foreframe.training.stopping import Stop, Stopper
from foreframe.training.workers import Team
from foreframe.utils.clip import Clip
from foreframe.utils.errors import RunError


class Recorder(Protocol):
    def record(self, step: int, metrics: dict[str, float], *, log: bool, review: bool) -> None: ...

    def save(self, step: int) -> None: ...


class Silent:
    """The recorder of every worker but the chief."""

    def record(self, step: int, metrics: dict[str, float], *, log: bool, review: bool) -> None:
        pass

    def save(self, step: int) -> None:
        pass


class Outcome(NamedTuple):
    step: int
    stop: Stop
    input_share: float  # Of the time, spent waiting for batches.


def run_steps(
    learner: Any,
    batches: Iterator[Clip],
    recorder: Recorder,
    *,
    done: int,
    plan: RunOptions,
    team: Team,
    stopper: Stopper,
) -> Outcome:
    """Trains from step `done` until the plan ends or the workers agree to stop.

    A stop adds a checkpoint and nothing else, so the logs of an interrupted run are those of an unbroken one.
    """
    step, stop, began, waited = done, Stop.NO, time.monotonic(), 0.0
    while step < plan.steps and not stop:
        asked = time.monotonic()
        clip = next(batches)
        waited += time.monotonic() - asked
        try:
            with team.together():
                metrics = learner.update(clip, step + 1)
        except FloatingPointError as error:
            with team.led():
                recorder.save(step)
            raise RunError(
                f"{error}. The state after step {step} is saved. Try a new --run with a lower --lr or with --clip_norm."
            ) from None
        step += 1
        review = step % plan.save_every == 0 or step == plan.steps
        log = review or step == 1 or step % plan.log_every == 0
        with team.led() if log else contextlib.nullcontext():
            recorder.record(step, metrics, log=log, review=review)
        stop = Stop(max(team.poll(stopper.reason())))
        if review or stop:
            with team.led():
                recorder.save(step)
    return Outcome(step, stop, waited / max(time.monotonic() - began, 1e-9))
