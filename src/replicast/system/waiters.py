"""Lets synchronous code wake the asyncio tasks that wait for it."""

from typing import Any


class Waiters:
    """A set of asyncio tasks that wait to be woken.

    Unlike an `asyncio.Event`, it belongs to no event loop, so it can outlive one and serve the
    next.
    """

    __slots__ = ("_futures",)

    def __init__(self) -> None:
        self._futures: list[Any] = []

    async def wait(self) -> None:
        """Return after the next `wake`."""
        import asyncio  # slow to import, and already loaded if this runs

        self._futures.append(future := asyncio.get_running_loop().create_future())
        try:
            await future
        finally:
            self._futures.remove(future)

    def wake(self) -> None:
        """Resume every task that is waiting now."""
        for future in self._futures:
            if not future.done():
                future.set_result(None)
