"""Runs a demo's child processes, each with a pipe to the parent.

Children ignore Ctrl-C and exit when their pipe closes, so none outlives the parent.
"""

import logging
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, Final, NamedTuple, Self

from replicast.demos import DemoError

SECONDS_TO_EXIT: Final = 3.0  # after which a child is killed


class _Logged(NamedTuple):
    """A log line that a child forwards to the parent."""

    text: str


class ChildProcesses:
    """Starts child processes and exchanges messages with them.

    Each distinct line that they log is passed to `warn` once.
    """

    def __init__(self, warn: Callable[[str], object]) -> None:
        self._warn = warn
        self._warned: set[str] = set()
        self._pipes: dict[str, Connection] = {}
        self._processes: dict[str, BaseProcess] = {}

    def start(self, name: str, main: Callable[..., None], *arguments: object) -> None:
        """Run `main(pipe, *arguments)` in a new process."""
        context = multiprocessing.get_context("spawn")
        self._pipes[name], theirs = context.Pipe()
        process = context.Process(target=_child, args=(main, theirs, *arguments), name=name)
        with theirs, _ctrl_c_blocked():
            process.start()
            self._processes[name] = process

    def pid(self, name: str) -> int | None:
        """Return a child's process id."""
        return self._processes[name].pid

    def kill(self, name: str) -> None:
        """Kill a child without letting it disconnect, to imitate a crash."""
        process = self._processes.pop(name)
        process.kill()
        process.join()
        self._pipes.pop(name).close()

    def tell(self, name: str, message: object) -> None:
        """Send a message to a child. If the child has died, `listen` reports it."""
        with suppress(ConnectionError):  # `listen` finds out why
            self._pipes[name].send(message)

    def listen(self, seconds: float) -> Iterator[tuple[str, Any]]:
        """Wait up to `seconds` for messages, and yield each with its sender's name.

        Raises `DemoError` if a child has failed.
        """
        ready = wait(self._pipes.values(), seconds)
        for name, pipe in self._pipes.items():
            if pipe not in ready:
                continue
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                raise DemoError(f"{name}: the process ended unexpectedly") from None
            if isinstance(message, DemoError):
                raise DemoError(f"{name}: {message}")
            if not isinstance(message, _Logged):
                yield name, message
            elif message.text not in self._warned:
                self._warned.add(message.text)
                self._warn(message.text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with _on_ctrl_c(signal.SIG_IGN):
            for pipe in self._pipes.values():
                pipe.close()
            deadline = time.monotonic() + SECONDS_TO_EXIT
            for process in self._processes.values():
                process.join(max(0, deadline - time.monotonic()))
                process.kill()
                process.join()


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Catch Ctrl-C in place of raising, and yield a list that stays empty until it is pressed."""
    requests: list[int] = []
    with _on_ctrl_c(lambda number, frame: requests.append(number)):
        yield requests


@contextmanager
def _on_ctrl_c(handler: Callable[[int, Any], object] | signal.Handlers) -> Iterator[None]:
    former = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, former)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block SIGINT. A child inherits the signal mask, so Ctrl-C cannot interrupt its imports."""
    if sys.platform == "win32":
        yield
    else:
        # Otherwise the first child starts it, which unblocks SIGINT.
        resource_tracker.ensure_running()
        former = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, former)


class _Forwarder(logging.Handler):
    """A logging handler that sends a child's log lines to the parent."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        """Send one formatted line, unless the parent has closed the pipe."""
        with suppress(ConnectionError):
            self._pipe.send(_Logged(self.format(record)))


def _child(main: Callable[..., None], pipe: Connection, *arguments: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger().addHandler(_Forwarder(pipe))
    with suppress(EOFError, ConnectionError):  # the parent has hung up
        try:
            main(pipe, *arguments)
        except DemoError as error:
            pipe.send(error)
