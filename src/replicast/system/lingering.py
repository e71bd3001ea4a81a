"""Finishes a closed node's deliveries on a thread, so that `close()` never blocks the game.

The thread runs none of the game's code. It is not a daemon, so the program waits for it at exit.
"""

import atexit
import os
import threading
import time
from typing import Final, Protocol
from weakref import WeakKeyDictionary

from replicast.system.network import Closing

POLL_INTERVAL: Final = 0.002  # seconds


class _Closable(Protocol):
    def close(self) -> None: ...


_open_nodes: Final = WeakKeyDictionary[_Closable, int]()  # with the process that made each


def close_at_exit(node: _Closable) -> None:
    """Have a node say goodbye if the program ends without closing it."""
    _open_nodes[node] = os.getpid()


@atexit.register
def _close_open_nodes() -> None:
    for node, process in list(_open_nodes.items()):
        if process == os.getpid():  # a forked child must not end its parent's connections
            node.close()


class _Lingering(threading.Thread):
    def __init__(self, port: int, closing: Closing) -> None:
        super().__init__(name="replicast closing", daemon=False)
        self.port = port
        self._closing = closing

    def run(self) -> None:
        try:
            while not self._closing.poll():
                time.sleep(POLL_INTERVAL)
        finally:
            self._closing.close()


def linger(port: int, closing: Closing) -> None:
    """Begin to finish the deliveries of the socket at `port`."""
    thread = _Lingering(port, closing)
    if threading.main_thread().is_alive():
        thread.start()
    else:  # the interpreter is exiting, and would not wait for a new thread
        thread.run()


def wait_for_port(port: int) -> None:
    """Return once no closed node of this process is using a port."""
    for thread in threading.enumerate():
        if isinstance(thread, _Lingering) and thread.port == port:
            thread.join()
