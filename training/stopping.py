"""Requests to stop, which the training loop honours between steps."""

import enum
import signal
import time
from types import FrameType
from typing import Any, Self


class Stop(enum.IntEnum):
    """Workers that have different reasons follow the highest."""

    NO = 0
    TIME_UP = 1
    SIGNAL = 2
    CTRL_C = 3

    @property
    def status(self) -> int:
        """75 is EX_TEMPFAIL: the run is saved and wants to be started again."""
        return {Stop.SIGNAL: 75, Stop.CTRL_C: 130}.get(self, 0)


_SIGNALS = {signal.SIGTERM: Stop.SIGNAL, signal.SIGUSR1: Stop.SIGNAL, signal.SIGINT: Stop.CTRL_C}


class Stopper:
    """Catches the signals while in use. Before training starts, and on a second Ctrl-C, it stops at once."""

    def __init__(self, max_minutes: float | None) -> None:
        self._minutes, self._deadline, self._asked = max_minutes, float("inf"), Stop.NO
        self._training = False

    def __enter__(self) -> Self:
        self._before = {number: signal.signal(number, self._catch) for number in _SIGNALS}
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def start(self) -> None:
        """Starts the clock, and takes back SIGTERM, which TensorFlow's cluster service claims."""
        signal.signal(signal.SIGTERM, self._catch)
        self._training = True
        if self._minutes:
            self._deadline = time.monotonic() + 60 * self._minutes

    def reason(self) -> Stop:
        return self._asked or (Stop.TIME_UP if time.monotonic() >= self._deadline else Stop.NO)

    def _catch(self, number: int, _: FrameType | None) -> None:
        reason = _SIGNALS[signal.Signals(number)]
        if not self._training or self._asked == reason == Stop.CTRL_C:
            raise SystemExit(reason.status)
        self._asked = max(self._asked, reason)
