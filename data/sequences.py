"""The sequences of a data set, before they are divided into splits or cut into clips."""

import dataclasses
import functools
import itertools

import numpy as np

from foreframe.data.dataset import Dataset, Part
from foreframe.data.files.cache import digest
from foreframe.data.files.inventory import Inventory
from foreframe.data.files.survey import recognise
from foreframe.data.options import DataOptions
from foreframe.data.splits.segments import stated_segments
from foreframe.data.times import dates
from foreframe.data.times.frame_names import times_in_names


class Sequences:
    """A dataset with the options that it was read under. Its sequences are numbered from 0, part after part."""

    def __init__(self, options: DataOptions, dataset: Dataset) -> None:
        self.options, self.dataset = options, dataset
        self.lengths = np.concatenate([np.asarray(part.lengths, "int64") for part in dataset.parts])
        self.stated = stated_segments(dataset)

    @functools.cached_property
    def members(self) -> list[tuple[Part, int]]:
        """The part of each sequence, and its number there."""
        return [(part, index) for part in self.dataset.parts for index in range(len(part.lengths))]

    @functools.cached_property
    def inventory(self) -> Inventory:
        """The data's files, as they are when this is first asked for."""
        if not self.options.data:
            return Inventory(self.options)
        return Inventory(dataclasses.replace(self.options, dataset=recognise(self.options)))

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the names and lengths of the sequences, which stays the same when the data is moved."""
        # Generated sequences are as long as the clips asked for.
        return digest([(p.name, p.split, p.endless or int(np.sum(p.lengths))) for p in self.dataset.parts])

    @functools.cached_property
    def dates(self) -> list[np.ndarray] | None:
        """The seconds since 1970 of each frame of each sequence, if they all have dates."""
        if not all(part.clock or part.frame_files for part in self.dataset.parts):
            return None
        found = (seconds_on(self.dataset, part, index) for part, index in self.members)
        dated = list(itertools.takewhile(lambda times: times is not None, found))
        return dated if len(dated) == len(self.lengths) else None  # type: ignore[return-value]

    def name(self, part: int, sequence: int) -> str:
        """What messages call a sequence: its part's name, with its number if the part has several."""
        found = self.dataset.parts[part]
        return found.name if len(found.lengths) == 1 else f"{found.name} #{sequence}"


def seconds_on(dataset: Dataset, part: Part, index: int) -> np.ndarray | None:
    """The seconds since 1970 of each frame of a sequence, if it has dates."""
    if part.frame_files and len(part.lengths) == 1:
        return times_in_names(part.frame_files)
    if not part.clock:
        return None
    if (clock := part.clock(index)).dtype.kind == "M":
        return dates.seconds(clock)
    return clock if dataset.grid.get("calendar") else None
