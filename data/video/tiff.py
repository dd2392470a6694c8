"""Reads TIFF stacks a plane at a time with tifffile, which knows the axes of ImageJ and OME files."""

import contextlib
import logging
import math
import re
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foreframe.data.dataset import check_frame
from foreframe.data.options import DataOptions
from foreframe.data.values.encodings import without
from foreframe.data.video import orientation
from foreframe.utils.errors import UserError

_GREY, _RGB = 1, 2  # Photometric interpretations.
_UNNAMED = "QI"  # What tifffile calls an axis about which the file says nothing.


class TiffHeader(NamedTuple):
    """The size of a TIFF stack. `ambiguity` is a message for `Dataset.ambiguities`, if its axes are unclear."""

    height: int
    width: int
    frames: int
    ambiguity: str | None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import tifffile

    # tifffile only logs that a file is cut short, and goes on with the pages that it has.
    errors, thread = [], threading.get_ident()

    def noted(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            errors.append(record)
        return record.thread != thread

    tifffile.logger().addFilter(noted)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
        if errors:
            raise ValueError(errors[0].getMessage())
    except UserError:
        raise
    except (ValueError, IndexError, RuntimeError, OSError, struct.error):
        raise UserError(f"{path} is empty, truncated or corrupt.") from None
    finally:
        tifffile.logger().removeFilter(noted)


def holds_measurements(path: Path) -> bool:
    """Whether it is a TIFF whose values are as stored, unlike a palette, 1-bit or CMYK image."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return False
    with _opened(path) as file:
        page = file.pages.first
        # ImageJ saves the look-up table of its display as a palette.
        return page.bitspersample > 1 and (page.photometric in (_GREY, _RGB) or file.is_imagej)


def is_map(path: Path) -> bool:
    """Whether it is one page of measurements that states their place on the earth, or their scale."""
    if not holds_measurements(path):
        return False
    with _opened(path) as file:
        page, notes = file.pages.first, str(file.pages.first.tags.valueof("GDAL_METADATA", ""))
        if len(file.series[0].pages) > 1 or len(_series(file, path)) > 1:
            return False
        is_photograph = page.photometric == _RGB and page.bitspersample == 8
        return not is_photograph and (page.is_geotiff or bool(re.search(r'role="(scale|offset)"|\bGain\b', notes)))


def read_header(path: Path, options: DataOptions) -> TiffHeader:
    """The frame size and count of a TIFF file, without reading its pixels."""
    with _opened(path) as file:
        all_series = _series(file, path)
        series = all_series[0]
        axes = _axes(series, path, options)
        sizes, ambiguity = dict(zip(axes, series.shape, strict=True)), None
        if "Z" in series.axes and "Z" not in axes and not options.axes:
            ambiguity = f"{path} calls its planes depth (Z). If they are times, pass --axes={axes}."
        count = sizes.get("T", 1) * len(all_series)
        rows, columns = "XY" if _orientation(file).transpose else "YX"
        return TiffHeader(sizes[rows], sizes[columns], count, ambiguity)


def frames(path: Path, options: DataOptions) -> Iterator[np.ndarray]:
    """[H,W,C] each. Pictures are uint8 or uint16, without alpha. Other values are float32, and NaN where missing."""
    with _opened(path) as file:
        for series in _series(file, path):
            no_data = [float(file.pages.first.tags.valueof("GDAL_NODATA", "nan"))]
            axes, page, turn = _axes(series, path, options), series.keyframe, _orientation(file)
            sizes = dict(zip(axes, series.shape, strict=True))
            check_frame(path, sizes["Y"], sizes["X"], sizes.get("C", 1) * sizes.get("S", 1))
            outer = axes[: len(axes) - len(page.shape)]
            if "T" in axes and "T" not in outer:
                whole = _to_tyxc(series.asarray(), axes, path, options)
                yield from (_mask_no_data(turn.upright(one), no_data) for one in whole)
                continue
            planes = np.arange(math.prod(series.shape[: len(outer)])).reshape(series.shape[: len(outer)])
            for numbers in _to_tyxc(planes[..., None, None], f"{outer}YX", path, options):
                read = [_to_tyxc(_plane(file, series, n), axes[len(outer) :], path, options)[0] for n in numbers.flat]
                frame = np.concatenate([one[..., :3] if page.photometric == _RGB else one for one in read], axis=-1)
                yield _mask_no_data(turn.upright(frame), no_data)


def _orientation(file: Any) -> orientation.Orientation:
    return orientation.of_exif(file.pages.first.tags.valueof(orientation.EXIF_TAG))


def _series(file: Any, path: Path) -> list[Any]:
    """A file that was written a page at a time has a series for each. Smaller ones are thumbnails."""
    found = [series for series in file.series if series.shape == file.series[0].shape]
    if len(found) > 1 and len(found[0].shape) > len(found[0].keyframe.shape):
        raise UserError(f"{path} holds {len(found)} separate stacks, such as stage positions. Save a file for each.")
    return found


def _axes(series: Any, path: Path, options: DataOptions) -> str:
    """The file's letters, or those of --axes. Without a time axis, a lone axis of planes is taken for it."""
    if options.axes:
        axes = options.axes.upper().translate(str.maketrans("HW", "YX"))
        if len(set(axes)) != len(series.shape) or len(axes) != len(series.shape) or not set("YX") <= set(axes):
            raise UserError(f"--axes={options.axes} does not describe {path}, of shape {series.shape}. Try TCYX.")
        return axes
    axes, planes = series.axes, [letter for letter in series.axes if letter in f"Z{_UNNAMED}"]
    if "T" not in axes and len(planes) == 1 and not options.level:
        axes = axes.replace(planes[0], "T")
    elif len(planes) > 1 or set(planes) & set(_UNNAMED):
        raise UserError(f"{path} does not name its axes, of shape {series.shape}. Pass --axes, such as TCYX or TZYX.")
    return axes


def _to_tyxc(array: np.ndarray, axes: str, path: Path, options: DataOptions) -> np.ndarray:
    """Transposes to [T,Y,X,C], and takes --level along any other axis."""
    for letter in [letter for letter in axes if letter not in "TYXCS"]:
        count, level = array.shape[axes.index(letter)], options.level or ""
        if not level.isdecimal() or int(level) >= count:
            raise UserError(f"{path} has {count} levels along {letter}. Pick one with --level=0 to {count - 1}.")
        array, axes = array.take(int(level), axes.index(letter)), axes.replace(letter, "")
    array = array.transpose([axes.index(letter) for letter in "TYXCS" if letter in axes])
    array = array if "T" in axes else array[None]
    return array.reshape(*array.shape[:3], -1)


def _plane(file: Any, series: Any, number: int) -> np.ndarray:
    page = series.keyframe
    if series.dataoffset is None:
        if series[int(number)] is None:
            raise ValueError("A plane is missing.")
        return series[int(number)].asarray()
    # Past 4 GB, ImageJ lists the first page alone, and the others follow it.
    file.filehandle.seek(series.dataoffset + int(number) * page.nbytes)
    return file.filehandle.read_array(file.byteorder + series.dtype.char, page.size).reshape(page.shape)


def _mask_no_data(frame: np.ndarray, no_data: list[float]) -> np.ndarray:
    is_picture = frame.dtype in (np.uint8, np.uint16) and frame.shape[-1] in (1, 3)
    return frame if is_picture and np.isnan(no_data[0]) else without(frame, no_data)
