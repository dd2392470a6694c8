"""Reading batches and moving them to their devices ahead of the step that needs them."""

from collections.abc import Callable, Generator
from typing import Any

from foreframe.data.clips.batches import read_ahead
from foreframe.data.clips.source import Source
from foreframe.runs.folder import Config
from foreframe.utils.clip import Clip
from foreframe.utils.cores import usable_cores

_MOST_THREADS = 16
_VALUES_AHEAD = 2**28  # In all the batches that wait: 1 GiB of float32.


def thread_count(values_in_batch: int) -> int:
    """One reading thread for each usable core, but no more than the memory for their batches allows."""
    return max(2, min(usable_cores(), _MOST_THREADS, _VALUES_AHEAD // values_in_batch))


def placed_batches(
    source: Source, config: Config, place: Callable[[Clip], Any], *, start: int, rows: range
) -> Generator[Any, None, None]:
    """The batches from the one after step `start`, normalised and placed. `rows` is this worker's share."""
    options = config.settings.run
    size = options.batch_size * config.settings.loss.batches
    threads = thread_count(len(rows) * config.values_in_clip)
    return read_ahead(
        source,
        start=start,
        size=size,
        seed=options.seed,
        scaling=config.scaling,
        rows=rows,
        place=place,
        threads=threads,
    )
