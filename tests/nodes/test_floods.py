"""Whatever one sender does, an update's work for it ends, and the others are served."""

import json
import tracemalloc
import zlib

import pytest
from games import ADDRESS, join, record, serve

import replicast as rc
from replicast.kernel.bits import BitWriter
from replicast.link import STATE, Channel, time_slices
from replicast.nodes.server import frame_slicer, roster
from replicast.nodes.shared import negotiator
from replicast.replication import notes, receiver
from replicast.replication.sender import MAX_NOTES_UPWARD
from replicast.system import NetworkWrapper
from replicast.testing import Network


class Kite(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    x: int = 0


class Chat(rc.Message):
    text: str = ""


class Shout(rc.Message, delivery="unordered"):
    kite: Kite | None = None


SCHEMA = rc.Schema("test", [Kite, Chat])


class Slow(NetworkWrapper):
    """A machine on which `cost` seconds pass between any two looks at the clock."""

    cost = spent = 0.0

    @property
    def now(self):
        self.spent += self.cost
        return self._network.now + self.spent


@pytest.fixture
def net():
    return Network(seed=1)


@pytest.fixture
def slow(net):
    return Slow(net)


def test_strangers_share_one_slice_of_an_update_and_players_keep_theirs(net, slow):
    server = rc.Server(SCHEMA, ADDRESS, network=slow)
    client, chats = join(net, SCHEMA), record(server, Chat)
    knock = b"\x40rcst\x01\x00" + bytes(51)
    for _ in range(1000):
        net.inject(knock, "stranger:1", ADDRESS)
    client.send(Chat(text="behind them all"))
    client.update()
    slow.cost = time_slices.SHARE / 10
    server.update()
    assert 985 <= server.stats.packets_dropped <= 991
    assert [chat.text for chat in chats] == ["behind them all"]


def test_a_pause_of_the_process_is_not_charged_to_the_packets_that_follow_it(net, slow):
    server = rc.Server(SCHEMA, ADDRESS, network=slow)
    client = join(net, SCHEMA)
    slow.cost = 2 * time_slices.SHARE
    client.close()
    net.advance(0.01)
    server.update()
    assert server.stats.packets_dropped == 0


def test_packets_beyond_a_players_share_are_lost_and_sent_again(net, slow):
    server = rc.Server(SCHEMA, ADDRESS, network=slow)
    greedy, modest, chats = join(net, SCHEMA), join(net, SCHEMA), record(server, Chat)
    greedy.send(Chat(text="x" * 40_000))  # which opens the congestion window for the next
    net.run_until(lambda: chats)
    net.run(0.2)
    chats.clear()
    greedy.send(Chat(text="x" * 40_000))
    modest.send(Chat(text="hi"))
    greedy.update()
    modest.update()
    slow.cost = time_slices.SHARE / 10
    server.update()
    assert server.stats.packets_dropped > 20 and [chat.text for chat in chats] == ["hi"]
    slow.cost = 0
    net.run_until(lambda: len(chats) == 2)


def test_slow_handlers_take_half_a_tick_of_an_update_and_nothing_is_lost(net, slow):
    server = rc.Server(SCHEMA, ADDRESS, network=slow)
    client, chats = join(net, SCHEMA), []

    @server.on(Chat)
    def ponder(chat):
        chats.append(chat.text)
        slow.spent += 0.01

    for number in range(20):
        client.send(Chat(text=str(number)))
        client.update()
    server.update()
    assert len(chats) == 2
    net.run(1)
    assert chats == [str(number) for number in range(20)]


def test_a_server_that_is_behind_from_receiving_runs_its_ticks_before_it_receives_more(net, slow):
    server = rc.Server(SCHEMA, ADDRESS, network=slow)
    client, seen = join(net, SCHEMA), record(server, Chat, rc.Tick)

    @server.on(Chat)
    def ponder(chat):
        slow.spent += 0.05

    for _ in range(20):
        client.send(Chat())
        client.update()
    net.advance(3 / 30)
    server.update()
    assert [type(each) for each in seen] == [Chat, rc.Tick, rc.Tick, rc.Tick]


def test_receiving_that_turns_slow_between_overdue_ticks_is_not_done_again(net, slow):
    server = rc.Server(SCHEMA, ADDRESS, network=slow)
    client, seen = join(net, SCHEMA), record(server, Chat, rc.Tick)

    @server.on(Chat)
    def ponder(chat):
        slow.spent += 0.05

    @server.on(rc.Tick)
    def meanwhile(tick):
        client.send(Chat())
        client.update()

    net.advance(4 / 30)
    server.update()
    assert [type(each) for each in seen] == [rc.Tick, Chat, rc.Tick, rc.Tick, rc.Tick]


def test_slow_admissions_are_spread_out_with_ticks_between_them(net, slow):
    server, ticks = rc.Server(SCHEMA, ADDRESS, network=slow), []

    @server.on(rc.JoinRequested)
    def check(request):
        ticks.append(server.tick)
        slow.spent += 0.02

    clients = [rc.Client(SCHEMA, ADDRESS, network=net) for _ in range(10)]
    net.run_until(lambda: all(client.ready for client in clients))
    assert len(set(ticks)) == 10


def test_a_description_far_longer_than_the_servers_is_not_parsed(net, monkeypatch):
    serve(net, Kite, Chat)
    padded = json.loads(SCHEMA._description) | {"padding": " " * negotiator.MAX_SURPLUS}
    packed = zlib.compress(json.dumps(padded).encode())
    monkeypatch.setattr("replicast.nodes.client.client.pack_schema", lambda schema: packed)
    client = rc.Client(SCHEMA, ADDRESS, network=net)
    net.run_until(lambda: client.closed)
    assert client.reason.cause is rc.Cause.PROTOCOL and "over the limit" in client.reason


@pytest.mark.parametrize("excess", [0, 1])
def test_a_large_batch_is_applied_in_parts_and_its_messages_last(net, excess):
    server, _ = serve(net, Kite, Chat)
    client, seen = join(net, SCHEMA), record(server, rc.Spawned, Chat)
    client.send(Chat())
    for _ in range(frame_slicer.PART_STEPS + excess):
        client.spawn(Kite())
    client.update()
    server.update()
    assert len(server.world) == frame_slicer.PART_STEPS
    assert isinstance(seen[-1], rc.Spawned if excess else Chat)
    server.update()
    assert [type(each) for each in seen] == [rc.Spawned] * (frame_slicer.PART_STEPS + excess) + [
        Chat
    ]
    net.run(1)
    net.assert_converged()


def test_no_more_of_a_batch_is_applied_once_its_sender_is_kicked(net, monkeypatch):
    monkeypatch.setattr(frame_slicer, "PART_STEPS", 2)
    server, _ = serve(net, Kite, Chat)
    client, made = join(net, SCHEMA), []
    server.register(Kite, lambda: made.append(kite := Kite()) or kite)
    server.on(rc.SpawnRequested)(lambda request: request.player.kick())
    made.clear()
    for _ in range(6):
        client.spawn(Kite())
    net.run_until(lambda: client.closed)
    assert len(made) == 2 and not len(server.world)


@pytest.mark.parametrize("cls", [Chat, Shout])
def test_an_update_stops_between_the_messages_that_one_batch_brings(net, slow, cls):
    """Unordered ones that name a new object all wait for the batch that spawns it."""
    schema = rc.Schema("test", [Kite, Chat, Shout])
    server = rc.Server(schema, ADDRESS, network=slow)
    client, heard = join(net, schema), []

    @server.on(cls)
    def ponder(message):
        heard.append(net.now)
        slow.spent += 0.04

    client.send(Chat(text="x" * 20_000) if cls is Shout else Shout())  # to be overtaken
    kite = client.spawn(Kite())
    for _ in range(4):
        client.send(
            Shout(kite=kite) if cls is Shout else Chat(text="x" * frame_slicer.PART_NOTE_BYTES)
        )
    net.run(1)
    assert len(set(heard)) == 4


def test_large_messages_come_in_batches_that_an_update_can_stop_between(net, monkeypatch):
    server, _ = serve(net, Kite, Chat)
    client, chats = join(net, SCHEMA), record(server, Chat)
    sent = [Chat(text=letter * 50_000) for letter in "abcdefgh"]
    for chat in sent:
        client.send(chat)
    net.run_until(lambda: len(chats) == len(sent))
    assert chats == sent

    monkeypatch.setattr("replicast.replication.sender.MAX_NOTE_BYTES_UPWARD", 1 << 20)
    for chat in sent:
        client.send(chat)
    net.run_until(lambda: client.closed)
    assert client.reason.cause is rc.Cause.PROTOCOL and chats == sent


@pytest.mark.parametrize("ticks", [range(9000, 8800, -1), [9000] + [8999] * 200, range(2, 200)])
def test_states_whose_ticks_do_not_rise_fill_no_more_than_the_limit(net, monkeypatch, ticks):
    monkeypatch.setattr("replicast.kernel.tables.history.MAX_UNTRUSTED_BYTES", 1 << 20)
    server, _ = serve(net, Kite, Chat)
    client, out = join(net, SCHEMA), BitWriter()
    for _ in range(1000):
        out.bits(1, 3)
        out.difference(0, 0, 0)
        out.bits(0b1_0_1_1_00_1, 7)  # it enters the next id as a Kite, with a row
        out.sized(0)
    client._session._queue(client._manager.sender.build_output(1, out.take()))
    net.run(1)

    def state(tick, aliases):
        out.sized(tick)
        out.small(0, 1)
        out.bits(0b0_0001_0_01_1, 9)  # a section of table 0, with no usual lane
        for gap in [aliases.start + 1] + [1] * (len(aliases) - 1):
            out.small(gap, 1)
            out.bits(0b10, 2)  # from the packet's baseline, and as usual
        out.bits(0b0_01, 3)
        return STATE, out.take()

    inbox = server.players[0]._hosted_player.session.inbox
    inbox += [state(1 << 40, range(1)), *(state(tick, range(1, 1000)) for tick in ticks)]
    tracemalloc.start()
    try:
        net.run(1)
        assert tracemalloc.get_traced_memory()[1] < 3 << 20
    finally:
        tracemalloc.stop()
    assert client.ready and not inbox


def test_asides_cannot_be_saved_up_behind_a_frame_that_does_not_come(net):
    server, _ = serve(net, Kite, Chat, message_rate=1e6)
    client, left, out = join(net, SCHEMA), record(server, rc.Left), BitWriter()
    out.sized(99)
    aside = out.take() + notes.pack_note(notes.Refresh(1))
    for _ in range(receiver.ASIDES_PER_NOTE * MAX_NOTES_UPWARD + 1):
        client._session.channels.send(Channel.UNORDERED, aside)
    net.run_until(lambda: left)
    assert "wait for a frame" in left[0].reason


@pytest.mark.parametrize("excess", [0, 1])
def test_what_a_leaver_owned_goes_over_several_ticks(net, excess):
    server, _ = serve(net, Kite, Chat)
    client, counts = join(net, SCHEMA), []
    server.spawn_many(Kite, {"x": range(roster.ORPHANS_PER_TICK + excess)}, server.players[0])
    client.close()
    server.on(rc.Despawned)(lambda event: counts.append((server.tick, event.reason)))
    net.run_until(lambda: not len(server.world))
    first, reason = counts[0]
    assert counts == [(first, reason)] * roster.ORPHANS_PER_TICK + [(first + 1, reason)] * excess
    assert reason is rc.DespawnReason.OWNER_LEFT
