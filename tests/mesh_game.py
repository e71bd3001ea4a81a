"""A small game for the mesh's tests, and a way to start some peers on it."""

import replicast as rc


class Shield(rc.Component):
    charge: int = 0


class Ship(rc.Replica, authority=rc.OWNER, position="pos", orphans="host"):
    name: str = ""
    pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01, smooth=True)
    beat: int = 0
    log: list[int] = rc.field(default_factory=list)
    target: "Crate | None" = None
    secret: int = rc.field(default=0, visible=rc.OWNER)
    score: int = rc.field(default=0, authority=rc.HOST)

    @rc.call(by=rc.EVERYONE)
    def hail(self, text: str) -> str:
        return f"{self.net.node.player.name} hears {text} from {self.net.caller.name}"


class Bullet(rc.Replica, authority=rc.OWNER):
    beat: int = 0
    shooter: Ship | None = None


class Crate(rc.Replica, position="pos", claimable=True, orphans="host"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    beat: int = 0
    friend: "Crate | None" = None
    items: dict[str, int] = rc.field(default_factory=dict)

    @rc.call(by=rc.EVERYONE)
    def knock(self) -> int:
        return self.net.node.player.id


class Door(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    open: bool = False


class Note(rc.Message):
    number: int = 0
    about: Ship | Bullet | Crate | None = None


class Decree(rc.Message, by=rc.HOST):
    text: str = ""


CLASSES = [Shield, Ship, Bullet, Crate, Door, Note, Decree]
SCHEMA = rc.Schema("mesh", CLASSES)
TIMEOUT = 2.0


def start(net, name, join=None, schema=SCHEMA, **options):
    options = {"timeout": TIMEOUT, "grace": 0} | options  # so that a crash ends in `Left` at once
    return rc.Peer(schema, f"{name}:7777", join=join, name=name, network=net, **options)


def gather(net, count, schema=SCHEMA, prepare=lambda peer: None, **options):
    """Return peers named a, b, c..., which have joined in that order."""
    peers = []
    for name in "abcdefgh"[:count]:
        peers.append(start(net, name, peers[0].address if peers else None, schema, **options))
        prepare(peers[-1])
        net.run_until(lambda: all(p.ready and len(p.players) == len(peers) for p in peers))
    return peers


def settled(peers):
    """Return whether the peers agree on one host among them, and on who is playing."""
    hosts = [peer for peer in peers if peer.is_host]
    ids = sorted(peer.player.id for peer in peers)
    return len(hosts) == 1 and all(
        peer.host.id == hosts[0].player.id and [player.id for player in peer.players] == ids
        for peer in peers
    )
