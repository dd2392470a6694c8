"""Forecasts as CSV files, with the names, units, coordinates and times of the input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas

from foreframe.inference.prediction import Prediction, Summaries
from foreframe.reports.tables import as_text
from foreframe.utils.files import replacing


def write_csv(
    forecasts: Sequence[Prediction],
    output: Path,
    summaries: Summaries,
    *,
    labels: Sequence[str],
    units: Sequence[str],
    hindcast: bool,
) -> None:
    """A row for each sequence, member, lead and cell. Quantiles and probabilities are further members."""
    headings = [as_text(f"{label} ({unit})" if unit else label) for label, unit in zip(labels, units, strict=True)]
    members = [*range(1, len(forecasts[0].samples) + 1), *summaries.names()]
    tables = []
    for one in forecasts:
        values = np.concatenate([one.samples, summaries.quantiles(one.samples), summaries.probabilities(one.samples)])
        member, lead, row, column = np.indices(values.shape[:4]).reshape(4, -1)
        known = one.context.coordinates or {}
        keys = {"sequence": as_text(one.context.name), "member": np.array(members, object)[member], "lead": lead + 1}
        keys |= {"forecast_reference_time": one.context.issued_text} if hindcast else {}
        keys |= {"time": known.get("local_time", known["time"])[lead]} if "time" in known else {}
        for index, names in ((row, ("lat", "y")), (column, ("lon", "x"))) if values.shape[2:4] != (1, 1) else ():
            name = names[0] if names[0] in known else names[1]
            keys[name] = known[name][index] if name in known else index
        cells = pandas.DataFrame(values.reshape(-1, len(labels)), columns=headings)
        tables.append(pandas.concat([pandas.DataFrame(keys), cells], axis=1))
    with replacing(output) as partial:
        pandas.concat(tables).to_csv(partial, index=False, errors="backslashreplace")
