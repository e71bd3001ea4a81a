"""One small game under each kind of host, for the tests of what all of them must do alike."""

import pytest

import replicast as rc
from replicast.cluster import Atlas, Gateway, Worker
from replicast.testing import Bus, Network


class Hero(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    steps: int = 0
    gold: int = rc.field(default=10, authority=rc.HOST)
    verdict: str = rc.field(default="", authority=rc.HOST, delivery="reliable", visible=rc.OWNER)


class Board(rc.Replica):
    password: str = rc.field(default="", delivery="reliable")
    lines: list[str] = rc.field(default_factory=list)

    @rc.call(to=rc.EVERYONE)
    def ring(self, text: str) -> None:
        self.heard.append(text)

    heard: list = rc.local(default_factory=list)


class Say(rc.Message):
    text: str = ""


SCHEMA = rc.Schema("topologies", [Hero, Board, Say])


class Hosted:
    """`host` is a server, a mesh's host or a zone, with room for `slots` players who dial it."""

    def __init__(self, kind, slots=8, net=None, **options):
        self.kind, self.net = kind, net or Network(seed=1, latency=0.02, step=1 / 30)
        if kind == "server":
            options["max_players"] = slots
            self.host = self.door = rc.Server(SCHEMA, "host:1", network=self.net, **options)
        elif kind == "mesh":
            options["max_players"] = slots + 1
            self.host = self.door = rc.Peer(SCHEMA, "host:1", network=self.net, **options)
        else:
            bus = Bus(self.net)
            atlas = Atlas(SCHEMA, lambda zone: None, zones=["a"], max_players=slots, **options)
            self.door = Gateway("host:1", bus=bus, network=self.net)
            worker = Worker(atlas, bus=bus, network=self.net)
            self.net.run_until(lambda: worker.zones and self.door.ready)
            self.host = worker.zones["a"]
        self.net.run(0.1)

    @property
    def players(self):
        """Without a mesh host's own."""
        return list(self.host.players)[self.kind == "mesh" :]

    def dial(self, token="", **options):
        options = {"network": self.net, "token": token, **options}
        if self.kind == "mesh":
            return rc.Peer(SCHEMA, join=self.door.invite, **options)
        return rc.Client(SCHEMA, self.door.invite, **options)

    def attempt(self, token="", **options):
        """A node that is ready, or has been disconnected."""
        node = self.dial(token, **options)
        self.net.run_until(lambda: node.ready or node.closed, timeout=60)
        return node

    def join(self, token="", **options):
        node = self.attempt(token, **options)
        assert node.ready, node.reason
        return node

    def admit_tokens_as_accounts(self):
        self.host.on(rc.JoinRequested)(lambda ask: ask.admit(account=ask.token or None))


every_kind = pytest.mark.parametrize("kind", ["server", "mesh", "zone"])
