"""Takes from a `Server` what a zone does not have: a socket, a key, more worlds and a loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from replicast.nodes.server.server import Server
from replicast.schema.calls import Reply


class RestrictedServer(Server):
    """A server that has no socket, and that a worker runs. It is the base class of `Zone`."""

    _restored: bool
    _after_checkpoint: Callable[[Callable[[], None]], None]

    def _open(self, *options: object, **named: object) -> None:
        """Open no socket, because a zone's players come through gateways."""
        self._saves: dict[Reply[None], None] = {}  # those that have not been answered

    @property
    def restored(self) -> bool:
        """Whether the zone has stored state, which is applied once `setup` has returned."""
        return self._restored

    def save(self) -> Reply[None]:
        """Store the zone at the end of this tick. The reply is done once that is durable."""
        self._require_open()
        self._saves[reply := Reply[None]()] = None
        self._after_checkpoint(partial(self._confirm_save, reply))
        return reply

    def _confirm_save(self, reply: Reply[None]) -> None:
        if reply in self._saves:
            del self._saves[reply]
            reply._settle(None)

    def _fail_saves(self) -> None:
        saves, self._saves = self._saves, {}
        for reply in saves:
            reply._settle(None, "the zone closed before its checkpoint was known to be durable")

    def offline(self, account: object) -> NoReturn:
        """Raise TypeError, because offline accounts are on the bus, which takes time to read."""
        self._lacks("offline(): change an account's objects in a Joined handler instead")

    @property
    def address(self) -> str:
        """An empty string, because a zone has no socket."""
        return ""

    def _lacks(self, what: str) -> NoReturn:
        raise TypeError(f"a zone has no {what}")

    @property
    def public_key(self) -> NoReturn:
        """Raise TypeError, because a zone has no key. Clients pin the gateways' key."""
        self._lacks("key: clients pin the gateways'")

    @property
    def invite(self) -> NoReturn:
        """Raise TypeError, because a zone has no invite. Clients join by a gateway's."""
        self._lacks("invite: clients join by a gateway's")

    def local_client(self, name: str = "", **options: Any) -> NoReturn:
        """Raise TypeError, because a zone has no local clients. Connect a client to a gateway."""
        self._lacks("local clients: connect one to a gateway")

    def add_world(self, name: str) -> NoReturn:
        """Raise TypeError, because a zone has one world. Give the `Atlas` more zones instead."""
        self._lacks("further worlds: give the Atlas more zones")

    def step(self) -> NoReturn:
        """Raise TypeError, because a zone ticks in time with the whole cluster."""
        self._lacks("steps of its own: it ticks with the whole cluster")

    def run(self) -> NoReturn:
        """Raise TypeError, because the worker runs the zone once `setup` has returned."""
        self._lacks("loop of its own: return from setup, and its worker runs it")

    def _linger(self) -> None:
        """Do nothing, because a zone has no socket to drain."""

    def _dispatch_departures(self) -> None:
        """Do nothing, because no player leaves the game when a zone closes."""
