"""The arrays in .npy, .npz, HDF5, MATLAB 7.3 and Zarr files, opened without reading them."""

import functools
import json
import math
import os
import re
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from foreframe.data.files import progress
from foreframe.data.files.cache import Entry, MappedArray
from foreframe.data.options import DataOptions
from foreframe.data.values import encodings
from foreframe.utils.errors import UserError

ARRAY = r".*\.(np[yz]|h5|hdf5?)"
MATLAB = r".*\.mat"
ZARR_MARKS = {".zgroup", ".zarray", "zarr.json"}  # A folder with one of these files is a store.
_CHUNK = 2**20


class _Hdf5Array:
    """Opened for each read, so that a folder of thousands does not hold as many files open."""

    def __init__(self, path: Path, dataset: h5py.Dataset) -> None:
        self.path, self._name, self.dtype = path, dataset.name, dataset.dtype
        self.attrs = {name: dataset.attrs[name] for name in encodings.STATED if name in dataset.attrs}
        self.dimensions = np.ravel(dataset.attrs.get("DIMENSION_LABELS", [])).astype(str).tolist()
        # MATLAB stores its arrays with the axes reversed. They are shown as MATLAB shows them.
        self._reversed = "MATLAB_class" in dataset.attrs
        self.shape = (dataset.shape or ())[:: -1 if self._reversed else 1]

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            with h5py.File(self.path, locking=False) as file:
                if self._reversed:
                    return file[self._name][whole_index(index, len(self.shape))[::-1]].T
                return file[self._name][index]
        except OSError:
            raise UserError(f"{self.path} is corrupt: {self._name} cannot be read.") from None


class _ZarrArray:
    def __init__(self, path: Path, array: Any, dimensions: Sequence[str] = (), depth: int = 0) -> None:
        """A dimension named z is left out, and read at `depth`."""
        self.path, self._array, self.dtype = path, array, array.dtype
        self._depth = (list(dimensions).index("z"), depth) if "z" in dimensions else None
        self.dimensions = [name for name in dimensions if name != "z"]
        self.shape = tuple(side for axis, side in enumerate(array.shape) if not self._depth or axis != self._depth[0])
        self.attrs = {name: array.attrs[name] for name in encodings.STATED if name in array.attrs}
        self.rows_in_chunk = array.chunks[0] if array.chunks else 1

    def __getitem__(self, index: Any) -> np.ndarray:
        if self._depth:
            (axis, depth), index = self._depth, whole_index(index, len(self.shape))
            index = (*index[:axis], depth, *index[axis:])
        try:
            return np.asarray(self._array[index])
        except (RuntimeError, ValueError, OSError):
            raise UserError(f"{self.path} is corrupt: {self._array.path} cannot be read.") from None


def whole_index(index: Any, rank: int) -> tuple[Any, ...]:
    """An index of numbers and slices, with an entry for every axis."""
    index = index if isinstance(index, tuple) else (index,)
    return (*index, *[slice(None)] * (rank - len(index)))


def is_zarr(path: Path) -> bool:
    """Whether it is the folder of a Zarr 2 or 3 store."""
    return any((path / mark).exists() for mark in ZARR_MARKS)


def open_arrays(path: Path, options: DataOptions) -> dict[str, Any]:
    """Each array under its key; an .npy file's has the key "". They offer `shape`, `dtype` and slicing."""
    if options.level and not (path.is_dir() and is_ome(path)):
        raise UserError(f"--level has no effect on {path}. Of arrays, it picks a plane of OME-Zarr.")
    if path.is_dir():
        return _open_zarr(path, options)
    if path.stat().st_size == 0:
        raise UserError(f"{path} is empty.")
    if path.suffix.lower() == ".npz":
        return _open_npz(path, options)
    if path.suffix.lower() == ".mat" and not h5py.is_hdf5(path):
        raise UserError(f"{path} is not in MATLAB's format 7.3. Save it with save(..., '-v7.3').")
    if path.suffix.lower() in (".h5", ".hdf", ".hdf5", ".mat"):
        return _open_hdf5(path)
    return {"": _open_npy(lambda: MappedArray(path), path)}


def _open_npy(opening: Callable[[], MappedArray], name: object) -> MappedArray:
    try:
        return opening()
    except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        if "Python objects" in str(error):
            raise UserError(f"{name} is an object array, which would need unpickling. Save numbers.") from None
        raise UserError(f"{name} is truncated, corrupt or not a NumPy array.") from None


def _open_npz(path: Path, options: DataOptions) -> dict[str, Any]:
    def unpack(folder: Path) -> None:
        if sum(member.file_size for member in members) > shutil.disk_usage(folder).free:
            raise UserError(f"{path} unpacks to more than there is room for in the cache (--cache_dir).")
        with zipfile.ZipFile(path) as archive:
            for number, member in enumerate(members):
                with archive.open(member) as source, (folder / f"{number}.npy").open("wb") as target:
                    shutil.copyfileobj(source, target)

    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        entry = Entry([path], "npz", unpack, options)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise UserError(f"{path} is truncated, corrupt or not an .npz file.") from None
    arrays, failures = {}, []
    for number, member in enumerate(members):
        key = member.filename.removesuffix(".npy")
        try:
            arrays[key] = _open_npy(functools.partial(entry.array, f"{number}.npy"), f"{key!r} in {path}")
        except UserError as error:
            failures.append(error)
    # Pickled notes beside the frames do no harm, as they are never opened.
    if failures and not any(len(array.shape) > 1 for array in arrays.values()):
        raise failures[0]
    return arrays


