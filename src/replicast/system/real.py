"""The real network backend, with UDP sockets and the operating system's clock and resolver."""

import os
import threading
import time

from replicast.system.lan import RealLan
from replicast.system.lingering import linger, wait_for_port
from replicast.system.network import Closing, Lan, Lookup, Resolved, SimulatedNode
from replicast.system.stores import OpenStore, StoreLocation
from replicast.transport.addresses import LOOPBACK, Address, numeric
from replicast.transport.base import Socket
from replicast.transport.udp import UdpTransport, resolve


class RealNetwork(UdpTransport):
    """The network that nodes use unless they are given another one."""

    @property
    def now(self) -> float:
        """The time in seconds, on the system's most precise monotonic clock."""
        return time.perf_counter()  # time.monotonic() moves in steps of 16 ms on Windows

    @property
    def lan(self) -> Lan:
        """The object that finds machines on this machine's local networks."""
        return RealLan()

    def entropy(self, n: int) -> bytes:
        """Return `n` random bytes that are fit for cryptography."""
        return os.urandom(n)

    def listen(self, address: Address) -> Socket:
        """Bind a UDP socket, after waiting for any closed node that still uses the port."""
        wait_for_port(address[1])
        return super().listen(address)

    def lookup(self, address: Address) -> Lookup:
        """Start resolving a host name on a thread. An IP address is resolved at once."""
        host, port = address
        ip = numeric(host)
        if ip is None:
            return _ThreadedLookup(address)
        if ip.is_unspecified:  # a server's "every interface", handed to a client on its machine
            return Resolved((LOOPBACK if ip.version == 4 else "::1", port))
        return Resolved((str(getattr(ip, "ipv4_mapped", None) or ip), port))

    def open_store(self, location: StoreLocation) -> OpenStore:
        """Open a saved game's SQLite file, creating it if it is missing."""
        from replicast.system.sqlite_store import SqliteStore  # most programs never need sqlite3

        return SqliteStore(location)

    def sleep(self, seconds: float) -> None:
        """Block this thread for `seconds`."""
        time.sleep(max(seconds, 0.0))

    def attach(self, node: SimulatedNode) -> None:
        """Do nothing, because the game updates a real node itself."""

    def detach(self, node: SimulatedNode) -> None:
        """Do nothing, because real nodes are not tracked."""

    def linger(self, address: Address, closing: Closing) -> None:
        """Finish a closed node's deliveries on a background thread."""
        linger(address[1], closing)


class _ThreadedLookup:
    """Resolves a name on a thread, because the resolver blocks and cannot be cancelled."""

    def __init__(self, address: Address) -> None:
        self._outcome: list[Address] | OSError | None = None
        threading.Thread(
            target=self._run, args=(address,), name="replicast lookup", daemon=True
        ).start()

    def poll(self) -> list[Address] | None:
        """Return the addresses, or None if still waiting. Raise OSError if the name is unknown."""
        outcome = self._outcome
        if isinstance(outcome, OSError):
            raise outcome
        return outcome

    def _run(self, address: Address) -> None:
        try:
            self._outcome = resolve(address)
        except OSError as error:
            self._outcome = error
