"""One node of a game on real sockets: `python -m platforms.player ROLE NAME [INVITE]`.

It prints its invite, if it has one, and then what it has seen. It stays until it is ended.
"""

import random
import sys
import time

from lockstep import arena

import replicast as rc
from replicast.lockstep import Confirmed, Match

PATIENCE = 180  # seconds


class Ship(rc.Replica, authority=rc.OWNER):
    name: str = ""
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.25)
    log: list[str] = rc.field(default_factory=list)


SCHEMA = rc.Schema("platforms", [Ship])
BAD = rc.Conditions(latency=0.005, jitter=0.003, loss=0.05)
DEADLINE = time.monotonic() + PATIENCE


def wait(node, done):
    while not done():
        assert time.monotonic() < DEADLINE and not node.closed, getattr(node, "reason", "too slow")
        node.update()
        time.sleep(0.005)


def fly(node, players):
    """Move our own ship, and print all the ships once their owners have moved them."""
    wait(node, lambda: any(ship.net.mine for ship in node.world.all(Ship)))
    [ship] = (ship for ship in node.world.all(Ship) if ship.net.mine)
    ship.pos, ship.log = (len(ship.name), -1.25), ["é" * 900]
    report(node, players)


def report(node, players):
    wait(node, lambda: sum(bool(it.log and it.pos.y) for it in node.world.all(Ship)) == players)
    ships = node.world.all(Ship)
    print(sorted((it.name, *it.pos, it.log == ["é" * 900]) for it in ships), flush=True)


def server(name):
    node = rc.Server(SCHEMA, "127.0.0.1:0")
    node.on(rc.Joined)(lambda it: node.spawn(Ship(name=it.player.name), owner=it.player))
    print(node.invite, flush=True)
    report(node, 2)
    return node


def client(name, invite):
    fly(node := rc.Client(SCHEMA, invite, name=name, conditions=BAD), 2)
    return node


def mesh(name, invite=None):
    node = rc.Peer(SCHEMA, "127.0.0.1:0", join=invite, name=name, conditions=BAD, timeout=5)
    wait(node, lambda: node.ready)
    print(node.invite, flush=True)
    node.spawn(Ship(name=name), node.player)
    fly(node, 3)
    wait(node, lambda: len(node.players) == 2)
    print("the host is", node.host.name, flush=True)
    return node


def lockstep(name, invite=None):
    node = rc.Peer(arena.SCHEMA, "127.0.0.1:0", join=invite, name=name, conditions=BAD)
    match, checksums = arena.rules(Match(node, turn_length=0.02, steps=1, rollback=4)), []
    match.on(Confirmed)(lambda it: (checksums.append(it.checksum), arena.act(match, random, 0.8)))
    wait(node, lambda: node.ready)
    print(node.invite, flush=True)
    if invite is None:
        wait(node, lambda: len(match.players) == 3)
        match.start()
    wait(node, lambda: match.desync or len(checksums) >= 60)
    print(match.desync or checksums[:60], flush=True)
    return node


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    roles = {each.__name__: each for each in (server, client, mesh, lockstep)}
    wait(roles[role](*arguments), lambda: False)
