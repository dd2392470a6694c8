"""xarray objects from Python. They go through a NetCDF file, and so keep their names, units and dates."""

import hashlib
import sys
from pathlib import Path
from typing import Any

from foreframe.utils.errors import UserError
from foreframe.utils.files import replacing


def is_labelled(value: Any) -> bool:
    """A Dataset, or a DataArray of measurements with dates. Any other DataArray is just an array."""
    if not (xarray := sys.modules.get("xarray")) or not isinstance(value, xarray.Dataset | xarray.DataArray):
        return False
    dated = any(index.dtype.kind == "M" or isinstance(index, xarray.CFTimeIndex) for index in value.indexes.values())
    return isinstance(value, xarray.Dataset) or (dated and value.dtype.kind == "f")


def save(value: Any, name: str, folder: Path) -> Path:
    """Writes it within `folder`, under a hash of its content."""
    dataset = value if hasattr(value, "data_vars") else value.to_dataset(name=value.name or "values")
    try:
        # The packing of the file that it came from may not hold what has been computed since.
        content = dataset.drop_encoding().to_netcdf(engine="netcdf4")
    except (TypeError, ValueError) as error:
        raise UserError(f"The xarray object for {name} does not fit NetCDF: {error}") from None
    if not (path := folder / hashlib.sha256(content).hexdigest()[:24] / f"{name}.nc").exists():
        with replacing(path) as partial:
            partial.write_bytes(content)
    return path
