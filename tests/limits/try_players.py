"""What goes from a player, and to one."""

import random

import pytest
from games import copy_of, join, record, serve

import replicast as rc
from replicast.kernel.bits import BitWriter
from replicast.kernel.inputs.queue import NumberedInput
from replicast.kernel.sessions.sender import frame_of
from replicast.kernel.sessions.session import LAST, MORE
from replicast.link import Channel
from replicast.replication import notes
from replicast.replication.receiver import ENTRY_COST
from replicast.testing import Network
from replicast.timeline.inputs import InputLog

MiB = 1 << 20


class Kite(rc.Replica, authority=rc.OWNER, owner_spawn=True, claimable=True):
    tail: list[int] = rc.field(default_factory=list)

    @rc.call(to=rc.OWNER)
    def ask(self) -> int:
        return 1


class Note(rc.Message):
    data: bytes = b""


class Keys(rc.Input):
    pass


class Game:
    def __init__(self, **options):
        self.net = Network(step=1 / 30)
        self.server, schema = serve(self.net, Kite, Keys, Note, **options)
        self.client, self.heard = join(self.net, schema), record(self.server, Note)
        self.player, self.left = self.server.players[0], record(self.server, rc.Left)

    def send_raw(self, data, channel=Channel.ORDERED):
        self.client._session.channels.send(channel, data)

    def outcome(self, seconds):
        """Why the player has been dropped, if they have."""
        self.net.run(seconds)
        return self.left[0].reason.cause if self.left else None


def entering(ids):
    out, last = BitWriter(), 0
    for id in ids:
        out.bits(1, 3)
        out.difference(id, last + 1, 0)
        out.bits(0b0_0_1_1_00_1, 7)  # as a Kite, with no rows
        last = id
    out.bits(0, 3)
    return out.take()


def test_rate_and_burst():
    game = Game()
    for _ in range(14_000):
        game.client.send(Note())
    game.net.run(0.1)
    assert 1000 <= len(game.heard) <= 3000  # so many updates' worth
    game.net.run(1.4)
    assert len(game.heard) == pytest.approx(10_000 + 1.5 * 2000, rel=0.05)
    assert game.outcome(1) is None and len(game.heard) == 14_000


@pytest.mark.parametrize("excess", [0, 1])
def test_work_in_an_update(excess):
    game = Game()
    for _ in range(250 + excess):  # a frame costs one, and so does its message
        game.client.send(Note())
        game.client.update()
    game.server.update()
    assert len(game.heard) == 250


@pytest.mark.parametrize(("seconds", "outcome"), [(28, None), (32, rc.Cause.FLOOD)])
def test_patience(seconds, outcome):
    game = Game(message_rate=10)
    for _ in range(5 * (5 + seconds)):
        game.client.send(Note())
        game.client.update()
    assert game.outcome(35) is outcome


@pytest.mark.parametrize(("count", "outcome"), [(32, None), (34, rc.Cause.FLOOD)])
def test_bytes_that_wait(count, outcome):
    game = Game(message_rate=1)
    for _ in range(count):
        game.client.send(Note(data=bytes(MiB - 8192)))
    assert game.outcome(8) is outcome
    assert outcome or game.player._hosted_player.session.inbox_bytes > 31 * MiB


@pytest.mark.parametrize(("excess", "outcome"), [(0, None), (1, rc.Cause.PROTOCOL)])
def test_bytes_in_a_batch(excess, outcome):
    game = Game()
    game.send_raw(MORE + (32 * MiB + excess).to_bytes(4, "little") + b"its beginning")
    assert game.outcome(0.2) is outcome


@pytest.mark.parametrize(("excess", "outcome"), [(0, None), (1, rc.Cause.PROTOCOL)])
def test_bytes_in_a_batch_from_the_host(excess, outcome):
    game = Game()
    piece = MORE + (1024 * MiB + excess).to_bytes(4, "little") + b"its beginning"
    game.player._hosted_player.session.channels.send(Channel.ORDERED, piece)
    game.net.run(0.2)
    assert (game.client.reason and game.client.reason.cause) is outcome


@pytest.mark.parametrize(("excess", "outcome"), [(0, None), (1, rc.Cause.PROTOCOL)])
def test_messages_in_a_batch(excess, outcome):
    game = Game()
    post = notes.pack_note(notes.Post(1, b"\x01"))
    game.send_raw(LAST + frame_of(1, [post] * (1024 + excess), b""))
    assert game.outcome(0.5) is outcome and len(game.heard) == (0 if outcome else 1024)


