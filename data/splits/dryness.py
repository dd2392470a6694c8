"""Finds a held-out period in which next to nothing happens, such as a dry one in a record of rain."""

import math

import numpy as np

from foreframe.data.dataset import SPLITS
from foreframe.data.sequences import Sequences
from foreframe.data.splits.segments import TEST, TRAIN, VALIDATION, lengths_of
from foreframe.data.times.time_steps import as_text

_MOST_MAPS, _MOST_VALUES = 48, 2**25  # Read from each split.
_OFTEN_AT_REST = 0.2  # A variable can be dry if at least this share of its training cells are at their least value.
_DRY = 0.05  # The share of wet cells, over that in training.


def warnings(sequences: Sequences, segments: np.ndarray) -> list[str]:
    """A line for each held-out split of maps that is dry in some variable."""
    dataset = sequences.dataset
    if dataset.kind != "field" or not sequences.dates or not (training := _sample(sequences, segments, TRAIN)).size:
        return []
    # Not the very least value, since a few cells of radar are below 0.
    least = np.quantile(np.where(np.isnan(training), np.nanmax(training, initial=0), training), 0.01, axis=0)
    usual, lines = _wet_share(training, least), []
    can_be_dry = (usual > 0) & (usual <= 1 - _OFTEN_AT_REST)
    for split in (VALIDATION, TEST) if can_be_dry.any() else ():
        if not (held_out := _sample(sequences, segments, split)).size:
            continue
        wet, rows = _wet_share(held_out, least), segments[(segments["split"] == split) & (lengths_of(segments) > 0)]
        ends = np.array([sequences.dates[row["number"]][[row["start"], row["stop"] - 1]] for row in rows])
        first, last = as_text(np.array([ends.min(), ends.max()]), dataset.grid.get("calendar") or "standard")
        lines += [
            f"Warning: the {SPLITS[split]} period, {first} to {last}, is dry: "
            f"{dataset.labels[channel] if dataset.labels else 'the field'} is above {least[channel]:g} in "
            f"{wet[channel]:.2%} of the cells, against {usual[channel]:.2%} in training. Its scores will say little. "
            "Choose other periods with --validation_from and --test_from."
            for channel in np.flatnonzero(can_be_dry & (wet < _DRY * usual))[:1]
        ]
    return lines


def _sample(sequences: Sequences, segments: np.ndarray, split: int) -> np.ndarray:
    """The cells [N,C] of maps that are evenly spread over a split."""
    rows, maps = segments[segments["split"] == split], []
    ends = np.cumsum(lengths_of(rows))
    count = _MOST_MAPS if len(ends) and ends[-1] else 0
    if count and (grid := sequences.dataset.parts[rows[0]["part"]].grid):
        count = int(np.clip(_MOST_VALUES // math.prod(grid.size), 2, count))
    for position in np.unique(np.linspace(0, ends[-1] - 1, count).astype(int)) if count else ():
        row = rows[number := ends.searchsorted(position, "right")]
        frames = (
            sequences.dataset.parts[row["part"]]
            .read(int(row["sequence"]), np.array([row["stop"] - ends[number] + position]))
            .frames
        )
        maps.append(
            frames[0, :: -(-frames.shape[1] // 256), :: -(-frames.shape[2] // 256)].reshape(-1, frames.shape[-1])
        )
    return np.concatenate(maps) if maps else np.zeros(0)


def _wet_share(cells: np.ndarray, least: np.ndarray) -> np.ndarray:
    return (cells > least).sum(axis=0) / np.maximum(np.isfinite(cells).sum(axis=0), 1)
