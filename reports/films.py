"""Writing RGB pictures as an MP4, a GIF or a folder of frames, whole or not at all."""

import io
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing

_FRAME_NAME = re.compile(r"future-\d{6}\.png")
_BT709 = 1  # FFmpeg's number for the colours that players assume.
_SHORTEST_GIF_FRAME = 2  # Hundredths of a second. Browsers slow shorter ones down.


def save_film(images: Iterator[Image.Image], path: Path, rate: Fraction) -> None:
    """By the suffix; a path without one is a folder. `rate` is in frames a second."""
    if not path.suffix:
        _save_folder(images, path)
        return
    with replacing(path) as partial:
        (_save_gif if path.suffix.lower() == ".gif" else _save_mp4)(images, partial, rate)


def earlier_frames(folder: Path) -> list[Path]:
    """The files that writing to this folder would replace. Any other content is refused."""
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    if folder.is_file() or not all(_FRAME_NAME.fullmatch(path.name) for path in found):
        raise UserError(
            f"The output would write over {folder}, which holds no earlier forecast. Give another --output."
        )
    return found


def _save_folder(images: Iterator[Image.Image], folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (fresh := Path(scratch, "frames").absolute()).mkdir()
        for number, image in enumerate(images, 1):
            image.save(fresh / f"future-{number:06d}.png", compress_level=3)
        if earlier_frames(folder):
            shutil.move(folder, Path(scratch, "old"))
        fresh.replace(folder)


def _save_gif(images: Iterator[Image.Image], path: Path, rate: Fraction) -> None:
    """A GIF counts in hundredths of a second, so frames differ in length to keep the pace."""
    shown, ends = list[Image.Image](), [0]
    for number, image in enumerate(images, 1):
        if (end := round(100 * number / rate)) - ends[-1] >= _SHORTEST_GIF_FRAME or not shown:
            shown.append(image.convert("P", palette=Image.Palette.ADAPTIVE))
            ends.append(end)
    shown[0].save(path, save_all=True, append_images=shown[1:], duration=(10 * np.diff(ends)).tolist(), loop=0)


def _save_mp4(images: Iterator[Image.Image], path: Path, rate: Fraction) -> None:
    """H.264 as browsers and slides play it. That needs even sides, so an odd one has its edge repeated."""
    first = next(images)
    padding = ((0, first.height % 2), (0, first.width % 2), (0, 0))
    # Python writes the file, so that a failure is an OSError that names its cause.
    with av.open(encoded := io.BytesIO(), "w", format="mp4") as film:
        stream = film.add_stream("libx264", rate=rate, options={"crf": "16"})
        stream.width, stream.height = first.width + first.width % 2, first.height + first.height % 2
        stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", _BT709
        for image in itertools.chain([first], images):
            frame = av.VideoFrame.from_ndarray(np.pad(np.asarray(image), padding, "edge"), "rgb24")
            film.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        film.mux(stream.encode())
    path.write_bytes(encoded.getbuffer())
