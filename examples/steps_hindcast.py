"""Makes the forecasts of pysteps' STEPS for the same times as a hindcast of ours, so that `compare` can score both.

    pip install pysteps
    python examples/steps_hindcast.py RAIN.nc OURS.nc STEPS.nc

RAIN.nc holds one variable [time,y,x] in mm/h, on a grid in kilometres.
"""

import contextlib
import io
import sys
from typing import Any

import numpy as np
import pysteps
import xarray

_DRY, _DRY_DECIBELS = 0.1, -15.0  # The threshold of rain in mm/h, and the value of dry cells, as pysteps has them.


def steps(rates: np.ndarray, *, horizon: int, members: int, kilometres: float, minutes: float) -> np.ndarray:
    """[K,H,W] in mm/h -> [members,horizon,H,W], with NaN where the rain would come from beyond the map."""
    decibels = np.where(rates >= _DRY, 10 * np.log10(np.fmax(rates, _DRY)), _DRY_DECIBELS)
    settings = {"precip_thr": 10 * np.log10(_DRY), "kmperpixel": kilometres, "timestep": minutes, "seed": 1}
    with contextlib.redirect_stdout(io.StringIO()):
        motion = pysteps.motion.get_method("LK")(decibels)
        drawn = pysteps.nowcasts.get_method("steps")(decibels[-3:], motion, horizon, members, **settings)
    return np.where(drawn <= _DRY_DECIBELS, 0, 10 ** (drawn / 10)).astype("float32")


def hindcast(archive: str, ours: str, output: str) -> None:
    """Writes a file like `ours`, with as many members."""
    (rain,) = xarray.load_dataset(archive).data_vars.values()
    forecasts = xarray.load_dataset(ours)[rain.name]
    form: dict[str, Any] = {"horizon": forecasts.sizes["lead"], "members": forecasts.sizes["member"]}
    form |= {
        "kilometres": abs(float(rain.x[1] - rain.x[0])),
        "minutes": forecasts.lead.values[0] / np.timedelta64(1, "m"),
    }
    contexts = (rain.sel(time=slice(None, issued)).values[-4:] for issued in forecasts.forecast_reference_time.values)
    forecasts.copy(data=np.stack([steps(context, **form) for context in contexts])).to_netcdf(output)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    hindcast(*sys.argv[1:])
