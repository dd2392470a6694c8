"""Making batches in forked processes, for generated data on which threads would wait for Python's lock."""

import contextlib
import math
import mmap
import multiprocessing
import queue
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

import cv2
import numpy as np

from foreframe.utils.clip import Clip
from foreframe.utils.errors import RunError

Read = Callable[[Sequence[int]], Clip]  # The clips at some positions. Here they have frames alone.


@contextlib.contextmanager
def in_processes(read: Read, *, count: int, rows: int) -> Iterator[Read]:
    """`read`, for up to `count` threads at once that each ask for `rows` clips. It must use no backend."""
    shape = rows, *read([0]).frames.shape[1:]
    idle: queue.SimpleQueue[_Reader] = queue.SimpleQueue()

    def read_in_process(positions: Sequence[int]) -> Clip:
        reader = idle.get()
        try:
            return reader.read(positions)
        finally:
            idle.put(reader)

    with contextlib.ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # Its pool of threads would not survive the fork.
        for _ in range(count):
            idle.put(stack.enter_context(contextlib.closing(_Reader(read, shape))))
        yield read_in_process


class _Reader:
    """One process, which fills shared memory on request. It ends with its parent, however that ends."""

    def __init__(self, read: Read, shape: tuple[int, ...]) -> None:
        self._frames = np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), "float32").reshape(shape)
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._serve, args=(read, theirs))
        with theirs, warnings.catch_warnings(action="ignore"):  # Of the backend's threads, which it does not need.
            self._process.start()

    def read(self, positions: Sequence[int]) -> Clip:
        try:
            self._pipe.send(positions)
            error = self._pipe.recv()
        except (EOFError, OSError):
            raise RunError("A process that makes clips was killed, perhaps for lack of memory.") from None
        if error:
            raise error
        return Clip(self._frames.copy())

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _serve(self, read: Read, pipe: Connection) -> None:
        self._pipe.close()
        # A scheduler signals every process of a job, and the parent still needs batches until it has saved.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, signal.SIG_IGN)
        with contextlib.suppress(EOFError, OSError):
            while True:
                pipe.send(self._fill(read, pipe.recv()))

    def _fill(self, read: Read, positions: Sequence[int]) -> Exception | None:
        try:
            for row, position in zip(self._frames, positions, strict=True):
                row[:] = read([position]).frames[0]
        except Exception as error:
            return error
        return None
