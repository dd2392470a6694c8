"""Reading many files: in parallel, with a progress bar, and stopping promptly on Ctrl-C."""

import contextlib
import contextvars
import functools
import io
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from foreframe.data.files import forks
from foreframe.utils.cores import usable_cores

SILENT_SECONDS = 2.0
_TERMINAL_SECONDS, _LOG_SECONDS = 0.5, 15.0  # Between two reports.
_MAX_THREADS, _FEWEST_TO_FORK = 16, 100
_TIME_ONLY, _WITH_FILES = "{desc}: {elapsed}{postfix}", "{desc}: {n:,} of {total:,} files |{bar:20}| {elapsed}{postfix}"

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Progress:
    def __init__(self, title: str) -> None:
        self.ended, self.frames, self._terminal = threading.Event(), 0, sys.stderr.isatty()
        file = sys.stderr if self._terminal else io.StringIO()
        self.bar = tqdm(desc=title, file=file, bar_format=_TIME_ONLY, delay=SILENT_SECONDS, miniters=0, leave=False)

    def report(self) -> None:
        """Runs in a thread, since one file can take minutes. A log gets whole lines in place of a redrawn bar."""
        pause = SILENT_SECONDS
        with self.bar:
            while not self.ended.wait(pause):
                self.bar.set_postfix_str(f"{self.frames:,} frames" if self.frames else "", refresh=False)
                self.bar.update(0) if self._terminal else print(self.bar, file=sys.stderr, flush=True)
                pause = _TERMINAL_SECONDS if self._terminal else _LOG_SECONDS


_current: contextvars.ContextVar[_Progress | None] = contextvars.ContextVar("progress", default=None)


@contextlib.contextmanager
def reporting(title: str) -> Iterator[_Progress]:
    """Shows the progress of the block on standard error, once it has taken `SILENT_SECONDS`."""
    if outer := _current.get():
        yield outer
        return
    progress = _Progress(title)
    token, reporter = _current.set(progress), threading.Thread(target=progress.report, daemon=True)
    reporter.start()
    try:
        yield progress
    finally:
        progress.ended.set()
        _current.reset(token)
        reporter.join()


def tick(frames: int = 0) -> None:
    """Counts decoded frames, and raises `CancelledError` after an error or Ctrl-C elsewhere. Long loops call it."""
    if progress := _current.get():
        progress.frames += frames
        if progress.ended.is_set():
            raise CancelledError


def in_parallel(work: Callable[[Item], Result], files: Sequence[Item], *, fork_safe: bool = False) -> list[Result]:
    """`work(file)` for each file, in order. Unlike tqdm's `thread_map`, an error or Ctrl-C stops running calls too.

    Many files are read in processes if the work is `fork_safe`, as `forks.mapped` defines it, and else in threads.
    """
    count = min(usable_cores(), _MAX_THREADS)
    forked = fork_safe and count > 1 and len(files) >= _FEWEST_TO_FORK and forks.can_fork()
    with reporting("Reading") as progress:
        bar, results = progress.bar, []
        bar.n, bar.total, bar.bar_format = 0, len(files) or 1, _WITH_FILES if len(files) > 1 else _TIME_ONLY
        threads = functools.partial(_in_threads, progress=progress)
        with (forks.mapped if forked else threads)(work, files, count=count) as found:
            for result in found:
                results.append(result)
                bar.n += 1
    return results


@contextlib.contextmanager
def _in_threads(
    work: Callable[[Item], Result], files: Sequence[Item], *, count: int, progress: _Progress
) -> Iterator[Iterator[Result]]:
    with ThreadPoolExecutor(count, initializer=_current.set, initargs=(progress,)) as pool:
        try:
            yield pool.map(work, files)
        except BaseException:
            progress.ended.set()
            pool.shutdown(cancel_futures=True)
            raise