def _open_hdf5(path: Path) -> dict[str, Any]:
    arrays = {}

    def collect(key: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.attrs.get("MATLAB_class") not in (b"char", b"cell"):
            arrays[key] = _Hdf5Array(path, item)

    try:
        with h5py.File(path, locking=False) as file:
            file.visititems(collect)
    except (OSError, RuntimeError):
        raise UserError(f"{path} is truncated, corrupt or not an HDF5 file.") from None
    return arrays


def _open_zarr(path: Path, options: DataOptions) -> dict[str, Any]:
    import zarr

    refuse_pickles(path)
    try:
        store = zarr.open(path, mode="r")
        members = {"": store} if isinstance(store, zarr.Array) else dict(store.members(max_depth=None))
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise UserError(f"{path} is a damaged Zarr store, or uses a codec that is not installed ({error}).") from None
    arrays = {key: members[key] for key in sorted(members) if isinstance(members[key], zarr.Array)}
    groups = {key: one for key, one in ({"": store} | members).items() if not re.search("(^|/)labels(/|$)", key)}
    pyramids = {key: found for key, one in groups.items() if (found := _pyramid(dict(one.attrs)))}
    # --key may name any level of a pyramid, or its labels, as a plain array.
    if options.key or not pyramids:
        return {key: _ZarrArray(path, array) for key, array in arrays.items()}
    return dict(_finest_level(path, key, pyramid, arrays, options.level) for key, pyramid in pyramids.items())


def is_ome(store: Path) -> bool:
    """Whether a Zarr store is an OME image, or a plate or collection of them."""
    attributes = _metadata(store / ".zattrs") or _metadata(store / "zarr.json").get("attributes", {})
    return bool(set(attributes) & {"ome", "plate", "bioformats2raw.layout"}) or bool(_pyramid(attributes))


def _pyramid(attributes: dict[str, Any]) -> Any:
    scales = attributes.get("ome", attributes).get("multiscales")
    return scales[0] if isinstance(scales, list) and scales and "datasets" in scales[0] else None


def _finest_level(path: Path, group: str, pyramid: Any, arrays: dict[str, Any], level: str | None) -> tuple[str, Any]:
    """The key and the array of the full resolution of an OME image, at one depth."""
    try:
        array = arrays[key := f"{group}/{pyramid['datasets'][0]['path']}".lstrip("/")]
        names = [(axis if isinstance(axis, str) else axis["name"]).lower() for axis in pyramid.get("axes", "tczyx")]
        depths = dict(zip(names, array.shape, strict=True)).get("z", 1)
    except (KeyError, IndexError, TypeError, ValueError):
        raise UserError(f"{path} is a damaged OME-Zarr store: it lacks the image that it lists.") from None
    if "t" not in names:
        raise UserError(
            f"{path} has the axes {', '.join(names)}, and no time. Name its array with --key={key} and --axes."
        )
    if (depths > 1 or level) and not (level and level.isdecimal() and int(level) < depths):
        raise UserError(f"{path} has {depths} levels along Z. Pick one with --level=0 to {depths - 1}.")
    return key, _ZarrArray(path, array, names, int(level or 0))


def refuse_pickles(store: Path) -> None:
    """A Zarr store may name `pickle` as its codec, and reading it would then run the code in its chunks."""
    for folder, folders, names in os.walk(store, followlinks=True):
        for name in {*ZARR_MARKS, ".zmetadata"}.intersection(names):
            text = json.dumps(_metadata(Path(folder, name)))
            if re.search(r'"(id|name)": "(numcodecs\.)?pickle"', text):
                raise UserError(f"{Path(folder)} holds pickled objects, which are never opened. Save numbers.")
        if ".zarray" in names or ("c" in folders and _metadata(Path(folder, "zarr.json")).get("node_type") == "array"):
            folders.clear()


def _metadata(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise UserError(f"{path} is truncated or corrupt.") from None


def chunks(array: Any, lead: tuple[int, ...] = ()) -> Iterator[np.ndarray]:
    """All of an array in order, in pieces of about a million values or of one stored chunk."""
    length, inner = array.shape[len(lead)], math.prod(array.shape[len(lead) + 1 :])
    stored = 0 if lead else getattr(array, "rows_in_chunk", 0)
    if rows := max(_CHUNK // inner, stored if stored * inner <= 64 * _CHUNK else 0):
        for start in range(0, length, rows):
            progress.tick()
            yield array[(*lead, slice(start, start + rows))]
    else:
        for index in range(length):
            yield from chunks(array, (*lead, index))
