"""Labelled sheets and animations of clips. Context is framed in blue, truth in grey, forecasts in orange."""

import functools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from foreframe.reports.films import save_film
from foreframe.reports.palette import Palette
from foreframe.utils.files import replacing

CONTEXT, FORECAST, TRUTH, INK = "#1f77d0", "#f28a1e", "#8a8f98", "#1c1e21"
_READABLE = {CONTEXT: "#1a66b3", FORECAST: "#a85500", TRUTH: "#5c626b"}  # Darker shades, for text.
_SMALLEST, _LARGEST = 90, 320  # Pixels along a tile's longer side.
_BORDER, _GAP, _LINE, _MARGIN = 3, 3, 22, 10
_MOST_COLUMNS = 24
_FRAMES_A_SECOND = 5


class Strip(NamedTuple):
    """One clip, shown in several ways."""

    name: str
    rows: dict[str, np.ndarray]  # uint8 [T,H,W,3] each, context included. The row "truth" is no forecast.
    times: Sequence[str] = ()  # At which each frame is valid.


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 14)


def _width(text: str) -> int:
    return round(_font().getlength(text))


def tile_size(height: int, width: int) -> tuple[int, int]:
    """Width and height on the page: a whole multiple for small frames, so that pixels stay square."""
    longer = max(height, width)
    factor = _LARGEST / longer if longer > _LARGEST else -(-_SMALLEST // longer)
    return max(1, round(width * factor)), max(1, round(height * factor))


class _Canvas:
    """A grid of tiles under a caption, with the palettes' keys below it."""

    def __init__(self, strips: Sequence[Strip], palettes: Sequence[Palette]) -> None:
        self.tile = tile_size(*next(iter(strips[0].rows.values())).shape[1:3])
        self.pitch = tuple(side + 2 * _BORDER + _GAP for side in self.tile)
        self._keys = [(palette.name, key) for palette in palettes if (key := palette.key())]

    def begin(self, width: int, height: int, caption: str) -> Image.Image:
        """Starts a new white image with the caption and the key, and `width` by `height` pixels for the rest."""
        footer = sum(len(key.colours) + _LINE for _, key in self._keys)
        key_width = max((480 + _width(name) for name, _ in self._keys), default=0)
        size = max(width, _width(caption), key_width) + 2 * _MARGIN, height + footer + _MARGIN
        # Video codecs need even sides.
        self.image = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), "white")
        self.text(_MARGIN, 6, caption)
        for name, (colours, left, right) in self._keys:
            left = f"{name}: {left}" if name else left
            self.text(_MARGIN, height + 8, left)
            x = _MARGIN + _width(left) + 6
            self.image.paste(Image.fromarray(colours), (x, height + 9))
            self.text(x + colours.shape[1] + 6, height + 8, f"{right}    (hatched grey: no data)")
            height += len(colours) + _LINE
        return self.image

    def text(self, x: int, y: int, text: str, colour: str = INK) -> None:
        """Writes on one line, with (x, y) at its top left."""
        colour = _READABLE.get(colour, colour)
        ImageDraw.Draw(self.image).text((x, y), " ".join(text.splitlines()), fill=colour, font=_font())

    def put(self, x: int, y: int, frame: np.ndarray, colour: str) -> None:
        """Pastes a uint8 frame [H,W,3] as a tile with a border of `colour`."""
        self.image.paste(colour, (x, y, x + self.pitch[0] - _GAP, y + self.pitch[1] - _GAP))
        method = Image.Resampling.NEAREST if self.tile[0] >= frame.shape[1] else Image.Resampling.BOX
        self.image.paste(Image.fromarray(frame).resize(self.tile, method), (x + _BORDER, y + _BORDER))


def _colour(label: str, time: int, context: int) -> str:
    if time < context:
        return CONTEXT
    return TRUTH if label == "truth" else FORECAST


def sheet(
    strips: Sequence[Strip], *, context: int, caption: str, palette: Palette, others: Sequence[Palette] = ()
) -> Image.Image:
    """Time runs to the right. Of a long clip, the end of the context and evenly spread later frames show."""
    canvas, length = _Canvas(strips, [palette, *others]), len(next(iter(strips[0].rows.values())))
    seen = range(context) if length <= _MOST_COLUMNS else range(max(0, context - 4), context)
    later = np.linspace(context, length - 1, min(length - context, _MOST_COLUMNS - len(seen))).round()
    times = [*seen, *later.astype(int).tolist()]
    left = _MARGIN + max(_width(label) for label in strips[0].rows) + 8
    height = 2 * _LINE + 6 + sum(_LINE + 4 + len(strip.rows) * canvas.pitch[1] for strip in strips)
    image = canvas.begin(left + len(times) * canvas.pitch[0], height, caption)
    for column, time in enumerate(times):
        text = f"context {time + 1}" if time < context else f"future +{time - context + 1}"
        text = text if _width(text) < canvas.pitch[0] else text.split()[1]
        canvas.text(left + column * canvas.pitch[0], _LINE + 8, text, _colour("", time, context))
    y = 2 * _LINE + 6
    for strip in strips:
        valid = f", from {strip.times[0]} to {strip.times[-1]}" if strip.times else ""
        canvas.text(left, y + 4, strip.name + valid, TRUTH)
        y += _LINE + 4
        for number, (label, frames) in enumerate(strip.rows.items()):
            canvas.text(_MARGIN, y + canvas.pitch[1] // 2 - 10, label)
            for column, time in enumerate(times):
                # Every row has the same context, so it is drawn once.
                if time >= context or number == 0:
                    canvas.put(left + column * canvas.pitch[0], y, frames[time], _colour(label, time, context))
            y += canvas.pitch[1]
    return image


def animation(
    strips: Sequence[Strip], *, context: int, caption: str, palette: Palette, others: Sequence[Palette] = ()
) -> Iterator[Image.Image]:
    """A picture for each time, with a row for each clip."""
    canvas, labels = _Canvas(strips, [palette, *others]), list(strips[0].rows)
    length, top = len(strips[0].rows[labels[0]]), 3 * _LINE + 8
    pitch = max(canvas.pitch[0], *(_width(label) + 8 for label in labels))
    for time in range(length):
        image = canvas.begin(max(len(labels) * pitch, 180), top + len(strips) * canvas.pitch[1], caption)
        phase = (
            f"context {time + 1} of {context}"
            if time < context
            else f"future +{time - context + 1} of {length - context}"
        )
        canvas.text(_MARGIN, _LINE + 6, phase, _colour("", time, context))
        for column, label in enumerate(labels):
            x = _MARGIN + column * pitch
            canvas.text(x, 2 * _LINE + 8, label)
            for row, strip in enumerate(strips):
                canvas.put(x, top + row * canvas.pitch[1], strip.rows[label][time], _colour(label, time, context))
        yield image


def save_image(image: Image.Image, path: Path) -> None:
    """Writes the image whole or not at all, with light compression for speed."""
    with replacing(path) as partial:
        image.save(partial, compress_level=3)


def save_animation(images: Iterator[Image.Image], path: Path) -> None:
    """Writes a GIF or an MP4, by the suffix, slowly enough to follow."""
    save_film(images, path, Fraction(_FRAMES_A_SECOND))
