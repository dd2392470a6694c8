"""KNMI rain radar: one HDF5 file for each frame, with the time in its name."""

import collections
import datetime
import re
from pathlib import Path

import h5py
import numpy as np

from foreframe.data.corpus import Corpus, Excerpt, Part, check_frame
from foreframe.data.io.cache import MappedArray, cached
from foreframe.data.io.timeline import unbroken_runs
from foreframe.data.options import DataOptions
from foreframe.data.survey import Survey
from foreframe.utils.errors import UserError

_FILE = r".*\d{12}\.(h5|hdf5)"
_IMAGE = "image1/image_data"
_FORMULA = re.compile(r"GEO\s*=\s*([-+.\de]+)\s*\*\s*PV\s*\+?\s*([-+.\de]*)")


def recognises(survey: Survey) -> bool:
    """Whether the first readable HDF5 file with a time in its name holds KNMI's image."""
    for path in survey.matching(_FILE)[:3]:
        try:
            with h5py.File(path) as file:
                return _IMAGE in file
        except OSError:
            continue  # The reader of whichever format it is names the damage.
    return False


def read(options: DataOptions) -> Corpus:
    """Rain in millimetres [T,H,W,1], NaN where unmeasured. A missing file ends a sequence."""
    survey = Survey(options)
    files = survey.require(_FILE, "files named like RAD_NL25_RAP_5min_201008260300.h5", options.dataset)
    groups = collections.defaultdict(list)
    for path, split in survey.splits(files).items():
        groups[split].append(path)
    parts = [_part(paths, split, options) for split, paths in groups.items()]
    return Corpus(parts=parts, kind="field", masked=True, labels=["mm"])


def _part(files: list[Path], split: str | None, options: DataOptions) -> Part:
    stamps = np.array([_time(path) for path in files], "datetime64[ns]")
    (runs,) = unbroken_runs([stamps.astype("int64")], where=files[0].parent)
    frames = [_cached_frame(path, options) for path in files]
    for path, (counts, _) in zip(files, frames, strict=True):
        if counts.shape != frames[0][0].shape:
            raise UserError(f"{path} is {counts.shape}, but {files[0].name} is {frames[0][0].shape}.")

    def read_run(run: int, times: np.ndarray) -> Excerpt:
        numbers = runs[run][times]
        rain = np.empty((len(times), *frames[0][0].shape), "float32")
        for frame, (counts, millimetres) in zip(rain, (frames[number] for number in numbers), strict=True):
            millimetres[:].take(counts[:], out=frame, mode="clip")
        return Excerpt(rain[..., None], coordinates={"time": stamps[numbers]})

    return Part(split or "radar", [len(run) for run in runs], read_run, split)


def _time(path: Path) -> datetime.datetime:
    try:
        return datetime.datetime.strptime(path.stem[-12:], "%Y%m%d%H%M")
    except ValueError:
        raise UserError(f"The name of {path} does not end in a time, YYYYMMDDhhmm.") from None


def _cached_frame(path: Path, options: DataOptions) -> tuple[MappedArray, MappedArray]:
    """The stored counts, and the value that each count stands for (NaN for the missing codes)."""

    def build(folder: Path) -> None:
        try:
            with h5py.File(path) as file:
                check_frame(path, *file[_IMAGE].shape[:2])
                counts, stated = file[_IMAGE][()], dict(getattr(file.get("image1/calibration"), "attrs", {}))
        except (OSError, KeyError):
            raise UserError(f"{path} is truncated or corrupt, or has no {_IMAGE}.") from None
        text = np.ravel(stated.get("calibration_formulas", "GEO=0.01*PV")).astype(str)[0]
        if not (formula := _FORMULA.fullmatch(text.strip())) or counts.dtype not in (np.uint8, np.uint16):
            raise UserError(f"{path} holds {counts.dtype} values calibrated by {text!r}, which is not KNMI's form.")
        codes = [np.ravel(stated.get(f"calibration_{key}", 65535))[0] for key in ("missing_data", "out_of_image")]
        used, counts = np.unique(counts, return_inverse=True)
        values = np.where(np.isin(used, codes), np.nan, used * float(formula[1]) + float(formula[2] or 0))
        np.save(folder / "counts.npy", counts.astype(np.min_scalar_type(len(used))))
        np.save(folder / "values.npy", values.astype("float32"))

    folder = cached([path], "radar", build, options)
    return MappedArray(folder / "counts.npy"), MappedArray(folder / "values.npy")
