"""Turns Ctrl-C and SIGTERM into a request to stop, so that a loop ends between two updates."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Yield a list that stays empty until Ctrl-C or SIGTERM arrives.

    A second signal interrupts as usual. Handlers that the program has set itself are left alone.
    """
    requests: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        requests.append(number)
        signal.signal(number, _DEFAULTS[number])

    in_main = threading.current_thread() is threading.main_thread()
    taken = [n for n, default in _DEFAULTS.items() if in_main and signal.getsignal(n) == default]
    for number in taken:
        signal.signal(number, note)
    try:
        yield requests
    finally:
        for number in taken:
            signal.signal(number, _DEFAULTS[number])
