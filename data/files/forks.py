"""A map over forked processes, for many small pieces of work on which threads would wait for Python's lock."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import Any

import cv2

from foreframe.utils.errors import RunError

_TASKS_FOR_EACH, _LARGEST_TASK = 8, 32
_job: tuple[Callable[[Any], Any], Sequence[Any]]  # In a forked process: the work, and its items.


def can_fork() -> bool:
    """The system libraries of macOS do not survive a fork, and a worker of `multiprocessing.Pool` may start nothing."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


@contextlib.contextmanager
def mapped(work: Callable[[Any], Any], items: Sequence[Any], *, count: int) -> Iterator[Iterator[Any]]:
    """`work(item)` for each item, in order, from `count` processes. It must use no backend, and no file that is open.

    The processes end at once when the block does, or when this process is killed.
    """
    lifeline = multiprocessing.Pipe(duplex=False)
    size = max(1, min(_LARGEST_TASK, len(items) // (count * _TASKS_FOR_EACH)))
    with contextlib.ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # Its pool of threads would not survive the fork.
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (work, items, *lifeline))
        stack.callback(pool.shutdown)
        for end in lifeline:
            stack.enter_context(end)
        try:
            with warnings.catch_warnings(action="ignore"):  # Of the backend's threads, which the work does not need.
                tasks = [pool.submit(_do, slice(start, start + size)) for start in range(0, len(items), size)]
            yield (result for task in tasks for result in task.result())
        except BrokenProcessPool:
            raise RunError("A process that reads files was killed, perhaps for lack of memory.") from None


def _begin(work: Callable[[Any], Any], items: Sequence[Any], listening: Connection, parents: Connection) -> None:
    global _job
    _job = work, items
    parents.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_when_closed, args=(listening,), daemon=True).start()


def _end_when_closed(lifeline: Connection) -> None:
    lifeline.poll(None)
    os._exit(0)


def _do(chosen: slice) -> list[Any]:
    work, items = _job
    return list(map(work, items[chosen]))
