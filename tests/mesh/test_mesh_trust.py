"""Each peer checks what the others send. `Rogue` is a peer that skips its own checks."""

import contextlib
from dataclasses import replace
from random import Random

import pytest
from games import copy_of, mutate, player_of, record
from mesh_game import (
    TIMEOUT,
    Bullet,
    Crate,
    Decree,
    Note,
    Shield,
    Ship,
    gather,
    settled,
    start,
)

import replicast as rc
from replicast.link import Channel
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.base import TakeOver
from replicast.mesh.state import merge
from replicast.nodes.shared.message_codec import queued_note_for
from replicast.schema.roles import ALL_RIGHTS
from replicast.storage.snapshots import pack_snapshots
from replicast.testing import Network


class Rogue:
    """Reaches into a peer, as someone who had edited their copy of the game would."""

    def __init__(self, peer):
        self.peer, self.mesh = peer, peer._mesh
        update = peer.update

        def update_come_what_may():
            with contextlib.suppress(Exception):  # its own troubles are not under test
                update()

        peer.update = update_come_what_may

    def member(self, other):
        return self.mesh.peers.members[other.player.id]

    def tell(self, other, message):
        self.member(other).tell(message)

    def seize(self, obj, viewer):
        """Its copy of `obj`, with every field writable, and sent to the host and to `viewer`."""
        entity = copy_of(obj, self.peer).__entity__
        entity.rights = entity.delegated = ALL_RIGHTS
        self.mesh.world_state.publish(entity)
        grant = protocol.DirectGrant(viewer.player.id, False, ((entity.id, entity.epoch),), ())
        self.mesh.direct_sessions[viewer.player.id].apply_grant(grant)
        self.mesh.client_manager.resend(entity)
        return entity.body

    def garble(self, others, change):
        """Pass all that it sends to these peers, tag byte included, through `change`."""
        for other in others:
            link = self.member(other).link
            self.member(other).mux.link = Garbler(link, change)


class Garbler:
    def __init__(self, link, change):
        vars(self).update(link=link, change=change)

    def send(self, now, states=()):
        self.link.send(
            now, [self.change(state)[: multiplexing.MAX_SUBLINK_STATE] for state in states]
        )

    @property
    def channels(self):
        return GarbledChannels(self.link.channels, self.change)

    def __getattr__(self, name):
        return getattr(self.link, name)

    def __setattr__(self, name, value):
        setattr(self.link, name, value)


class GarbledChannels(Garbler):
    def send(self, channel, data):
        return self.link.send(channel, self.change(data))


class Game:
    """Host a, honest b and c, and d, who is not. Each has a ship, and the host has a crate."""

    def __init__(self, seed=1):
        self.net = Network(seed=seed, latency=0.01, step=1 / 30)
        *self.honest, d = peers = gather(self.net, 4)
        self.a, self.b, self.c = self.honest
        self.rogue = Rogue(d)
        self.ships = [peer.spawn(Ship(beat=7, log=[1]), peer.player) for peer in peers]
        self.crate = self.a.spawn(Crate(beat=7))
        self.net.run(0.5)
        self.violations = [record(peer, rc.Violation) for peer in self.honest]
        self.upsets = [record(peer, rc.HostChanged, rc.Disconnected) for peer in self.honest]

    def assert_unharmed(self):
        """The honest have their host and their objects, and still hear each other."""
        self.net.run(0.5)
        assert self.a.is_host and self.upsets == [[], [], []]
        for peer in self.honest:
            assert {1, 2, 3} <= {player.id for player in peer.players}
            assert copy_of(self.crate, peer).beat == 7
            for id, ship in enumerate(self.ships[:3], 1):
                seen = copy_of(ship, peer)
                assert (seen.net.owner.id, seen.beat, seen.log, seen.score) == (id, 7, [1], 0)
        for ship in self.ships[:3]:
            ship.beat = 8
        self.net.run(0.5)
        assert {copy_of(s, peer).beat for s in self.ships[:3] for peer in self.honest} == {8}


@pytest.fixture
def game(caplog):
    yield Game()
    assert not [each for each in caplog.get_records("call") if each.exc_info]


def test_a_joiner_leaves_a_host_who_introduces_a_peer_with_no_proper_key(net, monkeypatch):
    host, _ = gather(net, 2)
    tell = Member.tell

    def tell_with_short_keys(member, message):
        if isinstance(message, protocol.PeersToLink):
            message = protocol.PeersToLink(
                tuple(info._replace(key=b"short") for info in message.infos)
            )
        tell(member, message)

    monkeypatch.setattr(Member, "tell", tell_with_short_keys)
    joiner = start(net, "c", host.address)
    net.run_until(lambda: joiner.closed)

    assert "no proper key" in joiner.reason


