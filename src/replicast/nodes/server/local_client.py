"""The client for a player who is in the server's own process."""

from __future__ import annotations

from replicast.link import CloseReason, Hello, Link, Refusal, Welcome, pipe
from replicast.nodes.client.api import ClientApi
from replicast.nodes.client.client import Client
from replicast.nodes.server.limits import LOCAL
from replicast.nodes.shared.hello import ClientHello, pack_hello, pack_schema
from replicast.objects.schema import Schema
from replicast.system import NetworkBackend


class LocalClient(Client):
    """A client without a socket. It is admitted as usual, then joined to the server by a pipe."""

    def __init__(
        self, schema: Schema, name: str, token: str, loading: bool, network: NetworkBackend
    ) -> None:
        ClientApi.__init__(self, schema, network, None)
        self._prepare(schema, ClientHello(name, token, loading, True, b"", pack_schema(schema)))
        self._local_hello = Hello(pack_hello(self._hello), (LOCAL, 0), b"")
        self._refusal: CloseReason | None = None
        network.attach(self)

    @property
    def address(self) -> str:
        """The word "local", because this client has no socket."""
        return "local"

    def _answer(self, verdict: Welcome | Refusal, now: float) -> Link | None:
        """Take the server's verdict, and return the server's end of the pipe."""
        if isinstance(verdict, Refusal):
            self._refusal = CloseReason(verdict.reason, verdict.detail, remote=True)
            return None
        ours, theirs = pipe(self._session.channels, verdict.channels)
        verdict.accepted(theirs)
        self._connected(ours, verdict.payload, now)
        return theirs

    def _poll(self, now: float) -> None:
        if self._refusal is not None:
            self._disconnect(self._refusal)

    def _close_socket(self, now: float) -> None:
        """Do nothing, because there is no socket to close."""
