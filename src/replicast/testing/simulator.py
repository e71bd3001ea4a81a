"""A network in simulated time. The same seed gives the same run."""

import difflib
import errno
import heapq
import itertools
import math
from collections.abc import Callable, Iterable
from random import Random
from typing import TYPE_CHECKING, Generic, TypeVar

from replicast.system import (
    Address,
    Closing,
    Conditions,
    FaultyRoute,
    Lan,
    Lookup,
    Resolved,
    SimulatedNode,
    Socket,
    format_address,
    parse_address,
)
from replicast.system.faults import QUEUE_SECONDS
from replicast.system.stores import OpenStore, StoreLocation
from replicast.testing.nat import BROADCAST, Router, SimulatedLan
from replicast.testing.sockets import SimulatedSocket, canonical
from replicast.testing.stores import open_simulated

RECEIVE_BUFFER = 4096  # datagrams that wait for a socket's owner; further ones are lost
FIRST_FREE_PORT = 49152
EPSILON = 1e-9  # times closer than this differ only by rounding

T = TypeVar("T")
Tap = Callable[[bytes, str, str], object]


class _Condition(Generic[T]):
    """A descriptor that forwards an attribute of the simulator to its `Conditions`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, simulator: "NetworkSimulator", owner: type | None = None) -> T:
        value: T = self if simulator is None else getattr(simulator._conditions, self._name)
        return value

    def __set__(self, simulator: "NetworkSimulator", value: T) -> None:
        setattr(simulator._conditions, self._name, value)


class NetworkSimulator:
    """Carries datagrams between the nodes of one process, and updates them as its clock moves.

    Any host name is an address. The conditions are those of `Conditions`, and can change mid-run.
    """

    latency = _Condition[float]()
    jitter = _Condition[float]()
    loss = _Condition[float]()
    burst = _Condition[float]()
    duplicate = _Condition[float]()
    reorder = _Condition[float]()
    bandwidth = _Condition[float | None]()
    queue = _Condition[float]()
    mtu = _Condition[int | None]()

    def __init__(
        self,
        *,
        seed: int = 0,
        latency: float = 0.0,
        jitter: float = 0.0,
        loss: float = 0.0,
        burst: float = 1.0,
        duplicate: float = 0.0,
        reorder: float = 0.0,
        bandwidth: float | None = None,
        queue: float = QUEUE_SECONDS,
        mtu: int | None = None,
        step: float = 1 / 120,
    ) -> None:
        if not EPSILON < step < math.inf:
            raise ValueError(f"step must be a positive number of seconds, not {step!r}")
        self.seed = seed
        self._conditions = Conditions(
            latency=latency,
            jitter=jitter,
            loss=loss,
            burst=burst,
            duplicate=duplicate,
            reorder=reorder,
            bandwidth=bandwidth,
            queue=queue,
            mtu=mtu,
        )
        self._step = step
        self._now = 0.0
        self._faults = Random(f"faults {seed}")
        self._entropy = Random(f"entropy {seed}")
        self._serials = itertools.count(1)
        self._nodes: dict[int, SimulatedNode] = {}  # by id(), since a node need not be hashable
        self._closing: dict[Address, Closing] = {}
        self._paused: dict[int, float] = {}  # with when each carries on
        self._updating: set[int] = set()
        self._bound: dict[Address, SimulatedSocket] = {}
        self._reachable: dict[Address, SimulatedSocket] = {}  # by the address that others see
        self._cuts: set[tuple[SimulatedSocket | None, SimulatedSocket | None]] = set()
        self._in_transit: list[tuple[float, int, bytes, Address, Address]] = []
        self._taps: list[Tap] = []
        self._routers: dict[str, Router] = {}  # by their public hosts

    if not TYPE_CHECKING:  # a type checker would take this method to allow any attribute

        def __setattr__(self, name: str, value: object) -> None:
            """Reject a mistyped condition, which would let a test pass on too good a network."""
            if name[0] != "_" and name not in self.__dict__ and not hasattr(type(self), name):
                for meant in difflib.get_close_matches(name, Conditions.__slots__, 1, 0.75):
                    raise AttributeError(f"a network has no {name!r}; did you mean {meant!r}?")
            super().__setattr__(name, value)

    # Time

    @property
    def now(self) -> float:
        """Simulated seconds since the start."""
        return self._now

    @property
    def nodes(self) -> list[SimulatedNode]:
        """The nodes that have neither closed nor crashed, in the order they were made."""
        return list(self._nodes.values())

    def run(self, seconds: float) -> None:
        """Let `seconds` pass, updating every node at each step."""
        self._run(seconds, lambda: False)

    def run_until(self, predicate: Callable[[], object], timeout: float = 10.0) -> None:
        """Run until `predicate()` is true. Raises TimeoutError after `timeout` seconds."""
        if not callable(predicate):
            raise TypeError("run_until takes a function, as in run_until(lambda: client.ready)")
        if not predicate() and not self._run(timeout, predicate):
            raise TimeoutError(
                f"the condition was still false after {timeout:g} simulated seconds "
                f"(seed {self.seed})"
            )

    def advance(self, seconds: float) -> None:
        """Let `seconds` pass without updating any node."""
        self._now += _duration(seconds)

    def _run(self, seconds: float, done: Callable[[], object]) -> bool:
        start = self._now
        steps = math.ceil((_duration(seconds) - EPSILON) / self._step)
        for step in range(1, steps + 1):
            elapsed = seconds if step == steps else step * self._step
            self._now = max(self._now, start + elapsed)
            self._update_nodes()
            if done():
                return True
        return False

    def _update_nodes(self) -> None:
        for key, node in list(self._nodes.items()):
            # A handler may close another node, or sleep, which comes back here.
            if key in self._nodes and not self.is_paused(node) and key not in self._updating:
                self._updating.add(key)
                try:
                    node.update()
                finally:
                    self._updating.discard(key)
        for address in [address for address, each in self._closing.items() if each.poll()]:
            self._closing.pop(address).close()

    # Faults

    def pause(self, node: SimulatedNode, seconds: float | None = None) -> None:
        """Stop updating a node for `seconds` or until `resume`, as if its process hung.

        Datagrams pile up in its socket.
        """
        until = math.inf if seconds is None else self._now + _duration(seconds)
        self._paused[self._key(node)] = until

    def is_paused(self, node: SimulatedNode) -> bool:
        """Return whether a node is paused now."""
        return self._now < self._paused.get(id(node), 0.0) - EPSILON

    def resume(self, node: SimulatedNode) -> None:
        """Start updating a paused node again."""
        self._paused.pop(self._key(node), None)

    def crash(self, node: SimulatedNode) -> None:
        """Stop a node without telling anyone, as if its process died. Its address becomes free."""
        self._key(node)
        if socket := self._socket_of(node):
            socket.close()
        self.detach(node)

    def partition(
        self,
        these: SimulatedNode | Iterable[SimulatedNode],
        those: SimulatedNode | Iterable[SimulatedNode],
        *,
        one_way: bool = False,
    ) -> None:
        """Drop everything that is sent between two groups of nodes, until `heal`.

        With `one_way`, only what `these` send to `those` is dropped.
        """
        for one, other in itertools.product(self._sockets_of(these), self._sockets_of(those)):
            self._cuts |= {(one, other)} if one_way else {(one, other), (other, one)}

    def reaches(self, sender: SimulatedNode, receiver: SimulatedNode) -> bool:
        """Return whether both nodes are running, and no partition drops what `sender` sends."""
        if any(id(node) not in self._nodes or self.is_paused(node) for node in (sender, receiver)):
            return False
        return (
            not self._cuts or (self._socket_of(sender), self._socket_of(receiver)) not in self._cuts
        )

    def set_line(
        self, node: SimulatedNode, *, up: Conditions | None = None, down: Conditions | None = None
    ) -> None:
        """Add conditions to all that one node sends, and to all that it is sent. None adds none."""
        (socket,) = self._sockets_of(node)
        socket.uplink = None if up is None else FaultyRoute(up, self._faults)
        socket.downlink = None if down is None else FaultyRoute(down, self._faults)

    def heal(self) -> None:
        """End every partition."""
        self._cuts.clear()

    def rebind(self, node: SimulatedNode) -> None:
        """Change the address that others see a node at, as a NAT may. The node is not told."""
        for socket in self._sockets_of(node):
            self._deliver()
            if socket.router is not None:
                socket.router.forget(socket.outward)
                continue
            del self._reachable[socket.outward]
            socket.outward = self._free_address(f"nat-{next(self._serials)}")
            self._reachable[socket.outward] = socket

    def tap(self, callback: Tap) -> None:
        """Call `callback(data, source, destination)` for each datagram sent, lost or not."""
        self._taps.append(callback)

    def inject(self, data: bytes, source: str, destination: str) -> None:
        """Deliver a datagram at once and without fail, as if `source` had sent it."""
        self._launch(self._now, bytes(data), parse_address(source), parse_address(destination))

    # What nodes use

    @property
    def lan(self) -> Lan:
        """The local network of all the machines that are not behind a router."""
        return SimulatedLan(self.listen, self._serials)

    def entropy(self, n: int) -> bytes:
        """Return `n` pseudo-random bytes, which depend only on the seed and the earlier calls."""
        return self._entropy.randbytes(n)

    def listen(self, address: Address, router: Router | None = None) -> Socket:
        """Open a socket at `address`, where port 0 picks a free port. Raises OSError if taken."""
        host, port = address
        if (closing := self._closing.pop(canonical(address), None)) is not None:
            closing.close()
        if port == 0:
            address = self._free_address(host)
        elif self._taken(address):
            message = f"cannot listen on {format_address(address)}: the port is already in use"
            raise OSError(errno.EADDRINUSE, message)
        self._deliver()  # what came before the socket existed is lost
        socket = SimulatedSocket(address, router, self._carry, self._deliver, self._release)
        self._bound[socket.outward] = self._reachable[socket.outward] = socket
        return socket

    def open(self, remote: Address) -> Socket:
        """Open a client's socket on a new simulated machine."""
        return self.listen((f"client-{next(self._serials)}", 0))

    def lookup(self, address: Address) -> Lookup:
        """Resolve an address at once, since any host name is an address here."""
        return Resolved(canonical(address))

    def open_store(self, location: StoreLocation) -> OpenStore:
        """Open a `Store` or a real file. Either way, writes take simulated time and no thread."""
        return open_simulated(self, location)

    def sleep(self, seconds: float) -> None:
        """Let `seconds` of simulated time pass, while the other nodes are updated."""
        if seconds > EPSILON:
            self.run(seconds)
        else:  # too short to be a step, but a loop that waits for it must not spin for ever
            self.advance(EPSILON)

    def attach(self, node: SimulatedNode) -> None:
        """Add a node to those that are updated at each step."""
        self._nodes[id(node)] = node

    def detach(self, node: SimulatedNode) -> None:
        """Stop updating a node, and forget it."""
        self._nodes.pop(id(node), None)
        self._paused.pop(id(node), None)

    def linger(self, address: Address, closing: Closing) -> None:
        """Keep polling a closed node's socket at each step, until its connections have ended."""
        self._closing[canonical(address)] = closing

    # Carrying datagrams

    def _carry(self, sender: SimulatedSocket, data: bytes, to: Address) -> None:
        if to[0] == BROADCAST:
            for each in list(self._bound.values()):
                if each.router is sender.router and each.address[1] == to[1]:
                    self._carry(sender, data, each.outward)
            return
        source, receiver = sender.outward, self._receiver(to)
        inside = None if receiver is None or to[0] in self._routers else receiver.router
        if sender.router is not None and inside is not sender.router:
            source = sender.router.outward(source, canonical(to), self._now)
        for tap in self._taps:
            tap(data, format_address(source), format_address(to))
        if inside not in (None, sender.router) or (sender, receiver) in self._cuts:
            return  # a private address means nothing outside its own network
        if to not in sender.routes:
            sender.routes[to] = FaultyRoute(self._conditions, self._faults)
        times, downlink = [self._now], None if receiver is None else receiver.downlink
        for route in (sender.uplink, sender.routes[to], downlink):
            if route is not None:
                times = [later for time in times for later in route.arrivals(time, len(data))]
        for arrival in times:
            self._launch(arrival, data, source, to)

    def _launch(self, arrival: float, data: bytes, source: Address, to: Address) -> None:
        heapq.heappush(self._in_transit, (arrival, next(self._serials), data, source, to))

    def _deliver(self) -> None:
        while self._in_transit and self._in_transit[0][0] <= self._now + EPSILON:
            arrival, _, data, source, to = heapq.heappop(self._in_transit)
            socket, router = self._receiver(to), self._routers.get(to[0])
            if router is not None and not router.admits(source, to[1], arrival):
                continue
            if socket is not None and len(socket.buffer) < RECEIVE_BUFFER:
                socket.buffer.append((data, source))

    def _receiver(self, to: Address) -> SimulatedSocket | None:
        router = self._routers.get(to[0])
        return self._reachable.get(canonical(to) if router is None else router.inside(to[1]) or to)

    def _release(self, socket: SimulatedSocket) -> None:
        del self._bound[canonical(socket.address)], self._reachable[socket.outward]

    def _taken(self, address: Address) -> bool:
        return canonical(address) in self._bound or canonical(address) in self._reachable

    def _free_address(self, host: str) -> Address:
        addresses = ((host, port) for port in itertools.count(FIRST_FREE_PORT))
        return next(address for address in addresses if not self._taken(address))

    def _key(self, node: SimulatedNode) -> int:
        if id(node) not in self._nodes:
            raise ValueError(f"{node!r} is not on this network, or has closed or crashed")
        return id(node)

    def _socket_of(self, node: SimulatedNode) -> SimulatedSocket | None:
        try:
            return self._bound.get(canonical(parse_address(node.address)))
        except ValueError:  # a listen server's own player has no address
            return None

    def _sockets_of(self, nodes: SimulatedNode | Iterable[SimulatedNode]) -> list[SimulatedSocket]:
        sockets = []
        for node in nodes if isinstance(nodes, Iterable) else [nodes]:
            socket = self._socket_of(node)
            if socket is None:
                raise ValueError(f"{node!r} has no socket on this network")
            sockets.append(socket)
        return sockets


def _duration(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"time moves on by a finite number of seconds, 0 or more, not {seconds!r}")
    return seconds