HOSTS_MESSAGES = [
    protocol.NewTerm(1, 1000, (2, 3), ((2 << 27 | 1, 0),)),
    protocol.PeerLeft(1, False),
    protocol.PeerLeft(2, True),
    protocol.DirectGrant(3, True, (), ()),
    protocol.HandoverCommit(4),
    protocol.HandoverRequest(),
    protocol.JoinableChanged(False),
    protocol.Introduction(protocol.PeerInfo(9, "x", bytes(32), "x:1")),
    protocol.PeersToLink(()),
    protocol.StableTick(10**6),
    protocol.PlayerInterest((), b"", 1),
]


@pytest.mark.parametrize("message", HOSTS_MESSAGES, ids=lambda message: type(message).__name__)
def test_a_peer_cannot_speak_for_the_host(game, message):
    for peer in game.honest:
        game.rogue.tell(peer, message)
    game.assert_unharmed()
    for peer, [violation] in zip(game.honest, game.violations, strict=True):
        assert (violation.player.id, peer.stats.refused, peer.joinable) == (4, 1, True)


def test_a_peer_cannot_make_itself_the_next_host(game):
    game.net.crash(game.a)
    for _ in range(round((TIMEOUT + 1) * 10)):
        for peer in game.b, game.c:
            game.rogue.tell(peer, protocol.HandoverCommit(4))
            game.rogue.tell(peer, protocol.NewTerm(1, 1000, (2, 3), ()))
        game.net.run(0.1)
    assert (
        game.b.is_host and [[event.host.id for event in it] for it in game.upsets[1:]] == [[2]] * 2
    )


def test_a_peer_that_makes_itself_the_host_gets_no_followers(game):
    roles = game.rogue.peer._roles
    roles.role._end_term(game.rogue.member(game.a), rc.link.CloseReason(rc.Cause.CLOSED, "", True))
    roles.apply(TakeOver(roles.role._nomination()))
    copy_of(game.crate, game.rogue.peer).beat = 666
    assert game.rogue.peer.is_host
    game.net.run(TIMEOUT + 1)
    game.assert_unharmed()


def test_a_peer_cannot_write_anothers_object_or_the_hosts(game):
    for obj in (*game.ships[:3], game.crate):
        seized = game.rogue.seize(obj, game.c)
        for beat in 666, 667:
            seized.beat = beat
            game.net.run(0.2)
    game.assert_unharmed()
    assert game.a.stats.refused


def test_a_peer_cannot_write_the_hosts_fields_of_its_own_object(game):
    own = game.rogue.seize(game.ships[3], game.c)
    for score in 666, 667:
        own.score = score
        game.net.run(0.2)
    assert [copy_of(own, peer).score for peer in game.honest] == [0, 0, 0]
    game.assert_unharmed()


def test_a_former_owner_cannot_go_on_writing(game):
    ship = game.ships[3]
    game.a.give(copy_of(ship, game.a), player_of(game.b, game.a))
    game.net.run(0.5)
    game.rogue.seize(ship, game.c).beat = 666
    game.assert_unharmed()
    assert [copy_of(ship, peer).beat for peer in game.honest] == [7, 7, 7]


def test_a_peer_cannot_send_the_hosts_messages(game):
    heard = [record(peer, Decree) for peer in game.honest]
    for peer in game.honest:
        member = game.rogue.member(peer)
        member.mux.post(multiplexing.MESSAGES, queued_note_for(Decree(), member.agreement).note)
    game.assert_unharmed()
    assert heard == [[], [], []] and [len(each) for each in game.violations] == [1, 1, 1]


def play(peer, ship, random):
    """A little of everything that a peer can send."""
    ship.pos += (1, 1)
    ship.beat += 1
    ship.log.append(1)
    ship.name = random.choice(["", "x" * 3000, ship.name, ship.name])
    bullet = peer.spawn(Bullet(shooter=ship))
    peer.send(Note(about=bullet))
    for old in peer.world.all(Bullet)[:-4]:
        peer.despawn(old)


SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
def test_mutated_traffic_harms_nobody_else(caplog, seed):
    game, random, mutated = Game(seed), Random(seed), []
    rogue = game.rogue

    def sometimes(data):
        mutated.append(random.random() < 0.15)
        return mutate(data, random) if mutated[-1] else data

    rogue.garble(game.honest[seed % 3 > 0 :], sometimes)
    for _ in range(30):
        with contextlib.suppress(Exception):
            play(rogue.peer, game.ships[3], random)
        game.net.run(1 / 30)
    game.assert_unharmed()
    assert any(mutated) and not [each for each in caplog.records if each.exc_info]


@pytest.mark.parametrize("seed", SEEDS)
def test_garbage_on_any_sublink_harms_nobody_else(caplog, seed):
    game, random = Game(seed), Random(seed)
    tags = [
        multiplexing.CONTROL,
        multiplexing.MESSAGES,
        multiplexing.EXTENSION,
        multiplexing.DIRECT,
        multiplexing.FIRST_TERM,
        17,
        255,
    ]
    for _ in range(20):
        for member in game.rogue.mesh.peers:
            data = random.choice([random.randbytes(n) for n in (0, 1, 2, 5, 40)])
            if member.reachable:
                member.mux.post(random.choice(tags), data, random.choice(list(Channel)))
        game.net.run(1 / 30)
    game.assert_unharmed()
    assert any(game.violations) and not [each for each in caplog.records if each.exc_info]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victim", ["a", "c"], ids=["nomination", "departed state"])
