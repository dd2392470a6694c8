"""Warm start: adapting a trained generator's weights to clips with other channels or conditioning.

In `tracks` and `latent_flow`, new inputs get zero weights, so forecasts are unchanged at first. In other generators,
each weight whose shape has changed keeps its fresh initialisation.
"""

from collections.abc import Mapping
from typing import NamedTuple

import keras
import numpy as np

from foreframe.models.generators.base import Generator
from foreframe.models.generators.latent_flow import PAST, PATCH, LatentFlow
from foreframe.models.generators.tracks import FINE
from foreframe.models.generators.tracks.generator import Tracks
from foreframe.utils.clip import Layout
from foreframe.utils.tokens import with_word_features

Arrays = dict[str, np.ndarray]


def inputs_differ(old: Layout, new: Layout) -> bool:
    """Whether the channels, mask or conditioning differ. The frame size does not count."""
    names = "channels", "masked", "vectors", "maps", "classes", "text"
    return any(getattr(old, name) != getattr(new, name) for name in names)


def load_adapted(generator: Generator, weights: Mapping[str, keras.Variable], stored: Arrays, old: Layout) -> int:
    """Loads arrays that were `stored` for layout `old` into `weights`. Returns how many weights had no match."""
    if isinstance(generator, Tracks | LatentFlow):
        fresh = {name: keras.ops.convert_to_numpy(weight) for name, weight in weights.items()}
        adapter = _Adapter(dict(stored), fresh, with_word_features(old), generator.layout)
        (_adapt_tracks if isinstance(generator, Tracks) else _adapt_latent_flow)(adapter)
        stored = adapter.arrays
    fitting = [name for name, weight in weights.items() if name in stored and stored[name].shape == weight.shape]
    for name in fitting:
        weights[name].assign(stored[name])
    return len(weights) - len(fitting)


class _Adapter(NamedTuple):
    """Changes `arrays` in place. Kernels are [1,1,inputs,outputs], and a map is a matrix [old,new]."""

    arrays: Arrays
    fresh: Arrays
    old: Layout
    new: Layout

    @property
    def writing(self) -> np.ndarray:
        """The map of a colour that a layer gives. A lone channel is the mean of a picture's colours, or all of them."""
        old, new = self.old.channels, self.new.channels
        return np.full((old, new), 1 / old) if self.old.bounded and {old, new} == {1, 3} else np.eye(old, new)

    @property
    def reading(self) -> np.ndarray:
        """The map of the weights by which a layer reads a colour."""
        return np.linalg.pinv(self.writing).T

    @property
    def extra(self) -> list[np.ndarray]:
        """The maps of what follows the frame in the encoder's inputs: the mask, and conditioning for two frames."""
        old, new = self.old, self.new
        mask = (
            self.reading
            if old.masked and new.masked
            else np.zeros((old.channels * old.masked, new.channels * new.masked))
        )
        return [mask, *[_kept_if_same(old.vectors, new.vectors), self.maps] * 2]

    @property
    def maps(self) -> np.ndarray:
        """The map of one pixel's conditioning."""
        return _kept_if_same(self.old.maps, self.new.maps)

    def inputs(self, layer: str, first: list[np.ndarray], last: list[np.ndarray]) -> None:
        """Maps the `first` and the `last` groups of a layer's inputs, and keeps those between."""
        kernel = self.arrays[f"generator/{layer}/kernel"]
        self.arrays[f"generator/{layer}/kernel"] = _joined(first, last, kernel.shape[2]).T @ kernel

    def outputs(self, name: str, first: list[np.ndarray], last: list[np.ndarray]) -> None:
        """The same for the outputs of a layer, or for the last axis of one weight."""
        for key in self.arrays.keys() & {f"generator/{name}{part}" for part in ("", "/kernel", "/bias")}:
            self.arrays[key] = self.arrays[key] @ _joined(first, last, self.arrays[key].shape[-1])

    def actions(self, *prefixes: str) -> None:
        """The layers that serve other actions start afresh, and without effect."""
        if self.old.vectors == self.new.vectors:
            self.outputs("plan/out_marks", [], [self.writing])
            return
        for name, fresh in self.fresh.items():
            if name.removeprefix("generator/").startswith(prefixes):
                self.arrays[name] = np.zeros_like(fresh) if "/out" in name else fresh


def _kept_if_same(old: int, new: int) -> np.ndarray:
    return np.eye(old, new) * (old == new)


def _joined(first: list[np.ndarray], last: list[np.ndarray], size: int) -> np.ndarray:
    """The block-diagonal map of `size` channels, with the identity between the `first` maps and the `last`."""
    blocks = [*first, np.eye(size - sum(len(block) for block in first + last)), *last]
    joined, row, column = np.zeros((size, sum(block.shape[1] for block in blocks)), "float32"), 0, 0
    for block in blocks:
        joined[row : row + len(block), column : column + block.shape[1]] = block
        row, column = row + len(block), column + block.shape[1]
    return joined


def _adapt_tracks(adapter: _Adapter) -> None:
    patch, maps = [adapter.reading] * FINE**2, [adapter.maps]
    adapter.inputs("encoder/read_frame", 2 * patch, [])
    adapter.inputs("encoder/read_last", patch, adapter.extra)
    adapter.inputs("read_noise", [], maps)
    adapter.inputs("renderer/read_moved", patch, maps * FINE**2)
    adapter.outputs("encoder/out_mask_filter", [adapter.reading], [])  # Its outputs weigh the pixel's channels.
    adapter.outputs("renderer/out_colour", [], [adapter.writing])
    adapter.outputs("renderer/out_detail", [adapter.writing] * FINE**2, [])
    adapter.actions("plan/", "dynamics/touch/", "dynamics/push/", "dynamics/out_contact/")


def _adapt_latent_flow(adapter: _Adapter) -> None:
    patch, maps = [adapter.reading] * PATCH**2, [adapter.maps]
    adapter.inputs("read", PAST * patch, adapter.extra)
    adapter.inputs("read_noise", [], maps)
    adapter.inputs("read_moved", patch, maps * PATCH**2)
    adapter.outputs("out_wash", [], [adapter.writing])
    adapter.outputs("out_detail", [adapter.writing] * PATCH**2, [])
    adapter.actions("plan/")
