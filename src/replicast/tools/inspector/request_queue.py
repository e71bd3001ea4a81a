"""Where the web server's thread leaves questions, and the node's thread works on them."""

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
    def __init__(self) -> None:
        self.waiting: deque[tuple[Answer, Future[Any]]] = deque()

    def leave(self, answer: Answer) -> Future[Any]:
        """From any thread. `answer` has not begun, so nothing has been read yet."""
        if len(self.waiting) >= MOST_WAITING:
            raise TimeoutError
        self.waiting.append((answer, future := Future[Any]()))
        return future

    def work(self) -> None:
        """Take turns among the questions, so that a long search holds up no other."""
        deadline = time.perf_counter() + SLICE
        while self.waiting and time.perf_counter() < deadline:
            answer, future = self.waiting.popleft()
            with contextlib.suppress(InvalidStateError):  # the asker has just given up
                if not future.cancelled() and _advance(answer, future):
                    self.waiting.append((answer, future))


def _advance(answer: Answer, future: Future[Any]) -> bool:
    """Returns whether there is more to do."""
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
