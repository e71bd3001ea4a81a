"""A small value that only the host can set, and that outlasts the host."""

from __future__ import annotations

from replicast.mesh.links import protocol
from replicast.mesh.links.members import PeerTable


class Announcement:
    """Holds what the host last announced for a `MeshExtension`, such as the id of its match.

    Every peer keeps it, with or without an extension, and tells it to its followers when it hosts.
    A new host never takes it from a nomination, which any peer could falsify.
    """

    def __init__(self, peers: PeerTable) -> None:
        self.value = b""
        self._peers = peers

    def publish(self, value: bytes) -> None:
        """Change the value on every peer. Only the host may call this."""
        if value != self.value:
            self.value = value
            self._peers.broadcast(protocol.Announced(value))
