"""The arrays in .npy, .npz and HDF5 files, opened without reading them."""

import math
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foreframe.data.io.cache import MappedArray, cached
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

ARRAY = r".*\.(np[yz]|h5|hdf5?)"
_CHUNK = 2**20


class _Hdf5Array:
    """Opened for each read, so that a folder of thousands does not hold as many files open."""

    def __init__(self, path: Path, dataset: h5py.Dataset) -> None:
        self.path, self._name, self.shape, self.dtype = path, dataset.name, dataset.shape or (), dataset.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            with h5py.File(self.path, locking=False) as file:
                return file[self._name][index]
        except OSError:
            raise UserError(f"{self.path} is corrupt: {self._name} cannot be read.") from None


def open_arrays(path: Path, options: DataOptions) -> dict[str, Any]:
    """Each array under its key; an .npy file's has the key "". They offer `shape`, `dtype` and slicing."""
    if path.stat().st_size == 0:
        raise UserError(f"{path} is empty.")
    if path.suffix.lower() == ".npz":
        return _open_npz(path, options)
    if path.suffix.lower() in (".h5", ".hdf", ".hdf5"):
        return _open_hdf5(path)
    return {"": _open_npy(path, path)}


def _open_npy(path: Path, name: object) -> MappedArray:
    try:
        return MappedArray(path)
    except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        if "Python objects" in str(error):
            raise UserError(f"{name} is an object array, which would need unpickling. Save numbers.") from None
        raise UserError(f"{name} is truncated, corrupt or not a NumPy array.") from None


def _open_npz(path: Path, options: DataOptions) -> dict[str, Any]:
    def unpack(folder: Path) -> None:
        if sum(member.file_size for member in members) > shutil.disk_usage(folder).free:
            raise UserError(f"{path} unpacks to more than there is room for in the cache (--cache_dir).")
        for number, member in enumerate(members):
            with archive.open(member) as source, (folder / f"{number}.npy").open("wb") as target:
                shutil.copyfileobj(source, target)

    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            folder = cached([path], "npz", unpack, options)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise UserError(f"{path} is truncated, corrupt or not an .npz file.") from None
    arrays, failures = {}, []
    for number, member in enumerate(members):
        key = member.filename.removesuffix(".npy")
        try:
            arrays[key] = _open_npy(folder / f"{number}.npy", f"{key!r} in {path}")
        except UserError as error:
            failures.append(error)
    # Pickled notes beside the frames do no harm, as they are never opened.
    if failures and not any(len(array.shape) > 1 for array in arrays.values()):
        raise failures[0]
    return arrays


def _open_hdf5(path: Path) -> dict[str, Any]:
    arrays = {}

    def collect(key: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            arrays[key] = _Hdf5Array(path, item)

    try:
        with h5py.File(path, locking=False) as file:
            file.visititems(collect)
    except (OSError, RuntimeError):
        raise UserError(f"{path} is truncated, corrupt or not an HDF5 file.") from None
    return arrays


def chunks(array: Any, lead: tuple[int, ...] = ()) -> Iterator[np.ndarray]:
    """All of an array, in pieces of about a million values."""
    length, inner = array.shape[len(lead)], math.prod(array.shape[len(lead) + 1 :])
    if inner > _CHUNK:
        for index in range(length):
            yield from chunks(array, (*lead, index))
    else:
        for start in range(0, length, _CHUNK // inner):
            yield array[(*lead, slice(start, start + _CHUNK // inner))]
