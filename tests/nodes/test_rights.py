"""The receiver checks everything. `Modified` is a client that skips its own checks."""

import json
import zlib
from random import Random

import pytest
from games import ADDRESS, copy_of, join, mutate, player_of, record, serve, settle

import replicast as rc
from replicast.link import STATE
from replicast.nodes.shared.rpc import Invocation
from replicast.nodes.shared.session import Session
from replicast.replication import notes
from replicast.replication.sender import MAX_NOTES_UPWARD, QueuedNote
from replicast.schema.roles import ALL_RIGHTS
from replicast.testing import Network


class Badge(rc.Component):
    rank: int = 0


class Ship(rc.Replica, authority=rc.OWNER, claimable=True):
    x: float = rc.field(default=0.0, min=0, max=100, precision=0.1)
    name: str = ""
    cargo: list[int] = rc.field(default_factory=list)
    gold: int = rc.field(default=0, authority=rc.HOST)
    target: "Ship | None" = None

    @rc.call(to=rc.HOST)
    def earn(self, amount: int) -> int:
        self.gold = amount
        return amount

    @rc.call(to=rc.OWNER, by=rc.EVERYONE)
    def hail(self, text: str) -> str:
        return text


class Bullet(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    pos: rc.Vec2
    label: str
    hits: dict[str, int] = rc.field(default_factory=dict)


class Rock(rc.Replica):
    size: int = 0


class Chat(rc.Message):
    text: str = ""
    about: Ship | None = None


class Ping(Chat, delivery="unreliable"):
    pass


class Decree(rc.Message, by=rc.HOST):
    pass


class Modified:
    """Reaches into a client, as someone who had edited their copy of the game would."""

    def __init__(self, client):
        self.client, self.manager = client, client._manager

    def post(self, note):
        self.manager.sender.post(note)

    def seize(self, obj):
        """Its copy of `obj`, with every field writable and sent."""
        entity = copy_of(obj, self.client).__entity__
        entity.rights = entity.delegated = ALL_RIGHTS
        self.manager.world_state.publish(entity)
        self.manager.sender.view.refresh(entity)
        return entity.body

    def spawn(self, obj):
        self.manager.world_state.install(
            entity := obj.__entity__, self.manager.factory.index_of(Rock)
        )
        del self.manager.world_state.entities[0]
        entity.id, entity.proposed = self.client.player.id << 27 | 1000, True
        self.manager.world_state.entities[entity.id] = entity
        self.seize(obj)

    def send(self, message):
        self.client._check_sendable = lambda message: None
        self.client.send(message)

    def call(self, obj, name, **arguments):
        entity, reply = copy_of(obj, self.client).__entity__, rc.Reply()
        signature, senders = entity.class_layout.calls[name], [self.manager.sender]
        self.manager.calls.send(senders, Invocation(entity, signature, arguments, reply._settle))
        return reply


class Game:
    def __init__(self, net, **options):
        self.server, self.schema = serve(
            net, Ship, Badge, Bullet, Rock, Chat, Ping, Decree, **options
        )
        self.ada, self.eve = join(net, self.schema), join(net, self.schema, "eve")
        self.ship = self.server.spawn(Ship(), player_of(self.ada, self.server))
        self.own = self.server.spawn(Ship(), player_of(self.eve, self.server))
        self.rock = self.server.spawn(Rock())
        net.run_until(lambda: len(self.ada.world) == len(self.eve.world) == 3)
        self.modified = Modified(self.eve)
        self.violations = record(self.server, rc.Violation)

    def assert_refused(self, words):
        assert [v.player.name for v in self.violations if words in v.detail][:1] == ["eve"]
        assert self.server.stats.refused == len(self.violations)
        assert self.violations[0].player.stats.refused == len(self.violations)


@pytest.fixture
def game(net):
    return Game(net)


def test_writing_and_then_despawning_anothers_object_does_nothing_to_it(net, game):
    game.modified.seize(game.ship).x = 50
    net.run(2)
    game.modified.post(notes.Despawn(game.ship.net.id, None))
    net.run(2)
    assert game.ship.net.alive and game.ship.x == copy_of(game.ship, game.ada).x == 0
    game.assert_refused("not theirs")
    game.assert_refused("may not despawn")


def test_an_owner_cannot_write_the_hosts_field_of_its_own_object(net, game):
    own = game.modified.seize(game.own)
    for n in range(1, 4):
        own.gold = own.x = n
        net.run(1)
    assert (game.own.gold, game.own.x) == (0, pytest.approx(3))
    game.assert_refused("Ship.gold")


def test_a_class_that_clients_may_not_spawn_is_refused(net, game):
    game.modified.spawn(rock := Rock())
    net.run(2)
    assert game.server.world.all(Rock) == [game.rock] and not rock.net.alive
    game.assert_refused("may not spawn a Rock")


def test_a_message_that_only_the_server_sends_is_refused(net, game):
    heard = record(game.server, Decree, Chat)
    game.modified.send(Decree())
    game.eve.send(Chat())
    net.run(2)
    assert heard == [Chat()]
    game.assert_refused("Decree")


def test_a_call_without_the_right_is_refused(net, game):
    reply = game.modified.call(game.ship, "earn", amount=5)
    net.run(3)
    with pytest.raises(rc.CallError, match="may not call"):
        reply.result()
    assert game.ship.gold == 0
    game.assert_refused("Ship.earn")


def test_gifts_and_claims_without_the_right_are_refused(net, game):
    game.modified.post(notes.Give(game.ship.net.id, game.eve.player.id))
    game.modified.post(notes.Claim(game.rock.net.id, 0))
    settle(net)
    assert (game.ship.net.owner.name, game.rock.net.owner) == ("ada", None)
    game.assert_refused("may not give")
    game.assert_refused("cannot be claimed")


def test_a_hidden_object_cannot_be_reached_by_guessing_its_id(net, game):
    hidden = game.server.spawn(Ship())
    game.server.hide(hidden, game.own.net.owner)
    game.modified.post(notes.Claim(hidden.net.id, 0))
    game.modified.post(notes.Refresh(hidden.net.id))
    settle(net)
    assert hidden.net.owner is None and copy_of(hidden, game.eve) is None


def test_only_the_player_who_was_asked_can_answer(net, game):
    net.pause(game.ada)
    reply = game.ship.hail("hello")
    for question in range(5):
        game.modified.post(notes.Answer(question, "forged", b""))
    net.run(2)
    net.resume(game.ada)
    net.run_until(lambda: reply.done)
    assert reply.result() == "hello"


@pytest.mark.parametrize("note", [notes.Arrived(9, "x"), notes.Relocated("x")])
def test_a_client_that_speaks_as_the_host_is_dropped(net, game, note):
    game.modified.post(note)
    settle(net)
    assert game.eve.reason.cause is rc.Cause.PROTOCOL and len(game.server.players) == 1


def test_an_unreadable_note_is_refused_and_not_raised(net, game):
    game.modified.manager.sender.queued_notes.append(QueuedNote(b"\xff" * 9, "unordered"))
    settle(net)
    assert game.eve.reason.cause is rc.Cause.PROTOCOL and game.ada.ready


@pytest.mark.parametrize("extra", [0, 1])
def test_a_frame_with_too_many_steps_drops_its_sender_and_leaves_nothing(extra, monkeypatch):
    monkeypatch.setattr("replicast.replication.receiver.STEPS_PER_NOTE", 1)
    game = Game(net := Network(latency=0.01))
    for _ in range(MAX_NOTES_UPWARD + extra):
        game.eve.spawn(Bullet(pos=(0, 0), label=""))
    settle(net, 1)
    assert len(game.ada.world.all(Bullet)) == (0 if extra else MAX_NOTES_UPWARD)
    assert (game.eve.closed and game.eve.reason.cause) == (extra and rc.Cause.PROTOCOL)


def test_a_burst_is_throttled_and_loses_nothing(net):
    game = Game(net, message_rate=50)
    heard = record(game.server, Chat)
    for n in range(500):
        game.eve.send(Chat(text=str(n)))
        if n % 10 == 0:
            game.eve.update()
    net.run(2)
    assert 200 < len(heard) <= 360
    net.run(6)
    assert [chat.text for chat in heard] == [str(n) for n in range(500)] and game.eve.ready


def test_a_lasting_flood_is_dropped_and_others_are_heard_meanwhile(net):
    game = Game(net, message_rate=50)
    heard, start = record(game.server, Chat), net.now
    while not game.eve.closed and net.now < start + 40:
        for _ in range(200):
            game.eve.send(Chat())
        game.ada.send(Chat(text="ada"))
        net.run(1)
    net.run(2)
    assert game.eve.reason.cause is rc.Cause.FLOOD and "50 messages" in game.eve.reason
    assert sum(chat.text == "ada" for chat in heard) == round(net.now - start - 2)


def play(client, random):
    """A little of everything that a client can send."""
    ships = client.world.all(Ship)
    for ship in ships:
        if ship.net.mine:
            ship.x, ship.name = random.uniform(0, 100), "n" * random.choice([1, 2, 2000])
            ship.cargo.append(random.randrange(1000))
            ship.target = random.choice(ships)
            ship.earn(3)
    for bullet in client.world.all(Bullet):
        if bullet.net.mine and random.random() < 0.3:
            client.despawn(bullet, Chat())
        elif bullet.net.mine:
            bullet.pos, bullet.hits["a"] = (random.random(), 1), random.randrange(9)
    client.spawn(Bullet(pos=(0, 0), label="b"))
    for ship in random.sample(ships, min(1, len(ships))):
        client.send(random.choice([Chat, Ping])(text="hi", about=ship))
        random.choice([client.claim, client.refresh, lambda ship: ship.hail("you")])(ship)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("direction", ["up", "down"])
def test_mutated_frames_notes_and_states_harm_nobody_else(monkeypatch, caplog, direction, seed):
    net, random = Network(seed=seed, latency=0.01, step=1 / 30), Random(seed)
    game = Game(net)
    server, eve, mutated = game.server, game.eve, []
    server.on(Chat)(server.send)
    game.ship.net.add(Badge())
    server.despawn(server.place(Rock(), "gone"))
    kinds = {STATE} if seed % 3 == 0 else None
    deliver = Session.deliver

    def spoiled(session, *arguments):
        ours = [eve._session] if direction == "down" else []
        ours += [p._hosted_player.session for p in server.players[1:] if direction == "up"]
        for n, (kind, data) in enumerate(list(session.inbox) if session in ours else ()):
            if (not kinds or kind in kinds) and random.random() < 0.2:
                session.inbox[n] = kind, mutate(data, random)
                mutated.append(kind)
        return deliver(session, *arguments)

    monkeypatch.setattr(Session, "deliver", spoiled)
    server.on(rc.Joined)(lambda event: server.spawn(Ship(), event.player))
    for _ in range(100):
        if eve.closed:
            eve = rc.Client(game.schema, ADDRESS, network=net)
        for client in (game.ada, eve):
            if client.ready:
                play(client, random)
        net.run(1 / 30)
    eve.close()
    settle(net, 1)
    assert game.ada.ready and len(mutated) > 5
    assert not [each for each in caplog.records if each.exc_info]


def any_note(random, ids):
    """A note that is well formed, and makes no sense."""

    def value(name, annotation):
        if name in ("post", "input"):
            return notes.Post(random.randrange(-1, 5), random.randbytes(random.randrange(4)))
        return random.choice(
            {
                "int": ids if name == "target" else [0, 0, 1, 1, 2, 3, -1, 2**63 - 1],
                "Tick": [0, 0, 1, 1, 2, 3, 2**53 - 1],
                "bytes": [b"", random.randbytes(2), random.randbytes(20)],
                "str": ["", "main", '"gone"', '"new"', "[" * 2000, "[1.5]", "9" * 5000],
                "str | None": [None, "", "e" * 5000],
            }.get(annotation.__forward_arg__, [()])
        )

    kind = random.choice([kind for kind in notes.NOTES if kind not in notes.EARLY])
    return kind(*(value(*each) for each in kind.__annotations__.items()))


@pytest.mark.parametrize("seed", range(3))
def test_senseless_notes_harm_nobody_else(caplog, seed):
    net, random = Network(seed=seed, step=1 / 30), Random(seed)
    game = Game(net)
    game.server.despawn(game.server.place(Rock(), "gone"))
    eve, ids = game.eve, [0, -1, 99, *(obj.net.id for obj in game.server.world)]
    for _ in range(150):
        if eve.closed:
            eve = join(net, game.schema, "eve")
        for _ in range(5):
            note = notes.pack_note(any_note(random, ids))
            eve._manager.sender.queued_notes.append(
                QueuedNote(note, random.choice(["reliable", "unordered"]))
            )
        net.run(1 / 30)
    eve.close()
    settle(net, 1)
    assert game.ship.net.owner.name == "ada" and game.rock.net.alive and game.violations
    assert not [each for each in caplog.records if each.exc_info]


def scramble(value, random):
    """A JSON value with one part of it replaced."""
    if isinstance(value, dict | list) and value and random.random() < 0.85:
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = scramble(value[key], random)
        return value
    return random.choice([None, 0, "", "x", [], {}, [[]], {"x": {}}, [0], ["x"]])


def test_a_hello_with_a_senseless_schema_is_answered_and_never_raises(monkeypatch):
    net, random = Network(step=1 / 30), Random(1)
    game = Game(net)

    def lie(schema):
        text = json.dumps(scramble(json.loads(schema._description), random)).encode()
        return random.choice([zlib.compress(text)] * 8 + [text, zlib.compress(b"[" * 100_000)])

    monkeypatch.setattr("replicast.nodes.client.client.pack_schema", lie)
    causes = set()
    for _ in range(120):
        with rc.Client(game.schema, ADDRESS, network=net) as client:
            net.run_until(lambda client=client: client.ready or client.closed)
            causes.add(client.reason and client.reason.cause)
    settle(net, 1)
    assert causes >= {rc.Cause.SCHEMA, rc.Cause.PROTOCOL} and game.ada.ready
