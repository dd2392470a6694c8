"""Reads NetCDF 3 or 4, and Zarr stores whose arrays name their dimensions."""

import re
from pathlib import Path
from typing import Any

from foreframe.data.arrays.array_files import is_ome, refuse_pickles
from foreframe.data.dataset import Dataset
from foreframe.data.fields import gridded
from foreframe.data.fields.containers import Container, files_of
from foreframe.data.files.survey import Survey
from foreframe.data.options import DataOptions
from foreframe.utils.errors import UserError

FILES = r".*\.(nc[34]?|cdf|netcdf)"
_MAGIC = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF\r\n\x1a\n")


def files(survey: Survey) -> list[Path]:
    """Also those without a suffix, as WRF writes them."""
    return files_of(survey, FILES, _MAGIC) + survey.stores


def recognises(survey: Survey) -> bool:
    """Whether there is a NetCDF file, or a Zarr store whose arrays name their dimensions."""
    return bool(files_of(survey, FILES, _MAGIC)) or any(map(_names_dimensions, survey.stores[:1]))


def _names_dimensions(store: Path) -> bool:
    texts = (path.read_bytes() for name in (".zattrs", "zarr.json") for path in store.glob(f"*/{name}"))
    return not is_ome(store) and any(re.search(rb'_ARRAY_DIMENSIONS|"dimension_names":\s*\[', text) for text in texts)


def read(options: DataOptions) -> Dataset:
    """As `gridded.read`."""
    survey = Survey(options)
    return gridded.read(survey, [survey.path] if survey.path.is_file() else files(survey), CONTAINER, options)


def _open(path: Path, options: DataOptions) -> list[Any]:
    import xarray

    as_stored: Any = {"mask_and_scale": False, "decode_times": False, "decode_timedelta": False, "cache": False}
    if path.is_dir():
        refuse_pickles(path)
        return [xarray.open_dataset(path, engine="zarr", consolidated=False, **as_stored)]
    dataset = xarray.open_dataset(path, engine="netcdf4", **as_stored)
    # The library reads the missing end of a NetCDF 3 file as zeros.
    if path.stat().st_size < dataset.nbytes and _is_uncompressed(path):
        dataset.close()
        raise UserError(f"{path} is truncated: it is smaller than its variables.")
    for name in dataset.data_vars:
        _state_default_fill(dataset.variables[name])
    return [dataset]


def _is_uncompressed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"CDF"


def _state_default_fill(variable: Any) -> None:
    """Cells that were never written hold their type's default. Plain bytes, as of a picture, may take any value."""
    import netCDF4

    is_plain_bytes = variable.dtype.itemsize == 1 and not variable.attrs.keys() & {"units", "scale_factor"}
    if variable.dtype.kind in "iu" and not is_plain_bytes:
        variable.attrs.setdefault("_FillValue", variable.dtype.type(netCDF4.default_fillvals[variable.dtype.str[1:]]))


CONTAINER = Container("NetCDF or Zarr", _open, reads_patches=True)
