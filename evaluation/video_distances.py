"""Distances between real and forecast clips, in the features of a network that the user supplies."""

from pathlib import Path
from typing import Any

import numpy as np

from foreframe.evaluation.distances import FeatureDistances
from foreframe.runs.cases import Case
from foreframe.utils.errors import UserError
from foreframe.utils.quiet import tensorflow

_I3D_SIDE, _I3D_LOGITS, _I3D_FRAMES = 224, 400, 9


class VideoDistances:
    """Feeds predicted frames alone, as RGB from -1 to 1, resized bilinearly if the network fixes a size."""

    def __init__(self, path: Path, *, i3d: bool, horizon: int) -> None:
        tf = tensorflow()
        self._path, self._i3d = path, i3d
        try:
            self._model = tf.saved_model.load(str(path))
            signatures = self._model.signatures
            self._network = signatures.get("serving_default") or next(iter(signatures.values()))
            ((self._input, spec),) = self._network.structured_input_signature[1].items()
            shape = spec.shape.with_rank(5).as_list()
        except (OSError, ValueError, StopIteration, tf.errors.OpError):
            raise UserError(
                f"--features={path} is not a SavedModel whose signature takes one [B,T,H,W,C] tensor."
            ) from None
        self._size = [_I3D_SIDE] * 2 if i3d else shape[2:4]
        self._grey = shape[4] == 1
        self._skipped = None
        if i3d and horizon < _I3D_FRAMES:
            self._skipped = f"FVD and KVD need at least {_I3D_FRAMES} predicted frames, and --horizon is {horizon}."
        elif shape[1] not in (None, horizon):
            self._skipped = f"The feature network takes {shape[1]} frames, and --horizon is {horizon}."
        self._forecasts, self._floor = FeatureDistances(), FeatureDistances()
        self._waiting: np.ndarray | None = None

    def add(self, case: Case) -> None:
        """Takes a clip's truth and its first sample."""
        if self._skipped:
            return
        real = self._features(np.nan_to_num(case.truth))
        self._forecasts.add(real, self._features(case.samples[0] * np.isfinite(case.truth)))
        if self._waiting is None:
            self._waiting = real
        else:
            self._floor.add(self._waiting, real)
            self._waiting = None

    def result(self) -> dict[str, Any]:
        """The distances of forecasts from real clips, and of two halves of the real clips; or why there are none."""
        if self._skipped:
            return {"skipped": self._skipped}
        names = {"frechet": "fvd", "kernel": "kvd"} if self._i3d else {}
        sides = {"forecast_against_real": self._forecasts, "real_against_real": self._floor}
        found = {side: {names.get(k, k): v for k, v in distances.result().items()} for side, distances in sides.items()}
        return {"network": str(self._path), **found}

    def _features(self, frames: np.ndarray) -> np.ndarray:
        tf = tensorflow()
        video = tf.constant(2 * frames - 1, tf.float32)
        if None not in self._size:
            video = tf.image.resize(video, self._size, "bilinear")
        if video.shape[-1] == 1 and not self._grey:
            video = tf.repeat(video, 3, axis=-1)
        try:
            outputs = self._network(**{self._input: video[None]})
        except (TypeError, ValueError, tf.errors.InvalidArgumentError):
            raise UserError(f"--features={self._path} cannot take a clip of shape {video[None].shape}.") from None
        if len(outputs) != 1:
            raise UserError(f"--features={self._path} must give one output, and gives {', '.join(outputs)}.")
        features = next(iter(outputs.values())).numpy().ravel()
        if self._i3d and len(features) != _I3D_LOGITS:
            raise UserError(f"Kinetics I3D gives {_I3D_LOGITS} logits, and this network {len(features)}. Drop --i3d.")
        return features
