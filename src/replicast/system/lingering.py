"""Finishes a closed node's deliveries on a thread, so that `close()` never blocks the game.

The thread runs none of the game's code. It is not a daemon, so the program waits for it at exit.
"""

import threading
import time
from typing import Final

from replicast.system.network import Closing

POLL_INTERVAL: Final = 0.002  # seconds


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
    try:
        thread.start()
    except RuntimeError:  # the interpreter is exiting, and starts no more threads
        thread.run()


def wait_for_port(port: int) -> None:
    """Return once no closed node of this process is using a port."""
    for thread in threading.enumerate():
        if isinstance(thread, _Lingering) and thread.port == port:
            thread.join()
