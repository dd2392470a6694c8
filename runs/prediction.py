"""Continuing the sequences of an input with a trained run."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from foreframe.models.backends import memory_advice
from foreframe.runs.cases import VALUES_AT_ONCE, check_size
from foreframe.runs.contexts import Context, Contexts
from foreframe.runs.request import Request
from foreframe.runs.trained import MEMORY_FLAGS, Trained
from foreframe.utils.clip import concatenate
from foreframe.utils.errors import UserError

_MOST_FRAMES = 100_000
_SAMPLES_IN_MEAN = 8
_FAR = 2  # Times the trained horizon, beyond which most generators lose the scene.


class Prediction(NamedTuple):
    """The futures of one sequence, in the data's units."""

    context: Context
    samples: np.ndarray  # [S,horizon,H,W,C]


class Predictions:
    """Those that a request asks for. They are computed a batch at a time, as they are iterated over."""

    def __init__(self, run: Trained, request: Request) -> None:
        layout = run.config.layout
        self._run, self._seed, self._batch_size = run, run.seed_of(request), request.value("batch_size")
        self.horizon: int = request.flags.get("horizon", layout.horizon)
        self.mean = request.use.mean
        self.samples: int = request.flags.get("samples", _SAMPLES_IN_MEAN) if self.mean else request.value("samples")
        if self.horizon > _MOST_FRAMES:
            raise UserError(f"--horizon must be at most {_MOST_FRAMES}, got {self.horizon}.")
        check_size(self.samples, self.horizon, (layout.height, layout.width, layout.channels))
        self._contexts = Contexts(run, request, horizon=self.horizon)
        self.count = self._contexts.count
        self.notes = self._contexts.corpus.notes + self._contexts.notes
        if self._contexts.held_back:
            self.notes.append(
                f"The input's last {self.horizon} steps give the future's conditioning; "
                "the context is the frames before them."
            )
        if (
            self.horizon > _FAR * layout.horizon
            and layout.kind != "series"
            and not run.forecaster.generator.stays_stable
        ):
            self.notes.append(
                f"Warning: {run.config.settings.model.model} was trained to predict {layout.horizon} frames, and may "
                f"fall apart long before {self.horizon}. Train with a longer --horizon, or with --preset=video."
            )

    def first(self, count: int) -> Iterator[Prediction]:
        """Those of the first `count` sequences."""
        done, contexts = 0, itertools.islice(self._contexts, count)
        for shape, alike in itertools.groupby(contexts, key=lambda context: context.clip.frames.shape[2:]):
            size = max(1, min(self._batch_size, VALUES_AT_ONCE // check_size(self.samples, self.horizon, shape)))
            while batch := list(itertools.islice(alike, size)):
                clip, numbers = concatenate([context.clip for context in batch]), range(done, done + len(batch))
                forecaster = self._run.forecaster
                with memory_advice(MEMORY_FLAGS):
                    futures = forecaster(clip, numbers, horizon=self.horizon, samples=self.samples, seed=self._seed)
                yield from map(Prediction, batch, futures.mean(axis=1, keepdims=True) if self.mean else futures)
                done += len(batch)


def of_one_size(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
    """Passes predictions on for as long as they fit in one array."""
    shape = None
    for prediction in predictions:
        if prediction.samples.shape != (shape := shape or prediction.samples.shape):
            raise UserError(
                f"{prediction.context.name} is not the size of the sequences before it. Predict it by itself."
            )
        yield prediction
