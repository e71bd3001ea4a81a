"""Finishes a closed node's deliveries on a thread, so that `close()` never blocks the game.

The thread runs none of the game's code. It is not a daemon, so the program waits for it at exit.
"""

import atexit
import os
import sys
import threading
import time
from typing import Final
from weakref import WeakKeyDictionary

from replicast.system.closable import Closable
from replicast.system.network import Closing

POLL_INTERVAL: Final = 0.002  # seconds

_open_nodes: Final = WeakKeyDictionary[Closable, int]()  # with the process that made each


def close_at_exit(node: Closable) -> None:
    """Close a node when the program exits, if the game has not closed it by then."""
    _open_nodes[node] = os.getpid()


def is_failing() -> bool:
    """Return whether an error is unwinding this thread, or has ended the program."""
    ended = not threading.main_thread().is_alive() and hasattr(sys, "last_value")
    return ended or isinstance(sys.exception(), Exception | KeyboardInterrupt)


@atexit.register
def _close_open_nodes() -> None:
    for node, process in list(_open_nodes.items()):
        if process == os.getpid():  # a forked child must not end its parent's connections
            node.close()


class _Lingering(threading.Thread):
    """A thread that sends a closed node's remaining data, and then frees its port."""

    def __init__(self, port: int, closing: Closing) -> None:
        super().__init__(name="replicast closing", daemon=False)
        self.port = port
        self._closing = closing

    def run(self) -> None:
        """Poll until the data is delivered or given up, and then close the socket."""
        try:
            while not self._closing.poll():
                time.sleep(POLL_INTERVAL)
        finally:
            self._closing.close()


def linger(port: int, closing: Closing) -> None:
    """Finish the deliveries of the closed node at `port` in the background."""
    thread = _Lingering(port, closing)
    if threading.main_thread().is_alive():
        thread.start()
    else:  # the interpreter is exiting, and would not wait for a new thread
        thread.run()


def wait_for_port(port: int) -> None:
    """Block until no closed node of this process is still using `port`."""
    for thread in threading.enumerate():
        if isinstance(thread, _Lingering) and thread.port == port:
            thread.join()
