"""Reports the files under --data that the chosen format did not read."""

import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from foreframe.data.arrays.array_files import ARRAY, MATLAB
from foreframe.data.dataset import Dataset
from foreframe.data.files.survey import SHARD, Survey, files_read_by, recognise
from foreframe.data.options import DataOptions
from foreframe.data.times.frame_names import FrameOrder, order_frames
from foreframe.data.video.decoding import IMAGE, VIDEO


class _Kind(NamedTuple):
    pattern: str
    noun: str
    flag: str  # The flag that reads such files; empty if none does.


_TABLE, _DIGITS = r".*\.[ct]sv", r".*images[-.]idx3-ubyte(\.gz)?"
_OWN_FOLDER = "--data at their own folder"
_KINDS = [
    _Kind(VIDEO, "video", "--dataset=videos"),
    _Kind(IMAGE, "image", "--dataset=videos"),
    _Kind(r".*\.np[yz]", "NumPy file", "--dataset=arrays"),
    _Kind(r".*\.(h5|hdf5?|hd5)", "HDF5 file", "--dataset=arrays, odim or radar"),
    _Kind(MATLAB, "MATLAB file", "--dataset=arrays --include='*.mat'"),
    _Kind(_TABLE, "table", "--dataset=series"),
    _Kind(r".*\.(nc[34]?|cdf|netcdf)", "NetCDF file", "--dataset=netcdf"),
    _Kind(r".*\.p?gri?b[12]?", "GRIB file", "--dataset=grib"),
    _Kind(r".*\.flo", "flow file", "--dataset=flow"),
    _Kind(_DIGITS, "MNIST file", "--dataset=moving_mnist"),
    _Kind(SHARD, "TFRecord file", _OWN_FOLDER),
]
_STORE = _Kind("", "Zarr store", "--dataset=arrays or netcdf")
_OTHER = _Kind("", "other file", "")

# These match the end of a path. Such files describe the data, and hold none of it.
_DESCRIPTIONS = r"(readme|licen[cs]e|citation)(\.(md|txt|rst|cff))?|thumbs\.db|desktop\.ini"
_TFDS = r"dataset_info\.json|features\.json|.*\.(image\.json|labels\.txt)|dataset_statistics.*\.json"
_METADATA = {
    "kth": r"00sequences\.txt",
    "ucf101": r"(trainlist0\d|testlist0\d|classind)\.txt",
    "penn_action": r"labels/\d+\.mat|tools/.*",
    "moving_mnist": r".*labels[-.]idx1-ubyte(\.gz)?",
    "bair": _TFDS,
    "rlds": _TFDS,
    "tf_agents": rf"{SHARD}\.spec",
    "particles": r"metadata\.json",
    "lerobot": r"meta/.*",
}


def unread_files(options: DataOptions, dataset: Dataset) -> list[str]:
    """Lines that count the unread files by kind, with the flag that would read each kind. Empty if all were read."""
    if not options.data or (format_name := recognise(options)) == "run":
        return []
    survey = Survey(options)
    if survey.path != survey.root:
        return []
    described = re.compile(rf"(.*/)?({_DESCRIPTIONS}|{_METADATA.get(format_name, '')})", re.IGNORECASE | re.DOTALL)
    named = {
        Path(os.path.abspath(os.path.expanduser(path))) for path in (options.captions, options.conditioning) if path
    }
    everything = Survey(dataclasses.replace(options, include=None)).files if options.include else survey.files
    files = [path for path in everything if path not in named and not described.fullmatch(survey.name(path))]
    read, included = set(_files_read(survey, format_name)), set(survey.files)
    flags = dataset.unread | (_array_annotations(read, survey, options) if format_name == "arrays" else {})
    groups = collections.defaultdict(list)
    for path in files:
        if path not in read or path in flags:
            kind = _kind(path)
            flag = flags.get(path) or kind.flag
            groups[kind.noun, "another --include" if flag and path not in included else flag].append(path)
    if not groups:
        return []
    lines = [f"Left out {sum(map(len, groups.values()))} of the {len(files)} files in {options.data}:"]
    for (noun, flag), paths in sorted(groups.items(), key=lambda group: -len(group[1])):
        several = len(paths) > 1
        which = f"{len(paths)} {noun}{'s' * several}, {'such as ' * several}{survey.name(paths[0])}"
        lines.append(f"  {which}: " + (f"read by {flag}" if flag else "no format reads this by itself"))
    return lines


def skipped_annotations(files: Sequence[Path], ordered: FrameOrder) -> dict[Path, str]:
    """Entries for `Dataset.unread`: the masks and label images that `order_frames` skipped among `files`."""
    used = set(itertools.chain(*ordered.sequences))
    return {path: f"--include='{re.sub('[0-9]+', '*', path.name)}'" for path in files if path not in used}


def _files_read(survey: Survey, format_name: str) -> list[Path]:
    """The files that a format reads. Some formats fall back on one kind of file only if another is absent."""
    if format_name == "moving_mnist":
        published = survey.matching(r"mnist_test_seq\.npy") or survey.matching(r".*\.npy")
        return published[:1] + (survey.matching(_DIGITS) or survey.matching(r".*\.npz")[:1])
    if format_name == "series" and (tables := survey.matching(_TABLE)):
        return tables
    if format_name in ("series", "arrays"):
        return survey.matching(ARRAY) + survey.stores or survey.matching(MATLAB)
    return files_read_by(format_name, survey)


def _array_annotations(read: set[Path], survey: Survey, options: DataOptions) -> dict[Path, str]:
    """With --axes that have no time, arrays are ordered as frames are."""
    folders = collections.defaultdict(list)
    if options.axes and "T" not in options.axes.upper():
        for path in filter(read.__contains__, survey.files):
            folders[path.parent].append(path)
    return {
        path: flag
        for paths in folders.values()
        for path, flag in skipped_annotations(paths, order_frames(paths)).items()
    }


def _kind(path: Path) -> _Kind:
    found = (kind for kind in _KINDS if re.fullmatch(kind.pattern, path.name, re.IGNORECASE | re.DOTALL))
    return next(found, None) or (_STORE if path.is_dir() else _OTHER)