def test_a_mutated_report_does_not_stop_the_survivors(caplog, seed, victim):
    """The host trusts what peers report about the world, but a bad report must not crash it."""
    game, random = Game(seed), Random(seed)
    game.crate.net.add(Shield())
    game.a.place(Crate(items={"x": 1}, friend=game.crate), "key")
    game.net.run(0.3)
    survivors = [peer for peer in game.honest if peer is not getattr(game, victim)]

    def spoil(data):
        return mutate(data, random) if data[0] == multiplexing.CONTROL and len(data) > 20 else data

    game.rogue.garble(survivors, spoil)
    getattr(game, victim).close()
    game.net.run(1)
    game.rogue.peer.close()
    game.net.run_until(lambda: settled(survivors), timeout=3 * TIMEOUT)
    crate = survivors[0].spawn(Crate())
    game.net.run_until(lambda: copy_of(crate, survivors[1]))
    assert not [each for each in caplog.records if each.exc_info]


MOST = 1 << 60
SENSELESS_NOMINATIONS = {
    "term": {"term": MOST},
    "tick": {"tick": MOST},
    "last player": {"last_player": (1 << 23) - 1},
    "far ahead": {"term": 239, "tick": (1 << 31) - 20, "last_made": 2**63 - 1},
    "nothing made": {"last_made": -1, "proposed": (-1, 0, 2**63 - 1)},
    "strangers": {
        "frame_tick": MOST,
        "players": ((0, ""), (9, "x"), (3, "x"), (3, "y")),
        "tombstones": ((0, 0), (-1, 0), (5, -1), (5, 99), (2**63 - 1, 0)),
        "destroyed_keys": ("", "[" * 2000),
        "interest": protocol.PlayerInterest(((-1, 1e150, 1e150), (1, 0, 0)), b"[[{}]]", 1e-300),
    },
    "held": {"held": protocol.HeldObjects((b"\xff",), (1,), ())},
}
SENSELESS_OBJECTS = {
    "ids": [{"id": id} for id in (0, 2**63 - 1, 2**64 - 1)],
    "ids yet to be used": [{"id": id} for id in (2 << 27 | 3, 3 << 27 | 3, 5 << 27 | 1)],
    "owner": [{"owner": 1 << 40}],
    "parts": [
        {"owner": 9},
        {"epoch": MOST - 1, "owner": 4},
        {"cls": "Shield"},
        {"cls": "Note"},
        {"extra": b"\xff\xff\xff"},
        {"fields": {"beat": b"", "log": b"\xff" * 9, "pos": b"\xff" * 16, "what": b""}},
        {"terms": b"\xff"},
        {"terms": protocol.pack_control(protocol.JoinableChanged(True))},
        {
            "terms": protocol.pack_control(
                protocol.ObjectVisibility(b"[", 1, 1e300, ((0, True), (9, False)))
            )
        },
        {"terms": protocol.pack_control(protocol.ObjectVisibility(b"", 4 << 27 | 50, 1e-300, ()))},
    ],
}


def forge(nomination, nonsense):
    """Change a nomination's fields, or replace the objects that it holds with made-up ones."""
    if nonsense in SENSELESS_NOMINATIONS:
        return nomination._replace(**SENSELESS_NOMINATIONS[nonsense])
    model, snapshots, terms = merge._snapshots_in(nomination.held)[0], [], []
    for serial, changes in enumerate(SENSELESS_OBJECTS[nonsense], 50):
        fields = {"id": 4 << 27 | serial, "owner": 0} | changes
        terms.append(fields.pop("terms", b""))
        snapshots.append(replace(model, **fields))
    made_up = protocol.HeldObjects((pack_snapshots(snapshots),), (1,) * len(terms), tuple(terms))
    return nomination._replace(held=made_up, last_made=4 << 27 | 100)


@pytest.mark.parametrize("nonsense", [*SENSELESS_NOMINATIONS, *SENSELESS_OBJECTS])
def test_a_senseless_nomination_does_not_stop_the_survivors(game, nonsense):
    net, role, b, c = game.net, game.rogue.peer._roles.role, game.b, game.c
    forged = forge(role._nomination(), nonsense)
    protocol.pack_control(forged)
    role._nomination = lambda: forged
    game.a.close()
    net.run(1)
    game.rogue.peer.close()
    net.run_until(lambda: settled([b, c]), timeout=1)
    joiner = start(net, "e", b.address)
    net.run_until(lambda: joiner.ready, timeout=1)
    made = [b.spawn(Crate()), c.spawn(Bullet()), joiner.spawn(Bullet())]
    game.ships[2].beat = 8
    net.run(0.5)
    net.assert_converged()
    assert [type(copy_of(obj, c)) for obj in made] == [Crate, Bullet, Bullet]
    assert copy_of(game.ships[2], joiner).beat == 8
