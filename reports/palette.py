"""Colours for frames: pictures as they are, fields through a colour map, flow through the colour wheel."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple, Self

import matplotlib
import numpy as np

GAP = (128, 128, 128), (168, 168, 168)  # Missing cells are hatched in two greys.


class ColourKey(NamedTuple):
    """A colour bar or wheel, with the text that stands on either side of it."""

    colours: np.ndarray  # uint8 [H,W,3]
    left: str
    right: str


@dataclasses.dataclass(frozen=True)
class Palette:
    """How values become colours. `low` and `high` are the ends of the scale, in the data's units."""

    kind: str = "picture"  # As in `foreframe.utils.clip.Layout`.
    low: float = 0.0
    high: float = 1.0
    colour_map: str = "viridis"
    name: str = ""  # Of the quantity, with its unit.

    @classmethod
    def fitted(cls, kind: str, clips: Iterable[np.ndarray], *, name: str = "") -> Self:
        """Spans all but the rarest values of these frames. A field shows its first channel."""
        if kind == "picture":
            return cls()
        shown = [np.hypot(clip[..., 0], clip[..., 1]) if kind == "flow" else clip[..., 0] for clip in clips]
        values = np.concatenate([frames[np.isfinite(frames)] for frames in shown])
        low, high = np.quantile(values, [0.002, 0.998]).tolist() if values.size else (0.0, 1.0)
        low = 0.0 if kind == "flow" else low
        return cls(kind, low, high if high > low else low + 1, name=name)

    def colour(self, frames: np.ndarray) -> np.ndarray:
        """[...,H,W,C] -> uint8 [...,H,W,3]."""
        if self.kind == "flow":
            channels = 2
        elif self.kind == "field" or frames.shape[-1] < 3:
            channels = 1
        else:
            channels = 3
        used = frames[..., :channels]
        missing = ~np.isfinite(used).all(axis=-1)
        unit = (np.where(missing[..., None], self.low, used) - self.low) / (self.high - self.low)
        if self.kind == "field":
            rgb = matplotlib.colormaps[self.colour_map](unit[..., 0])[..., :3]
        elif self.kind == "flow":
            hue = np.arctan2(unit[..., 1], unit[..., 0]) / (2 * np.pi) % 1
            strength = np.minimum(np.hypot(unit[..., 0], unit[..., 1]), 1)
            rgb = matplotlib.colors.hsv_to_rgb(np.stack([hue, strength, np.ones_like(hue)], axis=-1))
        else:
            rgb = np.broadcast_to(np.clip(unit, 0, 1), (*missing.shape, 3))
        pixels = (rgb * 255).round().astype("uint8")
        if missing.any():
            height, width = missing.shape[-2:]
            stripes = np.add.outer(np.arange(height), np.arange(width)) // max(2, width // 32) % 2
            pixels = np.where(missing[..., None], np.array(GAP, "uint8")[stripes], pixels)
        return pixels

    def key(self) -> ColourKey | None:
        """The colour bar or wheel, with the text for its left and right. Pictures need none."""
        if self.kind == "field":
            ramp = np.tile(np.linspace(self.low, self.high, 200)[:, None], (14, 1, 1))
            return ColourKey(self.colour(ramp), f"{self.low:.4g}", f"{self.high:.4g}")
        if self.kind == "flow":
            v, u = np.mgrid[-1:1:40j, -1:1:40j] * self.high
            wheel = np.stack([u, v], axis=-1) * (np.hypot(u, v) <= self.high)[..., None]
            return ColourKey(self.colour(wheel), "direction", f"{self.high:.3g} pixels at the rim")
        return None
