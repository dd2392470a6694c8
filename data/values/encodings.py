"""Decodes stored numbers by their CF attributes: scale, offset, fill values and valid range."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

_BY_XARRAY = ("scale_factor", "add_offset", "_FillValue", "_Unsigned")
STATED = (*_BY_XARRAY, "missing_value", "valid_range", "valid_min", "valid_max")
_DEFAULT_FILL = 9.9692099683868690e36  # What NetCDF puts in a cell of floats that got no value.
_USUAL_CODES = (-2147483648, -99999, -32768, -32767, -9999.9, -9999, -999.9, -999, 9999, 32767, 65535, 99999)
_IMPLAUSIBLY_LARGE = 1e19


def decoded(
    stored: np.ndarray, attributes: Mapping[str, Any], missing: float | None = None, dtype: str = "float32"
) -> np.ndarray:
    """Decodes to floats, with NaN where missing. `missing` is a further fill value, stored or decoded."""
    import xarray

    known = {name: np.ravel(attributes[name])[0] for name in _BY_XARRAY if name in attributes}
    # In float32, 10 times 0.01 is less than 0.1. So the packing is applied in float64, as the decimals that were meant.
    packing = {name: np.float64(str(known[name])) for name in known.keys() & {"scale_factor", "add_offset"}}
    variable = xarray.Variable(("cell",), stored.ravel(), known | packing)
    values = xarray.decode_cf(xarray.Dataset({"v": variable}))["v"].values.reshape(stored.shape)
    if stored.dtype.kind in "iu" and packing.get("add_offset") and (scale := abs(packing.get("scale_factor", 1))):
        values = values.round(7 - int(np.log10(scale)))  # What the offset cancels is exactly 0.
    further = [] if missing is None else [missing]
    unknown = _is_code(stored, [*np.ravel(attributes.get("missing_value", [])), _DEFAULT_FILL, *further])
    # xarray leaves the valid range alone. CF gives it in stored units, but some files give it as decoded floats.
    low, high = attributes.get("valid_range", (attributes.get("valid_min"), attributes.get("valid_max")))
    is_unsigned = str(known.get("_Unsigned")).lower() == "true" and stored.dtype.kind == "i"
    counts = stored.astype(stored.dtype.str.replace("i", "u")) if is_unsigned else stored
    for limit, beyond in ((low, np.less), (high, np.greater)):
        if limit is not None:
            limit = np.ravel(limit)[0]
            if limit.dtype.kind == "f" and stored.dtype.kind != "f":
                unknown |= beyond(values.astype(limit.dtype), limit)
            else:
                unknown |= beyond(counts, limit.astype(counts.dtype) if is_unsigned else limit)
    return without(np.where(unknown, np.nan, values), further, dtype)


def without(values: np.ndarray, codes: Iterable[float], dtype: str = "float32") -> np.ndarray:
    """Converts to floats, with NaN in place of these missing-value codes."""
    return np.where(_is_code(values, codes), np.float32("nan"), values).astype(dtype)


def _is_code(values: np.ndarray, codes: Iterable[float]) -> np.ndarray:
    """Floats are compared as float32, in which a code such as 1e20 or -999.9 is often stored."""
    kind = "float32" if values.dtype.kind == "f" else "float64"
    with np.errstate(over="ignore"):
        return np.isin(values.astype(kind, copy=False), np.array(list(codes), "float64").astype(kind))


def undeclared_code(low: float, high: float, *, name: object) -> list[str]:
    """A warning, if the least or greatest physical value is one that usually stands for a missing one."""
    codes = np.array(_USUAL_CODES, "float32")
    return [
        f"Warning: {name} holds {value:.7g}, which is often a code for no measurement. "
        f"If it is, pass --missing={value:.9g}."
        for value in sorted({low, high})
        if np.float32(value) in codes or _IMPLAUSIBLY_LARGE < abs(value) < np.inf
    ]
