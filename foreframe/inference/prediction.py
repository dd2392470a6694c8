"""Continuing the sequences of an input with a trained run."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from foreframe.config.request import Request
from foreframe.data.splits.history import History
from foreframe.data.splits.segments import TRAIN
from foreframe.inference.cases import VALUES_AT_ONCE, check_size
from foreframe.inference.context import Context
from foreframe.inference.contexts import Contexts
from foreframe.inference.trained import MEMORY_FLAGS, Trained
from foreframe.inference.wrapping import wrapped
from foreframe.models.backends import memory_advice
from foreframe.utils.clip import concatenate
from foreframe.utils.errors import UserError
from foreframe.utils.scaling import require_finite
from foreframe.utils.thresholds import reaches
from foreframe.utils.tokens import attach

_MOST_FRAMES = 100_000
_SAMPLES_IN_MEAN = 8
_FAR = 2  # Times the trained horizon, beyond which most generators lose the scene.


class Prediction(NamedTuple):
    """The futures of one sequence, in the data's units."""

    context: Context
    samples: np.ndarray  # [S,horizon,H,W,C], or [S,horizon,P,D] for particles; NaN where the context never had data

    @property
    def seen(self) -> np.ndarray:
        """The context [K,H,W,C], with NaN where it is missing."""
        clip = self.context.clip
        return self.context.restored(np.where(np.asarray(clip.mask) > 0, clip.frames, np.nan)[0])


class Summaries(NamedTuple):
    """The maps that are asked for of an ensemble [S,...]. Each is float32, and missing where the samples are."""

    levels: Sequence[float] = ()
    thresholds: Sequence[float] = ()

    def names(self) -> list[str]:
        """Of the quantiles, and then of the probabilities."""
        quantiles = [f"quantile {level:g}" for level in self.levels]
        return quantiles + [f"probability of {value:.13g} or more" for value in self.thresholds]

    def quantiles(self, samples: np.ndarray) -> np.ndarray:
        """[levels,...]."""
        return np.quantile(samples, self.levels, axis=0).astype(samples.dtype) if self.levels else samples[:0]

    def probabilities(self, samples: np.ndarray) -> np.ndarray:
        """[thresholds,...]: the share of the samples that are at or above each."""
        shares = np.array([reaches(samples, value).mean(axis=0) for value in self.thresholds], "float32")
        return np.where(np.isnan(samples[0]), np.nan, shares.reshape(-1, *samples.shape[1:]))


class Predictions:
    """Those that a request asks for. They are computed a batch at a time, as they are iterated over."""

    def __init__(self, run: Trained, request: Request, *, keep: bool = False) -> None:
        """With `keep`, they are all computed at once and held, for a caller that reads them twice."""
        layout = run.config.layout
        self._run, self._seed, self._batch_size = run, run.seed_of(request), request.value("batch_size")
        self.horizon: int = request.flags.get("horizon", layout.horizon)
        self.mean, self._passes = request.use.mean, request.use.passes
        self.samples: int = request.flags.get("samples", _SAMPLES_IN_MEAN) if self.mean else request.value("samples")
        if self.horizon > _MOST_FRAMES:
            raise UserError(f"--horizon must be at most {_MOST_FRAMES}, got {self.horizon}.")
        check_size(self.samples, self.horizon, (layout.height, layout.width, layout.channels))
        self._contexts = Contexts(run, request, horizon=self.horizon)
        self.count, self.fit, self.hindcast = self._contexts.count, self._contexts.fit, self._contexts.hindcast
        self.grid = run.config.grid | self._contexts.dataset.grid  # The input's own, as far as it states one.
        self.labels = self._labels()
        self.units = self.grid.get("units") or [""] * len(self.labels)
        self.meanings = self.grid.get("meanings") or [{}] * len(self.labels)
        self.has_grid = layout.kind == "field" and all(part.grid for part in self._contexts.dataset.parts)
        self.notes = self._contexts.dataset.notes + self._contexts.notes + self._trained_on_notes()
        if self.horizon > _FAR * layout.horizon:
            self.notes += self._far_notes()
        self._kept = list(self._computed(self.count)) if keep else None

    def _labels(self) -> list[str]:
        """A field keeps the input's own names, unless those are no more than units, as KNMI's are."""
        config, own = self._run.config, list(self._contexts.dataset.labels)
        if config.layout.kind == "field" and len(own) == config.layout.channels and own[0] not in ("mm", "dBZ"):
            return own
        return config.labels or [f"channel {number + 1}" for number in range(config.layout.channels)]

    def _trained_on_notes(self) -> list[str]:
        """A hindcast is made to be scored, so it says if the run has learnt from its dates."""
        if not (self.hindcast and (path := self._run.folder / "splits.npz").exists()):
            return []
        known = History.read(path).data_sets()
        trained = [(first, last) for one in known for split, first, last in one.periods if split == TRAIN]
        count = sum(any(first <= time < last for first, last in trained) for time in self._contexts.issue_times())
        warning = f"Warning: {count} of the forecasts begin within the dates that the run was trained on."
        return [f"{warning} `compare RUN FILE.nc` scores only those that it was not."] * bool(count)

    def _far_notes(self) -> list[str]:
        """What to expect so far past the trained horizon."""
        layout, model = self._run.config.layout, self._run.config.settings.model.model
        trained = f"{model} was trained to predict {layout.horizon} frames"
        generator = self._run.forecaster.generator
        if not generator.stays_stable:
            better = "--model=stable_lstm" if layout.kind == "series" else "--preset=video"
            advice = f"Train with a longer --horizon, or with {better}."
            return [f"Warning: {trained}, and may fall apart long before {self.horizon}. {advice}"]
        if not layout.traits.stepwise or self._passes > 1 or not generator.open_loop:
            return []
        passes = math.ceil(self.horizon / layout.horizon)
        return [f"{trained}, and its motion may stall after them. --passes={passes} keeps it going, with less detail."]

    def first(self, count: int) -> Iterator[Prediction]:
        """Those of the first `count` sequences."""
        return self._computed(count) if self._kept is None else iter(self._kept[:count])

    def _computed(self, count: int) -> Iterator[Prediction]:
        contexts = itertools.islice(self._contexts, count)
        for (shape, _), alike in itertools.groupby(contexts, key=_form):
            size = max(1, min(self._batch_size, VALUES_AT_ONCE // check_size(self.samples, self.horizon, shape)))
            while batch := list(itertools.islice(alike, size)):
                length = self._run.config.layout.context + self.horizon
                clip = concatenate([attach(context.clip, context.words, length) for context in batch])
                forecaster = wrapped(
                    functools.partial(self._run.forecaster, passes=self._passes), batch[0].grid, self.fit
                )
                numbers = [context.number for context in batch]
                with memory_advice(MEMORY_FLAGS):
                    futures = forecaster(clip, numbers, horizon=self.horizon, samples=self.samples, seed=self._seed)
                futures = require_finite(futures, clip.mask)
                futures = batch[0].restored(self._run.config.layout.traits.for_user(futures))
                yield from map(Prediction, batch, futures.mean(axis=1, keepdims=True) if self.mean else futures)


def _form(context: Context) -> tuple[tuple[int, ...], bool]:
    """Contexts that agree in this can be predicted together."""
    return context.clip.frames.shape[2:], bool(context.grid and context.grid.wraps)


def of_one_size(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
    """Passes predictions on for as long as they fit in one array."""
    shape = None
    for prediction in predictions:
        if prediction.samples.shape != (shape := shape or prediction.samples.shape):
            raise UserError(
                f"{prediction.context.name} is not the size of the sequences before it. Predict it by itself."
            )
        yield prediction
