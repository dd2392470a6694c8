"""A trained run as a data set: endless clips, each a real context and a future that it draws.

This is the reader of the format `run`. It needs a generator, so it lies here and `foreframe` adds it to the formats.
"""

import dataclasses
import functools
import threading
from pathlib import Path

import numpy as np

from foreframe.config.request import Request
from foreframe.data.dataset import SPLITS, Dataset, Excerpt, Part
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.inference.trained import Trained
from foreframe.models import GENERATORS
from foreframe.runs.folder import Config
from foreframe.utils.errors import UserError
from foreframe.utils.files import RUN_MARKS, sampled_digest
from foreframe.utils.scaling import require_finite

FILES = ""  # No file is watched for changes. The names of the parts tell which weights they came from.
_CLIPS = {"train": 1000, "validation": 64, "test": 256}


def recognises(survey: Survey) -> bool:
    """Whether it is a run's folder, and not that run's data as well."""
    if not all((survey.path / name).is_file() for name in RUN_MARKS) or not (survey.path / "checkpoints").is_dir():
        return False
    data = Config.read(survey.path).settings.data.data
    return not (data and Path(data).resolve().is_relative_to(survey.path.resolve()))


def defaults(options: DataOptions) -> dict[str, int]:
    """Clips are as long as the run's own."""
    layout = Config.read(Path(str(options.data))).layout
    return {"context": layout.context, "horizon": layout.horizon}


def read(options: DataOptions) -> Dataset:
    """Frames in the run's own units and size, with the actions of the real clip that each context is from."""
    teacher = _Teacher(Survey(options).path, options)
    config, step = teacher.run.config, teacher.run.checkpoint.step
    weights = sampled_digest(teacher.run.checkpoint.path, 2**20)[:6]
    parts = [
        Part(
            f"{split} of step {step} ({weights})",
            np.full(count, options.span),
            functools.partial(teacher.read, split),
            split,
            endless=True,
        )
        for split, count in _CLIPS.items()
    ]
    note = (
        f"Every clip continues a context of the same split of the run, at its step {step}. The futures are drawn, "
        "so score on real ones with `evaluate --data`."
    )
    kept = {"actions": config.actions, "labels": config.labels, "grid": config.grid, "value_range": config.value_range}
    return Dataset(parts=parts, kind=config.layout.kind, masked=config.layout.masked, notes=[note], **kept)  # type: ignore[arg-type]


class _Teacher:
    """Draws each clip by itself, so that it depends on its number alone."""

    def __init__(self, folder: Path, options: DataOptions) -> None:
        if (model := Config.read(folder).settings.model.model) not in GENERATORS:
            raise UserError(f"{folder} was trained with {model}, which is not Foreframe's, so it cannot be --data.")
        self.run = Trained(Request(job="predict", flags={"checkpoint": "latest"}), Path(folder))
        self._lock = threading.Lock()
        layout, own = self.run.config.layout, self.run.config.settings.data
        reading = dataclasses.replace(own, cache_dir=options.cache_dir or own.cache_dir)
        if layout.vectors or layout.maps or layout.worded:
            # The conditioning of the future is real, so the real clips must be as long as those to be drawn.
            reading = dataclasses.replace(reading, horizon=max(own.horizon, options.span - own.context))
        try:
            self._source = self.run.source(reading)
        except UserError as error:
            raise UserError(f"{folder} draws from the contexts of its own training data. {error}") from None

    def read(self, split: str, sequence: int, times: np.ndarray) -> Excerpt:
        """As `Part.read`."""
        config, layout = self.run.config, self.run.config.layout
        position, seed = np.random.default_rng([SPLITS.index(split), sequence]).integers([2**40, 2**31]).tolist()
        if split != "train" and len(windows := self._source.windows(split, every=1)):
            clip = self._source.clips(windows, [position % len(windows)]).context(layout.context)
        else:
            clip = self._source.training_clips([position], seed=0).context(layout.context)
        frames = clip.frames[0] if clip.mask is None else np.where(clip.mask > 0, clip.frames, np.nan)[0]
        if (horizon := int(times[-1]) + 1 - layout.context) > 0:
            with self._lock:
                future = self.run.forecaster(clip, [0], horizon=horizon, samples=1, seed=seed)
            frames = np.concatenate([frames, require_finite(future, clip.mask)[0, 0]])
        vectors = np.asarray(clip.vectors)[0, :, : layout.vectors] if layout.vectors else None
        if vectors is not None and config.actions:
            # In a clip, an action stands at the frame that it leads to.
            vectors = np.concatenate([vectors[1:], vectors[-1:]])
        return Excerpt(frames[times], vectors, None if clip.maps is None else clip.maps[0, times])
