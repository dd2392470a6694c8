"""Planning with a trained run: reading the contexts and goals, and searching for each."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.config.request import Request
from foreframe.config.settings import READER_FLAGS
from foreframe.data.arrays.array_files import open_arrays
from foreframe.data.options import MAX_VALUES
from foreframe.inference.context import Context
from foreframe.inference.contexts import Contexts
from foreframe.inference.prediction import Prediction
from foreframe.inference.trained import Trained
from foreframe.models.backends import memory_advice
from foreframe.utils.clip import Layout
from foreframe.utils.errors import UserError
from foreframe.utils.scaling import with_gaps

_MEMORY_FLAGS = "--candidates, --samples or --horizon"


class Found(NamedTuple):
    """The plan for one sequence."""

    actions: np.ndarray  # [horizon,A], in the data's units. Row 0 leads to the first predicted frame.
    expected: Prediction
    cost: float
    goal: np.ndarray | None  # [H,W,C]


class Plans:
    """The plans that a request asks for, toward its --goal or under `cost`. Each is found as it is iterated over."""

    def __init__(
        self,
        run: Trained,
        request: Request,
        *,
        cost: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        guess: np.ndarray | None = None,
    ) -> None:
        layout, use = run.config.layout, request.use
        require_actions(run)
        has_goal = bool(use.goal) or "goal" in request.arrays
        if has_goal == (cost is not None):
            raise UserError("A plan needs --goal, the frame to reach; from Python, either a goal or a cost.")
        self._run, self._request, self._cost = run, request, cost
        self.horizon: int = request.flags.get("horizon", layout.horizon)
        frames = use.candidates * request.value("samples") * self.horizon
        if (size := frames * layout.height * layout.width * layout.channels) > MAX_VALUES:
            raise UserError(f"A round would draw {size:,} values, over {MAX_VALUES:,}. Lower {_MEMORY_FLAGS}.")
        contexts = Contexts(run, request, horizon=0, needs_conditioning=False)
        self._contexts, self.notes = list(contexts), contexts.notes
        self.count = len(self._contexts)
        self._goals = _goals(run, request, self.count) if has_goal else [None] * self.count
        self._guess = None if guess is None else _checked_guess(guess, (self.count, self.horizon, layout.vectors))
        if layout.context > 1 and any(context.clip.vectors is None for context in self._contexts):
            self.notes.append(
                "The actions between the input's frames are not known, and are taken to be the plan's first. "
                f"--conditioning=FILE.npy gives them, as {[self.count, layout.context - 1, layout.vectors]}."
            )

    def __iter__(self) -> Iterator[Found]:
        forecaster, request, use = self._run.forecaster, self._request, self._request.use
        from foreframe.models import planning  # It imports Keras, whose backend had to be chosen first.

        scaling = self._run.action_scaling
        search = planning.Search(self.horizon, use.candidates, use.rounds, request.value("samples"))
        for number, (context, goal) in enumerate(zip(self._contexts, self._goals, strict=True)):
            clip = context.clip
            if goal is not None and goal.shape != clip.frames.shape[2:]:
                raise UserError(f"The goal is {goal.shape}, and the frames of {context.name} {clip.frames.shape[2:]}.")
            aim = goal
            if goal is not None and self._run.config.layout.bounded:
                aim = planning.tinted_like(clip.frames[0, -1], goal)
            # No action leads to the first frame.
            past = None if clip.vectors is None or clip.frames.shape[1] == 1 else clip.vectors[:, 1:]
            with memory_advice(_MEMORY_FLAGS):
                actions, futures, cost = planning.best_actions(
                    forecaster,
                    clip._replace(vectors=past),
                    self._own_cost(context) if aim is None else planning.distance_from(aim, scaling),
                    prior=planning.ActionPrior(scaling, None if past is None else past[0, -1]),
                    search=search,
                    seed=self._run.seed_of(request),
                    guess=None if self._guess is None else self._guess[number],
                    words=context.words,
                )
            expected = Prediction(context, context.restored(with_gaps(futures[None], clip.mask)[0]))
            yield Found(actions, expected, cost, None if goal is None else context.restored(goal))

    def _own_cost(self, context: Context) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """The user's, which takes futures in the data's units."""
        cost = self._cost
        assert cost
        return lambda futures, actions: cost(context.restored(futures), actions)


def require_actions(run: Trained) -> None:
    """Refuses a run that cannot be acted in."""
    if not run.config.layout.vectors or run.config.layout.maps or not run.config.actions:
        raise UserError(f"{run.folder} was not trained on actions alone, so it cannot plan or act. See --conditioned.")


def _checked_guess(guess: np.ndarray, most: tuple[int, int, int]) -> np.ndarray:
    guess = np.asarray(guess, "float32")
    if guess.ndim != 3 or guess.shape[::2] != most[::2] or guess.shape[1] > most[1] or not np.isfinite(guess).all():
        raise UserError(f"The guess must be finite, of the shape {most} or with fewer steps, got {guess.shape}.")
    return guess


def _goals(run: Trained, request: Request, count: int) -> list[np.ndarray | None]:
    """A frame [H,W,C] for each of `count` contexts: the last of each sequence of --goal, resized as they are."""
    path, frames, layout = request.use.goal, request.arrays.get("goal"), run.config.layout
    if path and path.lower().endswith(".npy") and Path(path).is_file():
        frames = np.asarray(next(iter(open_arrays(Path(path), run.config.settings.data).values()))[...])
    # A goal may be out of reach, and no network sees it.
    flags: dict[str, Any] = {"any_range": True, "any_spacing": request.use.any_spacing}
    if frames is None:
        flags |= {name: request.flags[name] for name in request.flags.keys() & READER_FLAGS - {"conditioning"}}
        reading = Request(job="plan", flags=flags | {"input": path})
    else:
        reading = Request(job="plan", flags=flags, arrays={"input": _as_sequences(frames, layout)})
    one_frame = dataclasses.replace(layout, context=1, vectors=0, maps=0, classes=0, text=False)
    found = Contexts(run, reading, horizon=0, layout=one_frame)
    goals = [np.where(np.asarray(one.clip.mask) > 0, one.clip.frames, np.nan)[0, 0] for one in found]
    if len(goals) not in (1, count):
        raise UserError(f"--goal holds {len(goals)} goals, for {count} sequences. Give one, or one for each.")
    if any(np.isnan(goal).all() for goal in goals):
        raise UserError("Every value of the goal is missing.")
    return [goals[number % len(goals)] for number in range(count)]


def _as_sequences(frames: np.ndarray, layout: Layout) -> np.ndarray:
    """An array of one frame, or of one for each context, as sequences of one frame."""
    rank, words = (1, "[D] or [N,D]") if layout.kind == "series" else (3, "[H,W,C] or [N,H,W,C]")
    if layout.kind != "series" and frames.ndim == 2:
        frames = frames[..., None]
    if frames.ndim not in (rank, rank + 1):
        raise UserError(f"An array for --goal must be {words}, got {frames.shape}.")
    return frames.reshape(-1, 1, *frames.shape[-rank:])
