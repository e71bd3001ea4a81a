"""Reads what is handed to the link, before encryption, and looks for what must not be there."""

import pytest
from games import join, serve, settle

import replicast as rc
from replicast.link import Channels
from replicast.link.connection import Connection
from replicast.replication import download
from replicast.replication.wrapping import packed_values
from replicast.replication.wrapping.compression import decompress

# They share no letter, or a patch from one to the other would hold only a part of the secret.
SECRET, CONTROL = "THE_SECRET", "the-public-word"


class Unit(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    text: str = ""
    lines: list[str] = rc.field(default_factory=list)
    essay: str = ""
    allowed: bool = rc.local(default=True)


class Kept(Unit, keep=True):
    pass


class Card(rc.Replica):
    owned: str = rc.field(default="", visible=rc.OWNER)
    owned_lines: list[str] = rc.field(default_factory=list, visible=rc.OWNER)
    ruled: str = rc.field(default="", visible=lambda card, player: card.allowed)
    ruled_essay: str = rc.field(default="", visible=lambda card, player: card.allowed)
    ruled_lines: list[str] = rc.field(default_factory=list, visible=lambda card, _: card.allowed)
    masked: str = rc.field(default="", per_viewer=lambda card, _: card.allowed * card.masked)
    allowed: bool = rc.local(default=True)


class Epitaph(rc.Message):
    text: str


class Wire(list):
    def __contains__(self, text):
        """The streams are packed by the bit, so a text may begin at any of eight offsets."""
        return any(
            text.encode() in (int.from_bytes(data, "little") >> shift).to_bytes(len(data), "little")
            for data in self
            for shift in range(8)
        )


@pytest.fixture
def wire(monkeypatch):
    sent = Wire()
    send_message, send_states = Channels.send, Connection.send

    def message(self, channel, data):
        sent.append(bytes(data))
        return send_message(self, channel, data)

    def states(self, now, states=()):
        sent.extend(map(bytes, states))
        return send_states(self, now, states)

    def unpacked(data, most):
        sent.append(decompress(data, most))
        return sent[-1]

    for module in (download, packed_values):  # what was sent compressed is read where it arrives
        monkeypatch.setattr(module, "decompress", unpacked)
    monkeypatch.setattr(Channels, "send", message)
    monkeypatch.setattr(Connection, "send", states)
    return sent


def write(obj, word):
    """Put a word in every field that holds text, in a form that tells the fields apart."""
    names = (
        ["text", "essay"] if isinstance(obj, Unit) else ["owned", "ruled", "ruled_essay", "masked"]
    )
    lists = ["lines"] if isinstance(obj, Unit) else ["owned_lines", "ruled_lines"]
    for name in names:
        setattr(obj, name, f"{word} in {name}" + "." * 3000 * name.endswith("essay"))
    for name in lists:
        getattr(obj, name).append(f"{word} in {name}")
    return [f"{word} in {name}" for name in names + lists]


def forbid(server, player, obj, way):
    match way:
        case "far":
            obj.pos = (1000, 0)
        case "hidden":
            server.hide(obj, player)
        case "group":
            obj.net.groups = {"others"}
        case "rule":
            obj.allowed = False
            server.reconsider(obj)
        case "fields":
            obj.allowed = False
            server.give(obj, None)


WAYS = [(Unit, "far"), (Kept, "far"), (Unit, "hidden"), (Unit, "group"), (Unit, "rule")]
every_way = pytest.mark.parametrize(("cls", "way"), [*WAYS, (Card, "fields")])


@pytest.fixture
def game(net, wire):
    server, schema = serve(net, Unit, Kept, Card, Epitaph, audit=0.5)
    server.rule(Unit)(lambda unit, player: unit.allowed)
    client = join(net, schema)
    server.players[0].see_around(server.spawn(Unit()), 100)
    return server, client, server.players[0]


@every_way
def test_nothing_is_sent_from_the_tick_in_which_it_is_forbidden(net, wire, game, cls, way):
    server, client, player = game
    obj = server.spawn(cls(), owner=player if cls is Card else None)
    settle(net, 1)
    controls = write(obj, CONTROL)
    settle(net)

    write(obj, SECRET)
    forbid(server, player, obj, way)
    settle(net)
    client.refresh()
    settle(net)
    server.despawn(obj, Epitaph(text=SECRET) if cls is not Card else None)
    settle(net)

    assert [control for control in controls if control not in wire] == []
    assert SECRET not in wire


@every_way
def test_a_despawn_in_the_tick_of_the_ban_gives_nothing_away(net, wire, game, cls, way):
    server, _, player = game
    seen, banned = (server.spawn(cls(), owner=player if cls is Card else None) for _ in range(2))
    settle(net)

    controls = write(seen, CONTROL)
    write(banned, SECRET)
    forbid(server, player, banned, way)
    server.despawn(seen, Epitaph(text="public epitaph"))
    server.despawn(banned, Epitaph(text=SECRET) if cls is not Card else None)
    settle(net)

    assert SECRET not in wire
    assert "public epitaph" in wire
    small = [control for control in controls if "essay" not in control]  # a despawn cannot wait
    assert [control for control in small if control not in wire] == []


@every_way
def test_what_is_forbidden_from_its_spawn_is_never_sent(net, wire, game, cls, way):
    server, _, player = game
    seen, banned = cls(), cls()
    controls = write(seen, CONTROL)
    write(banned, SECRET)

    for obj in (seen, banned):
        server.spawn(obj, owner=player if cls is Card else None)
    forbid(server, player, banned, way)
    settle(net)

    assert [control for control in controls if control not in wire] == []
    assert SECRET not in wire


@every_way
def test_what_was_written_and_erased_out_of_sight_is_not_sent_later(net, wire, game, cls, way):
    server, _, player = game
    obj = server.spawn(cls())
    settle(net, 1)
    forbid(server, player, obj, way)
    write(obj, SECRET)
    settle(net, 2)

    for name in ["lines"] if cls is not Card else ["owned_lines", "ruled_lines"]:
        getattr(obj, name).clear()
    controls = write(obj, CONTROL)
    obj.allowed = True
    server.give(obj, player)
    settle(net)

    assert [control for control in controls if control not in wire] == []
    assert SECRET not in wire
