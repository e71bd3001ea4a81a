"""Stores a cluster's logs in one unlimited JetStream stream, with a subject for each log.

The expected-last-sequence header makes an append conditional, and only that is exact. Reads are
not direct gets, which any replica answers, but a leader that was just deposed can still answer one.
"""

from __future__ import annotations

import asyncio
import logging
from typing import Any, Final

from replicast.cluster.bus.base import RETRY, ClusterError, LogEntry
from replicast.cluster.bus.nats_reconnect import NatsReconnector

log = logging.getLogger(__name__)

REQUEST_TIMEOUT: Final = 1.0  # seconds
OPEN_TIMEOUT: Final = 20.0  # of which an election among the servers can take half
# With replicas, 2.9 checks a condition before it replicates the write, so two rivals can both win.
# The fixes went on through 2.10, and this is the oldest release that was seen to be safe.
LEAST_REPLICATING: Final = (2, 10, 27)

# JetStream's error codes
WRONG_LAST_SEQUENCE: Final = 10071
WRITE_UNDER_WAY: Final = 10164  # has the same message, but nothing was compared
NO_MESSAGE: Final = 10037
NO_PEERS, NO_LEADER, STREAM_EXISTS, STREAM_OFFLINE = 10005, 10008, 10058, 10118


class JetStreamLogs:
    """Reads and writes a cluster's logs through the current NATS connection."""

    def __init__(self, reconnector: NatsReconnector, name: str) -> None:
        self._reconnector = reconnector
        self._name = name
        self._prefix = f"{name}.log."

    @property
    def _api(self) -> Any:
        return self._reconnector.client.jetstream(timeout=REQUEST_TIMEOUT)

    async def open(self, replicas: int) -> None:
        """Find or create the stream, waiting for servers that are starting or electing a leader."""
        from nats.errors import ConnectionClosedError
        from nats.js.errors import APIError, ServiceUnavailableError

        clock, obstacle = asyncio.get_running_loop().time, "JetStream does not answer"
        until = clock() + OPEN_TIMEOUT
        while clock() < until:
            try:
                return await self._find_or_make(replicas)
            except (TimeoutError, ConnectionClosedError):
                pass
            except APIError as error:
                if error.err_code in (NO_PEERS, NO_LEADER, STREAM_EXISTS, STREAM_OFFLINE):
                    obstacle = str(error.description)
                elif isinstance(error, ServiceUnavailableError):
                    raise ClusterError("it has no JetStream; start nats-server with -js") from None
                else:
                    raise ClusterError(error.description) from None
            await asyncio.sleep(RETRY)
        raise ClusterError(obstacle)

    async def _find_or_make(self, replicas: int) -> None:
        from nats.js.errors import NotFoundError

        try:
            found = await self._api.stream_info(self._name)
        except NotFoundError:
            self._check_server(replicas)
            subjects = [self._prefix + ">"]
            await self._api.add_stream(name=self._name, subjects=subjects, num_replicas=replicas)
        else:
            self._check_server(kept := found.config.num_replicas)
            if kept < replicas:
                log.warning("the logs were made with replicas=%d, and stay so", kept)

    def _check_server(self, replicas: int) -> None:
        version = self._reconnector.client.connected_server_version
        found = version.major, version.minor, version.patch
        if replicas > 1 and found < LEAST_REPLICATING:
            least, this = (".".join(map(str, each)) for each in (LEAST_REPLICATING, found))
            raise ClusterError(
                f"replicas need nats-server {least} or later; {this} could let two workers "
                "take one zone"
            )

    async def append(self, name: str, data: bytes, after: int) -> int | None:
        """Append an entry and return its number, or None if the last entry is not `after`."""
        from nats.js.errors import APIError

        condition = {"Nats-Expected-Last-Subject-Sequence": str(after)}
        try:
            return int((await self._api.publish(self._prefix + name, data, headers=condition)).seq)
        except APIError as error:
            if error.err_code == WRONG_LAST_SEQUENCE:
                return None
            if error.err_code != WRITE_UNDER_WAY:
                log.warning("the bus refused a write: %s", error.description)
            raise

    async def get(self, name: str, since: int | None = None) -> LogEntry | None:
        """Return a log's last entry, or its first from the number `since` on, or None."""
        from nats.js.errors import NotFoundError

        try:
            subject = self._prefix + name
            found = await self._api.get_msg(self._name, since, subject, next=bool(since))
        except NotFoundError as error:
            if error.err_code != NO_MESSAGE:  # a stream that is missing is not an empty log
                raise
            return None
        return LogEntry(found.seq, found.data or b"")

    async def read(self, name: str) -> list[LogEntry]:
        """Return all of a log's entries, oldest first."""
        entries: list[LogEntry] = []
        while entry := await self.get(name, entries[-1].number + 1 if entries else 1):
            entries.append(entry)
        return entries

    async def trim(self, name: str, before: int) -> None:
        """Delete a log's entries with numbers below `before`."""
        if before > 1:  # JetStream takes 1, like 0, to mean no limit
            await self._api.purge_stream(self._name, seq=before, subject=self._prefix + name)
