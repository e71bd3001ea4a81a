"""The `Inspector`, which connects the web page to a node."""

from __future__ import annotations

import re
import secrets
import socket
from typing import Final

from replicast.introspection import hosted_players_of, links_of, manager_of, network_of, streams_of
from replicast.nodes.shared.observers import Phase
from replicast.objects.node import Node
from replicast.system import format_address, parse_address
from replicast.tools.attachment import Attachment, require_extra, require_node
from replicast.tools.inspector.history import PERIOD, ConnectionMeter, StatsHistory
from replicast.tools.inspector.queries import Queries
from replicast.tools.inspector.request_queue import RequestQueue
from replicast.tools.inspector.traffic import Traffic
from replicast.transport.addresses import numeric
from replicast.transport.udp import binding

_TOKEN: Final = re.compile(r"[\w-]{16,200}", re.ASCII)


class Inspector(Attachment):
    """Serves a live web page about `node` at `url`, until the inspector or the node is closed.

    `address` must be on loopback, and by default uses any free port. `token` is the secret part of
    `url`, and by default is random. It needs the `inspector` extra.
    """

    def __init__(
        self, node: Node, /, address: str = "127.0.0.1:0", *, token: str | None = None
    ) -> None:
        require_node(node, "an Inspector")
        require_extra("aiohttp", "inspector")
        from replicast.tools.inspector.web import WebServer

        self._token = secrets.token_urlsafe(18) if token is None else token
        if not isinstance(self._token, str) or not _TOKEN.fullmatch(self._token):
            raise ValueError("a token is 16 to 200 letters, digits, dashes and underscores")
        host, port = parse_address(address)
        ip = numeric("127.0.0.1" if host.lower() == "localhost" else host)
        if ip is None or not ip.is_loopback:
            advice = "from another machine, forward the port, as with ssh -L"
            raise ValueError(f"an Inspector listens only on loopback, not on {host}; {advice}")
        with binding(where := (str(ip), port)):
            family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
            listener = socket.create_server(where, family=family)
        self._address = format_address(listener.getsockname()[:2])
        self._requests, self._history, self._traffic = RequestQueue(), StatsHistory(), Traffic(node)
        self._tick = node.tick
        self._last = network_of(node).now, node.stats.bytes_sent, node.stats.bytes_received
        self._membership: object = None
        answer = Queries(node, self._history, self._traffic).answer
        self._web = WebServer(listener, self._token, lambda *it: self._requests.submit(answer(*it)))
        self._attach(node)

    @property
    def url(self) -> str:
        """The page's URL. Anyone on this machine who has it can see all that the node holds."""
        return f"http://{self._address}/{self._token}/"

    def close(self) -> None:
        """Stop serving the page, and stop watching the node."""
        if self._detach():
            self._web.close()
            self._traffic.listen_to([])

    def _lap(self, phase: Phase) -> None:
        self._history.lap(phase)

    def _updated(self) -> None:
        node = self._node
        due = network_of(node).now - self._last[0] >= PERIOD
        # Tap a new connection at once, so that the player's download is counted too.
        membership = manager_of(node).player_id, len(hosted_players_of(node))
        if due or membership != self._membership:
            self._membership = membership
            self._traffic.listen_to(streams_of(node))
        if due:
            self._read()
        if self._requests.waiting:
            self._requests.work()

    def _read(self) -> None:
        node, before = self._node, self._last
        self._last = network_of(node).now, node.stats.bytes_sent, node.stats.bytes_received
        seconds, sent, received = (now - then for now, then in zip(self._last, before, strict=True))
        ticks, self._tick = node.tick - self._tick, node.tick
        meters = {
            id: ConnectionMeter(link.rtt, link.loss, totals.bytes_sent, totals.bytes_received)
            for id, (link, totals) in links_of(node).items()
        }
        self._history.read(seconds, ticks, meters)
        self._traffic.sent.read(seconds, int(sent))
        self._traffic.received.read(seconds, int(received))
