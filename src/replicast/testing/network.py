"""The simulated network, with the check that every client holds what it should."""

from collections.abc import Iterator

from replicast.cluster import Worker
from replicast.introspection import store_of
from replicast.mesh.peer import Peer
from replicast.nodes.client.client import Client
from replicast.nodes.server.server import Server
from replicast.system import Address, Lan, NetworkWrapper, SimulatedNode, Socket
from replicast.testing.convergence import differences, peer_differences
from replicast.testing.nat import NatKind, Router, SimulatedLan
from replicast.testing.simulator import NetworkSimulator
from replicast.testing.sockets import THIS_MACHINE
from replicast.testing.stores import SimulatedStore
from replicast.testing.zones import disagreements

MOST_SHOWN = 10


class SkewedClock(NetworkWrapper):
    """A view of a network whose clock drifts or is offset. Give it to a node as `network=`."""

    def __init__(self, network: NetworkSimulator, rate: float, offset: float) -> None:
        super().__init__(network)
        self._rate = rate
        self._offset = offset

    @property
    def now(self) -> float:
        """The time on this machine's clock, in seconds."""
        return self._network.now * self._rate + self._offset

    def jump(self, seconds: float) -> None:
        """Set the clock forward, or with a negative number back."""
        self._offset += seconds


class NatNetwork(NetworkWrapper):
    """A network as the machines behind one router see it. Give it to nodes as `network=`."""

    def __init__(self, network: NetworkSimulator, router: Router, serials: Iterator[int]) -> None:
        super().__init__(network)
        self._simulator = network
        self._router = router
        self._serials = serials

    @property
    def lan(self) -> Lan:
        """The local network of the machines behind this router."""
        return SimulatedLan(self.listen, self._serials)

    def listen(self, address: Address) -> Socket:
        """Open a socket behind the router. A loopback or wildcard host gets a new machine."""
        host, port = address
        if host in THIS_MACHINE:
            host = f"pc-{next(self._serials)}"
        return self._simulator.listen((host, port), self._router)

    def open(self, remote: Address) -> Socket:
        """Open a client's socket on a new machine behind the router."""
        return self.listen((THIS_MACHINE[0], 0))


class Network(NetworkSimulator):
    """A simulated network on which a test runs any number of nodes in one process.

    Give it to nodes as `network=`, then let time pass with `run` or `run_until`.
    """

    def skewed(self, *, rate: float = 1.0, offset: float = 0.0) -> SkewedClock:
        """Return this network with its clock multiplied by `rate` and moved by `offset` seconds."""
        if not 0.5 <= rate <= 2:
            raise ValueError(f"a clock's rate is from 0.5 to 2, not {rate!r}")
        return SkewedClock(self, rate, offset)

    def nat(self, kind: NatKind = "cone") -> NatNetwork:
        """Return this network as seen from behind a new home router, "cone" or "symmetric"."""
        router = Router(f"router-{len(self._routers) + 1}", kind)
        self._routers[router.host] = router
        return NatNetwork(self, router, self._serials)

    def crash(self, node: SimulatedNode) -> None:
        """Stop a node without telling anyone, as if its process died.

        Its address becomes free, and so does its store, which keeps only what had been written.
        """
        super().crash(node)
        if isinstance(store := store_of(node), SimulatedStore):
            store.crash()

    def assert_converged(self) -> None:
        """Raise AssertionError unless every client and peer holds exactly what it may see.

        A node that is still connecting, or is between hosts, has not converged. A node that has
        closed, crashed or been disconnected is not checked.
        """
        workers = [node for node in self.nodes if isinstance(node, Worker)]
        zones = [zone for worker in workers for zone in worker.zones.values() if zone.ready]
        servers = [*zones, *(node for node in self.nodes if isinstance(node, Server))]
        found = [
            f"{client!r}: {difference}"
            for client in self.nodes
            if isinstance(client, Client) and not client.closed
            for difference in differences(client, servers)
        ]
        peers = [node for node in self.nodes if isinstance(node, Peer) and not node.closed]
        found += [f"{peer!r}: {each}" for peer in peers for each in peer_differences(peer, peers)]
        found += disagreements(zones)
        if found:
            more = [f"and {len(found) - MOST_SHOWN} more"] if len(found) > MOST_SHOWN else []
            heading = f"not converged at {self.now:.2f} s (seed {self.seed})"
            raise AssertionError("\n  ".join([heading, *found[:MOST_SHOWN], *more]))
