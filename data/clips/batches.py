"""Reading the training batches of a source ahead of their steps, in threads or processes."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from foreframe.data.clips.processes import Read, in_processes
from foreframe.data.clips.source import Source
from foreframe.data.files.forks import can_fork
from foreframe.utils.clip import Clip
from foreframe.utils.scaling import Scaling


def read_ahead(
    source: Source,
    *,
    start: int,
    size: int,
    seed: int,
    scaling: Scaling,
    rows: range | None = None,
    place: Callable[[Clip], Any] = lambda clip: clip,
    threads: int = 2,
) -> Generator[Any, None, None]:
    """Normalised batches from the one after step `start`, read ahead. `rows` is this worker's share.

    The reading threads also pass each `Clip` through `place`, which may move it to a device.
    """

    rows = rows or range(size)
    read: Read = functools.partial(source.training_clips, seed=seed)

    def load(done: int) -> Any:
        return place(scaling.normalise(read([done * size + row for row in rows])))

    with contextlib.ExitStack() as stack:
        frames_alone = not (source.layout.masked or source.layout.worded)
        if source.dataset.in_processes and frames_alone and threads > 2 and can_fork():
            read = stack.enter_context(in_processes(read, count=threads, rows=len(rows)))
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        ahead: collections.deque[Future[Any]] = collections.deque()
        for done in itertools.count(start):
            ahead.append(pool.submit(load, done))
            if len(ahead) > threads + 1:
                yield ahead.popleft().result()