@pytest.mark.parametrize(("excess", "outcome"), [(0, None), (1, rc.Cause.PROTOCOL)])
@pytest.mark.parametrize("most", ["steps", "objects"])
def test_steps_and_objects(most, excess, outcome):
    game = Game(message_rate=1e6)
    ids = [7] * (131_072 + excess) if most == "steps" else range(7, 7 + 65_536 + excess)
    game.send_raw(LAST + frame_of(1, [], entering(ids)))
    assert game.outcome(10) is outcome, game.left
    assert not game.player._hosted_player.session.inbox


@pytest.mark.parametrize(("excess", "together"), [(0, 2), (1, 1)])
def test_weight_of_a_part(excess, together):
    game, seen = Game(), []
    game.server.on(rc.Spawned)(lambda _: seen.append(len(game.server.world)))
    noise = random.Random(1)  # values that were compressed would weigh more
    game.client.spawn(Kite(tail=[noise.getrandbits(60) for _ in range(8192 + excess)]))
    game.client.spawn(Kite())
    game.net.run(0.5)
    assert seen == [together, 2]


@pytest.mark.parametrize(("excess", "dropped"), [(0, 0), (1, 1)])
@pytest.mark.parametrize("sign", [1, -1])
def test_input_numbers(sign, excess, dropped):
    game, log = Game(), InputLog(30)
    game.net.run(4)
    number = game.server.tick + sign * (90 + excess)
    log.unapplied.append(NumberedInput(number, None, number, notes.Post(0, b"")))
    game.client._manager.sender.post(log.note())
    game.client.update()
    game.server.update()
    assert game.server.stats.inputs_dropped == dropped


def test_claims():
    game = Game(timeout=60)
    game.server.spawn(Kite())
    game.net.run(0.5)
    game.server.on(rc.Tick)(
        lambda _: setattr(game.player._hosted_player._credit, "tokens", -1e6)
    )  # unheard
    game.net.run(0.1)
    reply = game.client.claim(game.client.world.all(Kite)[0])
    game.net.run(9.9)
    assert not reply.done
    game.net.run(0.2)
    with pytest.raises(rc.CallError, match="timed out"):
        reply.result()


def test_owned():
    game = Game()
    kites = [game.client.spawn(Kite()) for _ in range(10_001)]
    assert game.outcome(2) is None and len(game.server.world) == 10_000
    assert [kite for kite in kites if not kite.net.alive] == kites[-1:]


@pytest.mark.parametrize(("excess", "outcome"), [(0, None), (1, rc.Cause.PROTOCOL)])
@pytest.mark.parametrize(("count", "size"), [(8192, 10), (48, MiB - ENTRY_COST)])
def test_asides(count, size, excess, outcome):
    game, out = Game(message_rate=1e6), BitWriter()
    out.sized(99)  # the frame that they wait for
    aside = out.take() + bytes(size)
    for _ in range(count + excess):
        game.send_raw(aside, Channel.UNORDERED)
        game.net.run(size / 5e6)
    game.net.run_until(lambda: game.left or not game.client._session.channels.queued, 30)
    assert game.outcome(1) is outcome


@pytest.mark.parametrize(("count", "outcome"), [(64, None), (65, rc.Cause.OVERFLOW)])
@pytest.mark.parametrize("sender", ["server", "client"])
def test_backlog(sender, count, outcome):
    game = Game(message_rate=1e6)
    node = getattr(game, sender)
    for _ in range(count):
        node.send(Note(data=bytes(MiB - 1024)))
    game.net.pause(game.client if node is game.server else game.server)
    game.net.run(3)
    reason = game.left[0].reason if game.left else game.client.reason
    assert (reason and reason.cause) is outcome


def test_pending_calls():
    game = Game()
    kite = game.server.spawn(Kite(), owner=game.player)
    game.net.run_until(lambda: copy_of(kite, game.client))
    *replies, last = [kite.ask() for _ in range(65_537)]
    assert not any(reply.done for reply in replies)
    with pytest.raises(rc.CallError, match="65,536 replies are awaited"):
        last.result()


@pytest.mark.parametrize("excess", [0, 1])
def test_texts(excess):
    game = Game()
    reply = game.server.spawn(Kite(), owner=game.player).ask()
    game.client._manager.sender.post(notes.Answer(1, "e" * (500 + excess), b""))
    game.client.update()
    game.server.update()
    with pytest.raises(rc.CallError, match=r"^e{500}$"):
        reply.result()
    game.player.kick("k" * (1000 + excess))
    game.net.run(1)
    assert game.client.reason == "k" * 1000


def test_budget():
    game = Game()
    game.player.budget = 500
    with pytest.raises(ValueError, match="500"):
        game.player.budget = 499
    kite = game.server.spawn(Kite())
    game.net.run_until(lambda: copy_of(kite, game.client))
