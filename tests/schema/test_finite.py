"""A player cannot send NaN or infinity, unless the field says `finite=False`.

A modified client is played by a build whose fields all say that.
"""

import math
import random
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from games import ADDRESS, copy_of, join, player_of, record, settle
from mesh_game import start

import replicast as rc
from replicast.testing import Network

INF, NAN = math.inf, math.nan


class Stats(NamedTuple):
    cooldown: float = 0.0
    speed: float = 0.0


@dataclass
class Dial:
    angle: float = 0.0


DIAL = rc.Codec(
    Dial, write=lambda out, it: out.write_float(it.angle), read=lambda it: Dial(it.read_float())
)


def build(finite):
    number = Annotated[float, rc.field(finite=finite)]

    class Stick(rc.Input):
        x: number = 0.0

    class Bid(rc.Message):
        x: number = 0.0
        path: list[Stats] = rc.field(default_factory=list, finite=finite)
        reach: number = INF

    class Cursor(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
        x: float = rc.field(default=0.0, smooth=True, finite=finite)
        floor: float = rc.field(default=0.0, min=0, finite=finite)
        ceiling: float = rc.field(default=0.0, max=9, delivery="reliable", finite=finite)
        life: number = INF
        pos: rc.Vec2 = rc.field(default=rc.Vec2(), finite=finite)
        turn: rc.Quat = rc.field(default=rc.Quat(), finite=finite)
        maybe: number | None = None
        stats: Stats = rc.field(default=Stats(), finite=finite)
        trail: tuple[number, ...] = ()
        marks: list[number] = rc.field(default_factory=list)
        depths: set[float] = rc.field(default_factory=set, finite=finite)
        table: dict[float, list[float]] = rc.field(default_factory=lambda: {1: []}, finite=finite)
        dial: Dial = rc.field(default_factory=Dial, codec=DIAL, finite=finite)

        @rc.call(to=rc.HOST)
        def click(self, x: number) -> None:
            self.net.node.clicks.append(x)

        @rc.call(to=rc.OWNER, timeout=0.5)
        def echo(self, x: number) -> number:
            return x

    schema = rc.Schema("test", [Stick, Bid, Cursor])
    return SimpleNamespace(schema=schema, Stick=Stick, Bid=Bid, Cursor=Cursor)


STRICT, LAX = build(True), build(False)


def through_columns(game, x):
    with game.client.world.columns(game.build.Cursor) as cursors:
        cursors["pos"][0, 1] = x


WAYS = {
    "field": lambda game, x: setattr(game.mine, "x", x),
    "one limit": lambda game, x: setattr(game.mine, "ceiling" if x < 0 else "floor", x),
    "float32": lambda game, x: setattr(game.mine, "x", np.float32(x)),
    "vector": lambda game, x: setattr(game.mine, "pos", (1, x)),
    "rotation": lambda game, x: setattr(game.mine, "turn", rc.Quat(w=x)),
    "optional": lambda game, x: setattr(game.mine, "maybe", x),
    "record": lambda game, x: setattr(game.mine, "stats", Stats(1, x)),
    "large tuple": lambda game, x: setattr(game.mine, "trail", (0.1,) * 200 + (x,)),
    "list": lambda game, x: setattr(game.mine, "marks", [x]),
    "append": lambda game, x: game.mine.marks.append(x),
    "member": lambda game, x: game.mine.depths.add(x),
    "key": lambda game, x: game.mine.table.update({2: [], x: []}),
    "nested": lambda game, x: game.mine.table[1].append(x),
    "codec": lambda game, x: setattr(game.mine, "dial", Dial(x)),
    "columns": through_columns,
    "spawn": lambda game, x: game.client.spawn(game.build.Cursor(x=x)),
    "spawn with a list": lambda game, x: game.client.spawn(game.build.Cursor(marks=[x])),
    "call": lambda game, x: game.mine.click(x),
    "input": lambda game, x: game.client.set_input(game.build.Stick(x=x)),
    "message": lambda game, x: game.client.send(game.build.Bid(path=[Stats(x)])),
    "despawn": lambda game, x: game.client.despawn(game.mine, game.build.Bid(x=x)),
}


def forbidden(way):
    """Nobody may write NaN as a key, or in a field with a limit."""
    return [INF, -INF] if way in ("one limit", "member", "key") else [NAN, INF, -INF]


class Game:
    def __init__(self, host=STRICT, client=STRICT, **values):
        self.net, self.build = Network(seed=1, step=1 / 30), client
        self.server = rc.Server(host.schema, ADDRESS, network=self.net)
        self.server.clicks = []
        self.client = join(self.net, client.schema)
        self.cursor = self.server.spawn(host.Cursor(**values), self.server.players[0])
        self.net.run(0.3)
        self.mine = copy_of(self.cursor, self.client)
        self.violations = record(self.server, rc.Violation)
        self.heard = record(self.server, host.Stick, host.Bid)
        self.server.on(rc.Despawned)(lambda event: self.heard.append(event.message))
        self.server.on(rc.SpawnRequested)(lambda request: self.heard.append(request.obj))

    def host_has(self, x):
        """Whether the host's code can have read that number, apart from the defaults."""
        self.net.run(0.4)
        cursors = [it for it in (self.cursor, *self.heard) if isinstance(it, rc.Replica)]
        values = [getattr(it, name) for it in cursors for name in self.build.Cursor.__annotations__]
        messages = [vars(it) for it in self.heard if isinstance(it, rc.Message)]
        text = repr((values, messages, self.server.clicks)).replace("'reach': inf", "")
        return text.count(repr(x)) > len(cursors) * (x == INF)  # each has an infinite `life`


@pytest.mark.parametrize("way", WAYS)
def test_an_honest_client_gets_an_error_where_it_writes_one(way):
    game = Game()
    before = repr(game.mine)
    for x in forbidden(way):
        with pytest.raises(ValueError, match=r"must be finite .* rc\.field\(finite=False\)"):
            WAYS[way](game, x)
    assert (repr(game.mine), len(game.client.world)) == (before, 1)
    WAYS[way](game, 1.5)
    assert game.host_has(1.5) and not game.violations


@pytest.mark.parametrize("way", WAYS)
def test_the_host_refuses_one_from_a_modified_client(way):
    game, x = Game(client=LAX), random.Random(way).choice(forbidden(way))
    WAYS[way](game, x)
    assert not game.host_has(x)
    assert "must be finite" in game.violations[0].detail


@pytest.mark.parametrize("way", WAYS)
def test_a_field_can_ask_for_them(way):
    game, x = Game(LAX, LAX), forbidden(way)[0]
    WAYS[way](game, x)
    assert game.host_has(x) and not game.violations


def test_a_result_fails_on_an_honest_client_and_is_refused_from_a_modified_one():
    honest, modified = Game(), Game(client=LAX)
    replies = [game.cursor.echo(NAN) for game in (honest, modified)]
    with pytest.raises(ValueError, match=r"Cursor\.echo's result must be finite"):
        honest.net.run(1)
    honest.net.run(0.2)
    modified.net.run(1)
    for reply, words in zip(replies, ("raised ValueError", "timed out"), strict=True):
        with pytest.raises(rc.CallError, match=words):
            reply.result()
    assert "must be finite" in modified.violations[0].detail


@pytest.mark.parametrize(
    "change",
    [
        lambda cursor: setattr(cursor.dial, "angle", NAN),
        lambda cursor: list.append(cursor.marks, NAN),
        lambda cursor: dict.update(cursor.table, {2: [NAN]}),
    ],
)
def test_one_that_no_method_sees_is_reported_by_update(change):
    game = Game()
    change(game.mine)
    with pytest.raises(ValueError, match="must be finite"):
        game.net.run(1)
    game.mine.dial.angle = 0
    assert not game.host_has(NAN) and not game.violations


HOSTS = {"x": INF, "pos": (NAN, 0), "stats": Stats(INF), "marks": [INF], "dial": Dial(-INF)}


def keep_writing(cursor):
    cursor.x -= 1
    cursor.pos += (0, 1)
    cursor.stats = cursor.stats._replace(speed=2)
    cursor.marks = [1, *cursor.marks]
    cursor.marks.reverse()


def assert_written(cursor):
    values = cursor.x, cursor.pos, tuple(cursor.stats), cursor.marks, cursor.dial.angle
    assert repr(values) == "(inf, Vec2(nan, 1.0), (inf, 2.0), [inf, 1.0], -inf)"


@pytest.mark.parametrize("how", ["spawn", "correct"])
def test_an_owner_may_leave_what_the_host_wrote(how):
    game = Game(**HOSTS if how == "spawn" else {})
    if how == "correct":
        game.server.correct(game.cursor, **HOSTS)
        game.net.run(0.3)
    keep_writing(game.mine)
    with game.client.world.columns(STRICT.Cursor) as cursors:
        cursors["pos"] += (5, 0)
    settle(game.net, 0.5)
    assert_written(game.cursor)
    assert not game.violations


@pytest.mark.parametrize(
    "move",
    [
        lambda cursor: setattr(cursor, "x", -INF),
        lambda cursor: setattr(cursor, "pos", (0, NAN)),
        lambda cursor: setattr(cursor, "stats", Stats(0, INF)),
        lambda cursor: setattr(cursor, "marks", [INF, INF]),
        lambda cursor: setattr(cursor, "table", {1: [], 2: [INF]}),
    ],
)
def test_an_owner_may_not_copy_it_to_another_place(move):
    honest, modified = (Game(STRICT, it, **HOSTS, table={1: [INF]}) for it in (STRICT, LAX))
    with pytest.raises(ValueError, match="must be finite"):
        move(honest.mine)
    before = repr(modified.cursor)
    move(modified.mine)
    modified.net.run(0.3)
    assert repr(modified.cursor) == before and modified.violations


def test_a_default_may_be_infinite():
    game = Game()
    game.client.send(STRICT.Bid())
    made = game.client.spawn(STRICT.Cursor())
    settle(game.net, 0.5)
    assert (game.heard[-1].reach, copy_of(made, game.server).life) == (INF, INF)


@pytest.mark.parametrize(
    ("annotation", "options", "words"),
    [
        (int, {}, "finite does not apply to int"),
        (list[str], {}, r"finite does not apply to list\[str\]"),
        (float, {"precision": 0.1}, "always finite"),
        (float, {"finite": 0}, "True or False"),
    ],
)
def test_the_option_is_refused_where_it_can_do_nothing(annotation, options, words):
    namespace = {"__annotations__": {"x": annotation}, "x": rc.field(**{"finite": False} | options)}
    with pytest.raises(rc.SchemaError, match=words):
        rc.Schema("test", [type(rc.Replica)("Thing", (rc.Replica,), namespace)])


# Meshes


def mesh(net, owners_build):
    """A host, a peer that is to own something, and a viewer."""
    peers = []
    for name, game in zip("abc", (STRICT, owners_build, STRICT), strict=True):
        peers.append(start(net, name, peers[0].address if peers else None, game.schema))
        net.run_until(lambda: all(p.ready and len(p.players) == len(peers) for p in peers))
    return peers


def test_no_peer_reads_or_draws_one_that_another_sent_straight_to_it():
    net = Network(seed=1, latency=0.03, step=1 / 60)
    host, rogue, viewer = mesh(net, LAX)
    heard = [record(peer, STRICT.Bid, rc.Violation) for peer in (host, viewer)]
    cursor = rogue.spawn(LAX.Cursor())
    net.run(0.5)
    copies, read = [copy_of(cursor, peer) for peer in (host, viewer)], []
    rogue.send(LAX.Bid(x=NAN))
    for frame in range(60):
        cursor.x, cursor.stats = (1.5, Stats()) if frame < 10 else (NAN, Stats(INF))
        net.run(1 / 60)
        read += [x for it in copies for x in (it.x, it.net.latest("x"), *it.stats)]
    assert all(0 <= x <= 1.5 for x in read) and 1.5 in read
    for events in heard:
        assert {event.detail.split()[0] for event in events} >= {"Bid.x", "Cursor.x"}
    with pytest.raises(ValueError, match="must be finite"):
        viewer.send(STRICT.Bid(x=NAN))


def test_what_a_meshs_host_wrote_reaches_a_viewer_that_hears_from_the_owner_first():
    net = Network(seed=1, latency=0.03, step=1 / 60)
    host, owner, viewer = peers = mesh(net, STRICT)
    violations = [record(peer, rc.Violation) for peer in peers]
    net.run(0.5)
    net.partition(host, viewer)
    cursor = host.spawn(STRICT.Cursor(**HOSTS), player_of(owner, host))
    net.run_until(lambda: copy_of(cursor, owner))
    keep_writing(copy_of(cursor, owner))
    net.run(0.3)
    net.heal()
    net.run(1.5)
    assert_written(copy_of(cursor, viewer))
    assert violations == [[], [], []]


def test_the_host_takes_none_from_what_a_viewer_recalls_of_a_player_who_has_gone():
    class Flag(rc.Replica, authority=rc.OWNER, orphans="host"):
        x: float = 0.0

    strict = rc.Schema("test", [Flag])

    class Flag(rc.Replica, authority=rc.OWNER, orphans="host"):
        x: float = rc.field(default=0.0, finite=False)

    net, lax = Network(seed=1, latency=0.03, step=1 / 30), rc.Schema("test", [Flag])
    host = start(net, "a", schema=strict)
    owner, viewer = (start(net, name, host.address, lax) for name in "bc")
    net.run_until(lambda: owner.ready and viewer.ready)
    flag = owner.spawn(Flag(x=1))
    net.run(0.5)
    net.partition(host, owner)
    flag.x = NAN
    net.run(0.2)
    assert math.isnan(copy_of(flag, viewer).x)
    net.crash(owner)
    net.run_until(lambda: len(host.players) == 2, 60)
    assert copy_of(flag, host).x == 1
