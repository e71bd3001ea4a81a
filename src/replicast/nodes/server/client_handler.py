"""Reads and applies everything that one client sends to its host."""

from __future__ import annotations

from collections.abc import Callable

from replicast.kernel.bits import Malformed
from replicast.link import Cause
from replicast.nodes.server.frame_slicer import FrameSlicer
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.inputs import InputApplier
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.requests import RequestHandler
from replicast.nodes.server.spawns import SpawnValidator
from replicast.nodes.server.validation import WriteValidator


class ClientHandler:
    """Holds the parts that validate one client's writes, spawns, requests and inputs.

    When another login takes the player over, the player gets a new handler.
    """

    def __init__(
        self,
        host: HostManager,
        hosted: HostedPlayer,
        queue_download: Callable[[HostedPlayer], None],
        request_handler: type[RequestHandler],
    ) -> None:
        self.inputs = hosted.session.inputs = InputApplier(host, hosted)
        self.spawns = SpawnValidator(host, hosted)
        self.requests = request_handler(host, hosted, self.inputs, queue_download)
        self._writes = WriteValidator(host, hosted, self.spawns)
        self.receiver = self._writes.receiver
        self._slicer = FrameSlicer(hosted, self._writes, self.requests.queue)
        self._hosted = hosted

    def receive(self, now: float) -> tuple[Cause, str] | None:
        """Apply what the client has sent, as far as its rate limit allows.

        Returns the cause and detail with which to disconnect the client, if it must be.
        """
        hosted, slicer = self._hosted, self._slicer
        if not hosted.joined and hosted.may_download:
            return None  # `Joined` is about to be dispatched, and must come first
        try:
            allowed = hosted.start_reading(now)
            hosted.spend(hosted.session.deliver(slicer, slicer, allowed, hosted.is_late))
        except Malformed as error:
            hosted.refuse(str(error))
            self.spawns.abandon()
            self._writes.flush()
            return Cause.PROTOCOL, f"the protocol was broken: {error}"
        if hosted.is_flooding(now):
            rate = hosted.limits.message_rate
            return Cause.FLOOD, f"the player kept sending more than {rate:g} messages a second"
        return None
