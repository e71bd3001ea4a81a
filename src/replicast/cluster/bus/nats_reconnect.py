"""Stays connected to one of a bus's NATS servers, with a new `nats-py` client for each connection.

That library can reconnect by itself, but not always. It stops for good at most errors that a server
sends, such as a withdrawn login, and before it leaves a server it waits for that one to take all
that was written, which a dead machine never does.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import random
from collections.abc import Awaitable, Callable
from typing import Any, Final

from replicast.cluster.bus.base import ClusterError

log = logging.getLogger(__name__)

FIRST_ROUNDS: Final = 10  # of all the servers, before a process that is starting gives up
CONNECT_TIMEOUT: Final = 10.0  # seconds, after which it begins no further round
PAUSE: Final = 0.2  # seconds between rounds
CHECK_INTERVAL: Final = 0.05
CLOSE_TIMEOUT: Final = 1.0
WARNING_INTERVAL: Final = 10.0
OPTIONS: Final[dict[str, Any]] = {
    "allow_reconnect": False,
    "max_reconnect_attempts": 1,  # its first connection is tried again all the same; 0 is for ever
    "reconnect_time_wait": 0,
    "ping_interval": 1,  # a server is left when it has missed two
    "pending_size": 0,  # with a limit on either of these, a sender waits for a silent server
    "flusher_queue_size": 0,
}


def describe(error: BaseException | None) -> str:
    """Return a NATS error's message in a form that fits into a log line."""
    return str(error or "").removeprefix("nats: ") or "nothing answered"


def _ignore_socket_errors(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Silence the errors of tasks that a client leaves behind when its socket breaks."""
    if isinstance(context.get("exception"), OSError | None):
        log.debug("a lost connection to the bus left this: %s", context)
    else:
        loop.default_exception_handler(context)


class NatsReconnector:
    """Keeps a connection to one of the servers, and replaces it when it is lost.

    `client` is the latest `nats-py` client. It is closed while no server can be reached.
    """

    client: Any

    def __init__(self, servers: list[str], options: dict[str, Any]) -> None:
        self._fault: Exception | None = None  # why the last attempt to connect failed
        self._named = random.sample(servers, len(servers))  # so that processes spread over them
        self._options = options
        self._turn = -1
        self._discovered: list[str] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._warned_at = -math.inf

    async def connect(self) -> None:
        """Make the first connection, or raise ClusterError if no server accepts it.

        This sets the event loop's exception handler, so the loop must not be the game's.
        """
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_ignore_socket_errors)
        until = loop.time() + CONNECT_TIMEOUT
        for _ in range(FIRST_ROUNDS):
            if loop.time() < until and await self._round():
                return
        raise ClusterError(describe(self._fault))

    async def keep(self, resume: Callable[[], Awaitable[None]]) -> None:
        """Replace each connection that is lost, and then call `resume`, until it is cancelled."""
        while True:
            while self.client.is_connected:
                await asyncio.sleep(CHECK_INTERVAL)
            lost = self.client
            log.warning("the bus is lost (%s); trying to reach it again", describe(lost.last_error))
            self._discovered = [url.geturl() for url in lost.discovered_servers] or self._discovered
            self._warned_at = -math.inf
            while not await self._round():
                self._warn("the bus cannot be reached: %s", self._fault)
            log.warning("the bus is back")
            with contextlib.suppress(Exception):  # it is lost again already
                await resume()

    async def close(self) -> None:
        """Close the current client, and wait for all the discarded ones to finish closing."""
        if hasattr(self, "client"):
            self._discard(self.client)
        await asyncio.gather(*self._closing)

    async def _round(self) -> bool:
        """Try each server once, the one just lost last. Return whether one accepted."""
        servers = list(dict.fromkeys(self._named + self._discovered))
        for _ in servers:
            self._turn = (self._turn + 1) % len(servers)
            if await self._dial(servers[self._turn]):
                return True
        await asyncio.sleep(PAUSE)
        return False

    async def _dial(self, server: str) -> bool:
        from nats.aio.client import Client
        from nats.errors import NoServersError, StaleConnectionError

        client = Client()

        async def reported(error: Exception) -> None:
            if not client.is_connected:
                self._note(error)
            elif not isinstance(error, OSError | StaleConnectionError):  # which `keep` tells of
                self._warn("the bus reports: %s", error)  # as of a permission that is missing

        try:
            await client.connect(server, error_cb=reported, **OPTIONS, **self._options)
            if not client.is_connected:
                raise ClusterError("the server hung up; it may want a certificate")
        except Exception as error:
            if not isinstance(error, NoServersError):  # whose cause has been reported
                self._note(error)
            return False
        else:
            self.client, self._fault = client, None
            return True
        finally:
            if not client.is_connected:
                self._discard(client)

    def _note(self, error: Exception) -> None:
        """Remember an error. A server's own, such as a refused login, outranks a broken socket."""
        if self._fault is None or not isinstance(error, ConnectionError | TimeoutError):
            self._fault = error

    def _discard(self, client: Any) -> None:
        async def close() -> None:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), CLOSE_TIMEOUT)

        self._closing.add(task := asyncio.create_task(close()))
        task.add_done_callback(self._closing.discard)

    def _warn(self, message: str, error: Exception | None) -> None:
        now = asyncio.get_running_loop().time()
        if now - self._warned_at >= WARNING_INTERVAL:
            self._warned_at = now
            log.warning(message, describe(error))
