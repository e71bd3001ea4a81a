"""Peers lie to each other: in control messages, notes and frames, as followers and as hosts.

In the scene four join and play, one leaves, and two need a relay. The host hands over, and the
next host crashes.
"""

import contextlib

from mesh_game import Bullet, Crate, Door, Note, Shield, Ship, start

import replicast as rc
from fuzz.forgery import Forgery, topics_of
from fuzz.lies import Plot, mutate, plots  # noqa: F401
from replicast.mesh.links import protocol
from replicast.mesh.links.routing import RELAYED, RoutingSocket
from replicast.replication import notes
from replicast.storage.snapshots import pack_snapshots, unpack_snapshots
from replicast.testing import Network

NOTES = [notes.Post, notes.Invoke, notes.Answer, notes.Barrier, notes.Arrived, notes.Departed]
NOTES += [notes.Download, notes.Despawn, notes.Give, notes.Claim]
KINDS = [kind for kind in protocol.CONTROL_MESSAGES if kind._fields] + NOTES
TOPICS = [*topics_of(KINDS, ["join", "play", "hand over", "crash"]), "relayed"]
TOPICS += [
    "Nomination" + part for part in ("", ".held", ".interest", ".tombstones", ".players")
] * 2
TOPICS += [
    "Nomination.held.snapshots",
    "Nomination.held.snapshots.fields",
    "DepartedState.held.snapshots",
] * 4
INSIDES = {"HeldObjects.snapshots": (unpack_snapshots, pack_snapshots)}  # one piece, in this scene
STEP, TIMEOUT = 0.1, 0.7
REFUSALS = rc.AuthorityError, ValueError  # of what a game asks, in a world that is lied about


def seeds():
    return plots(TOPICS)


def furnish(host):
    host.spawn(Crate(items={"ore": 1}, friend=(crate := host.spawn(Crate()))))
    host.tie(crate, host.spawn(Crate()))
    crate.net.groups = {"red", (1, "blue")}
    host.despawn(host.world.all(Door)[0])

    @host.on(rc.Joined)
    def welcome(event):
        if host.is_host and crate.net.alive and event.player is not host.player:
            event.player.groups, event.player.budget = {"red"}, 1e6
            event.player.see_around(crate, 50)
            host.hide(crate, event.player)


def act(peer):
    ship = Ship(log=[1], target=next(iter(peer.world.all(Crate)), None))
    if peer.is_host:
        ship.net.add(Shield())
    peer.spawn(ship)
    peer.send(Note(about=peer.spawn(Bullet(shooter=ship))))
    for each in peer.world.all(Ship)[:6]:
        if each.net.mine:
            each.pos += (1, 1)
            each.log.append(2)
        else:
            each.hail("hello")
    for crate in peer.world.all(Crate)[:1]:
        peer.give(crate, None) if crate.net.mine else peer.claim(crate)
    mine = [each for each in peer.world.all(Bullet) if each.net.mine]
    for bullet in mine[:-1]:
        peer.despawn(bullet, Note())


def feed(data):
    net, peers = Network(step=STEP), []

    def play(steps):
        for peer in net.nodes:
            with contextlib.suppress(*REFUSALS if data else ()):
                if peer.ready:
                    act(peer)
        net.run(steps * STEP)

    def relay(real, socket, datagram, path):
        told = forgery.plot.tell("relayed", datagram[:9]) if datagram[0] == RELAYED else None
        real(socket, datagram if told is None else told + datagram[9:], path)

    with Forgery(Plot(data, TOPICS, INSIDES), KINDS) as forgery:
        forgery.intercept(RoutingSocket, "_send_extra", relay)
        forgery.act = "join"
        for name in "abcd":
            join = peers[0].address if peers else None
            peers.append(peer := start(net, name, join, timeout=TIMEOUT, tick_rate=1 / STEP))
            for key in "north", "south":
                peer.place(Door(), key)
            if peer.is_host:
                furnish(peer)
            with contextlib.suppress(TimeoutError):
                net.run_until(lambda: peer.ready or peer.closed, timeout=2)
        first, second, third, leaver = peers
        forgery.act = "play"
        play(3)
        if first.ready and first.is_host:
            first.players[-1].groups = {"blue"}
        play(1)
        leaver.close()
        if not second.closed and not third.closed:
            net.partition([second], [third])
        play(6)
        net.heal()
        forgery.act = "hand over"
        if first.ready and first.is_host and len(first.players) > 1:
            first.hand_over(first.players[1])
        play(6)
        forgery.act = "crash"
        if not second.closed:
            net.crash(second)
        play(11)
        play(2)
        assert data or (first.is_host and len(third.players) == 2), "a stale scene"
