"""The loop behind `run` and `run_async`, for nodes, cluster processes and the rendezvous."""

import time
from collections.abc import Callable

from replicast.system.interrupts import stop_requests


def run(
    update: Callable[[], object],
    wait: Callable[[], object],
    is_closed: Callable[[], bool],
    close: Callable[[], object],
) -> None:
    """Call `update` and `wait` in turn until `is_closed()`, Ctrl-C or SIGTERM.

    `close` is called at the end, also after an exception.
    """
    try:
        with stop_requests() as requests:
            while not is_closed() and not requests:
                update()
                wait()
    except KeyboardInterrupt:
        pass
    finally:
        close()


async def run_async(
    update: Callable[[], object],
    idle_time: Callable[[], float],
    is_closed: Callable[[], bool],
    close: Callable[[], object],
) -> None:
    """Call `update` and sleep for `idle_time()` seconds in turn, until `is_closed()`.

    `close` is called at the end, also after an exception or a cancellation.
    """
    import asyncio  # slow to import, and already loaded if this runs

    # asyncio ends a sleep at once if it is shorter than its clock's step, which is 16 ms on Windows
    # before Python 3.13. Two such tasks would keep each other awake.
    shortest = time.get_clock_info("monotonic").resolution
    try:
        while not is_closed():
            update()
            await asyncio.sleep(max(idle_time(), shortest))
    finally:
        close()
