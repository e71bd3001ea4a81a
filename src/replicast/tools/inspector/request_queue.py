"""The queue that passes queries from the web server's thread to the node's thread."""

from __future__ import annotations

import contextlib
import logging
import time
from collections import deque
from concurrent.futures import Future, InvalidStateError
from typing import Any, Final

from replicast.tools.inspector.objects import Answer

log = logging.getLogger(__name__)

SLICE: Final = 0.002  # seconds of each update
MOST_WAITING: Final = 64


class RequestQueue:
    """Holds the unfinished queries, and works on them for a short time in each update."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[Answer, Future[Any]]] = deque()

    def submit(self, answer: Answer) -> Future[Any]:
        """Queue a query from any thread, and return a future for its result.

        The generator `answer` has not started, so it has read nothing from the node yet. Raises
        TimeoutError if the queue is full.
        """
        if len(self.waiting) >= MOST_WAITING:
            raise TimeoutError
        self.waiting.append((answer, future := Future[Any]()))
        return future

    def work(self) -> None:
        """Advance the queries in turn for up to `SLICE` seconds, so that none blocks the others."""
        deadline = time.perf_counter() + SLICE
        while self.waiting and time.perf_counter() < deadline:
            answer, future = self.waiting.popleft()
            with contextlib.suppress(InvalidStateError):  # the asker has just given up
                if not future.cancelled() and _advance(answer, future):
                    self.waiting.append((answer, future))


def _advance(answer: Answer, future: Future[Any]) -> bool:
    """Run one step of a query, and return whether it has more to do."""
    try:
        next(answer)
    except StopIteration as done:
        future.set_result(done.value)
    except ValueError as error:
        future.set_exception(error)
    except Exception as error:  # such as a value's own __repr__; it must not stop the game
        log.exception("the inspector could not answer")
        future.set_exception(ValueError(f"{type(error).__name__}: {error}"))
    else:
        return True
    return False
