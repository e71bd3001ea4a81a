"""Builds that have renamed something, or added a member, a record's field or a call."""

import enum
import json
import time
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Literal, NamedTuple

import pytest
from games import ADDRESS, copy_of, join, record, settle

import replicast as rc
from replicast.cli import main
from replicast.cluster import Atlas, Gateway, Worker
from replicast.testing import Bus, Network
from replicast.tools import Playback, Recorder, RecordingError


class Move(NamedTuple):
    x: int


class Cast(NamedTuple):
    spell: str


def build(newer, renamed=None):
    """The newer build has more members, record fields and calls, and other names."""
    renamed = newer if renamed is None else renamed
    Kind = enum.Enum("Kind", "WAND SWORD AXE" if newer else "AXE SWORD")
    Trait = enum.Flag("Trait", "SHARP CURSED" if newer else "SHARP")
    Pace = Literal["walk", "a, (run"] if not newer else Literal["fly", "walk", "a, (run"]
    Order = Move | Cast | int if newer else Move | int

    @dataclass(frozen=True)
    class Item:
        kind: Kind
        if newer:
            wear: float = 0.25
        count: int = 1

    class Base(rc.Replica):
        kind: Kind
        spare: Kind = Kind.SWORD
        maybe: Kind | None = None
        trait: Trait = Trait(0)
        pace: Pace = "walk"
        order: Order = 7
        bag: list[Item] = rc.field(default_factory=list)
        tally: dict[Kind, int] = rc.field(default_factory=dict)
        held: Kind = rc.field(default=Kind.SWORD if newer else Kind.AXE, authority=rc.OWNER)
        worn: Item | None = rc.field(default=None, authority=rc.OWNER)
        x: float = 0.0

        @rc.call(by=rc.EVERYONE)
        def swap(self, kind: Kind) -> Kind:
            former, self.spare = self.spare, kind
            return former

        if newer:

            @rc.call(by=rc.EVERYONE)
            def bless(self) -> int:
                return 1

    if renamed:

        class Hero(Base, was=("Squire", "Knight"), position=("x", "a")):
            a: float = rc.field(default=0.0, was="y")
            coins: int = rc.field(default=0, was="gold")
            rival: "Hero | None" = None

        class Buy(rc.Message, was="Shop"):
            count: int = rc.field(default=0, was="number")
            item: Item

    else:

        class Knight(Base, position=("x", "y")):
            y: float = 0.0
            gold: int = 0
            rival: "Knight | None" = None

        class Shop(rc.Message):
            number: int = 0
            item: Item

        Hero, Buy = Knight, Shop

    class Inn(rc.Replica):  # whose name is between the hero's two
        beds: int = 0

    schema = rc.Schema("test", [Hero, Inn, Buy])
    purse, number = ("coins", "count") if renamed else ("gold", "number")
    return SimpleNamespace(**locals())


OLD, NEW, RENAMED = build(False), build(True), build(False, renamed=True)


@pytest.fixture
def quick():
    return Network(seed=1, latency=0.02, step=1 / 30)


def play(net, host, guest):
    server = rc.Server(host.schema, ADDRESS, network=net, audit=0.1)
    return server, join(net, guest.schema)


def hero_of(game, **values):
    return game.Hero(**{"kind": game.Kind.SWORD, game.purse: 500, **values})


@pytest.mark.parametrize(("host", "guest"), [(OLD, NEW), (NEW, OLD)], ids=["old", "new"])
def test_what_both_builds_have_arrives_under_either_name(net, host, guest, caplog):
    server, client = play(net, host, guest)
    bought, diverged = record(server, host.Buy), record(client, rc.Diverged)
    inn, hero = server.spawn(host.Inn(beds=3)), server.spawn(hero_of(host, order=Move(4)))
    hero.rival = hero
    net.run(1)
    hero.bag.append(host.Item(host.Kind.AXE, count=2))
    hero.spare, hero.pace = host.Kind.AXE, "a, (run"
    client.send(guest.Buy(item=guest.Item(guest.Kind.SWORD, count=3), **{guest.number: 9}))
    settle(net, 2)
    seen = copy_of(hero, client)
    assert (getattr(seen, guest.purse), seen.rival, copy_of(inn, client).beds) == (500, seen, 3)
    assert (seen.kind, seen.spare) == (guest.Kind.SWORD, guest.Kind.AXE)
    assert (seen.bag, seen.order, seen.pace) == (
        [guest.Item(guest.Kind.AXE, count=2)],
        (4,),
        "a, (run",
    )
    assert bought == [host.Buy(item=host.Item(host.Kind.SWORD, count=3), **{host.number: 9})]
    reply = seen.swap(guest.Kind.SWORD)
    net.run_until(lambda: reply.done)
    assert (reply.result(), hero.spare) == (guest.Kind.AXE, host.Kind.SWORD)
    assert not diverged and not caplog.records


def test_what_an_older_client_reads_for_a_new_member_and_that_it_says_so(quick, caplog):
    server, client = play(quick, NEW, OLD)
    wand, axe = NEW.Kind.WAND, NEW.Kind.AXE
    values = {"kind": wand, "spare": wand, "maybe": wand, "pace": "fly", "order": Cast("fog")}
    hero = server.spawn(hero_of(NEW, **values, trait=~NEW.Trait(0), tally={wand: 1, axe: 2}))
    hero.bag = [NEW.Item(wand), NEW.Item(axe, count=1)]
    quick.run(0.3)
    hero.bag.insert(1, NEW.Item(axe, count=2))
    hero.bag[2] = NEW.Item(axe, count=3)
    settle(quick, 0.5)
    seen = copy_of(hero, client)
    assert (seen.kind, seen.spare, seen.maybe) == (OLD.Kind.AXE, OLD.Kind.SWORD, None)
    assert (seen.pace, seen.order, seen.trait) == ("walk", 7, OLD.Trait.SHARP)
    assert [item.count for item in seen.bag] == [2, 3] and seen.tally == {OLD.Kind.AXE: 2}
    warned = sorted(each.getMessage().split()[0].split(".")[1] for each in caplog.records)
    assert warned == sorted([*values, "trait", "tally", "bag"])
    assert "Knight.spare holds WAND" in caplog.text and "reads the field's default" in caplog.text


def test_a_message_or_call_with_a_new_member_is_not_delivered_in_part(quick, caplog):
    server, client = play(quick, OLD, NEW)
    hero, bought = server.spawn(hero_of(OLD)), record(server, OLD.Buy)
    quick.run(0.3)
    client.send(NEW.Buy(item=NEW.Item(NEW.Kind.WAND)))
    swap, bless = copy_of(hero, client).swap(NEW.Kind.WAND), copy_of(hero, client).bless()
    quick.run(0.3)
    with pytest.raises(rc.CallError, match="holds WAND"):
        swap.result()
    with pytest.raises(rc.CallError, match=r"only the caller's build has Knight\.bless"):
        bless.result()
    assert not bought and "such a message is not sent" in caplog.text and client.ready


def test_a_result_with_a_new_member_fails_the_reply(quick):
    server, client = play(quick, NEW, OLD)
    hero = server.spawn(hero_of(NEW, spare=NEW.Kind.WAND))
    quick.run(0.3)
    reply = copy_of(hero, client).swap(OLD.Kind.AXE)
    quick.run(0.3)
    with pytest.raises(rc.CallError, match="holds WAND"):
        reply.result()


def test_an_older_owner_loses_nothing_by_being_given_an_object(quick):
    server, client = play(quick, NEW, OLD)
    worn = NEW.Item(NEW.Kind.AXE, wear=0.9)
    hero = server.spawn(hero_of(NEW, held=NEW.Kind.WAND, worn=worn), owner=server.players[0])
    settle(quick, 0.5)
    assert (hero.held, hero.worn) == (NEW.Kind.WAND, worn)
    mine = copy_of(hero, client)
    mine.held, mine.worn = OLD.Kind.SWORD, OLD.Item(OLD.Kind.SWORD)
    settle(quick, 0.5)
    assert (hero.held, hero.worn) == (NEW.Kind.SWORD, NEW.Item(NEW.Kind.SWORD))


def schema_with(hint, name="it", cls="Thing", **options):
    namespace = {"__annotations__": {name: hint}, name: rc.field(**options)}
    return rc.Schema("test", [type(rc.Replica)(cls, (rc.Replica,), namespace)])


def refusal(net, ours, theirs):
    with rc.Server(ours, ADDRESS, network=net), rc.Client(theirs, ADDRESS, network=net) as client:
        net.run_until(lambda: client.closed or client.ready)
        return client.reason and str(client.reason)


@pytest.mark.parametrize(
    ("old", "new", "options", "words"),
    [
        (Literal["a", "b"], Literal["a", "c"], {}, "Thing.it is"),
        (
            Move,
            NamedTuple("Move", [("x", int), ("y", int)]),
            {},
            "give the record's field y a default",
        ),
        (OLD.Order, NEW.Order, {}, "no default to read"),
        (set[OLD.Item], set[NEW.Item], {}, "a key or a set's member"),
        (list[OLD.Kind], list[NEW.Kind], {"authority": rc.OWNER}, "an owner's edits would lose"),
    ],
)
def test_a_change_that_could_lose_or_invent_data_is_refused(quick, old, new, options, words):
    assert words in refusal(quick, schema_with(new, **options), schema_with(old, **options))


def test_a_joiners_types_may_be_only_so_much_longer(quick):
    def grown(size):
        return schema_with(Literal["a", "b" * (size - 4)])

    assert refusal(quick, schema_with(Literal["a"]), grown(8192)) is None
    assert "grown by more than" in refusal(quick, schema_with(Literal["a"]), grown(8193))


@pytest.mark.parametrize(("name", "cls"), [("coins", "Thing"), ("gold", "Object")])
def test_a_likely_rename_is_reported_on_both_sides(quick, caplog, capsys, tmp_path, name, cls):
    old, new = schema_with(int, "gold", default=0), schema_with(int, name, cls, default=0)
    assert refusal(quick, new, old) is None
    assert ["look like renames" in it.getMessage() for it in caplog.records] == [True, True]
    paths = [str(tmp_path / f"{side}.json") for side in "ab"]
    for path, schema in zip(paths, (new, old), strict=True):
        with open(path, "w") as file:
            json.dump({"version": 1, **json.loads(schema._description)}, file)
    assert main(["schema", *paths]) == 0
    assert "look like a rename; if so, add was=" in capsys.readouterr().out


def test_a_former_name_that_is_still_in_use_is_refused():
    class Purse(rc.Replica):
        gold: int = 0
        coins: int = rc.field(default=0, was="gold")

    with pytest.raises(rc.SchemaError, match=r"Purse\.coins: was names 'gold', which is still in"):
        rc.Schema("test", [Purse])
    with pytest.raises(rc.SchemaError, match="was must be a former name"):
        schema_with(int, was=3)


def test_a_newer_build_plays_an_older_recording_whole(quick, tmp_path):
    server = rc.Server(OLD.schema, ADDRESS, network=quick)
    with Recorder(server, path := tmp_path / "old.rec"):
        hero = server.spawn(hero_of(OLD, kind=OLD.Kind.AXE))
        quick.run(0.2)
        hero.bag.append(OLD.Item(OLD.Kind.SWORD))
        server.send(OLD.Buy(item=OLD.Item(OLD.Kind.AXE), number=4))
        quick.run(0.2)
    with Playback(path, NEW.schema) as playback:
        bought = record(playback, NEW.Buy)
        while not playback.ended:
            playback.step()
        (seen,) = playback.world.all(NEW.Hero)
        assert (seen.coins, seen.kind, seen.bag) == (500, NEW.Kind.AXE, [NEW.Item(NEW.Kind.SWORD)])
        assert bought == [NEW.Buy(item=NEW.Item(NEW.Kind.AXE), count=4)]
    with Recorder(rc.Server(NEW.schema, "other:1", network=quick), path, overwrite=True):
        quick.run(0.1)
    with pytest.raises(RecordingError, match="of another build"):
        Playback(path, OLD.schema)


def test_a_zone_keeps_its_objects_through_a_rename_a_rollback_and_new_members(quick):
    Gateway("gateway:7777", bus=(bus := Bus(quick)), network=quick)

    def restart(game, former=None):
        def setup(zone):
            zone.spawn(hero_of(game, **{game.purse: 0}))

        if former is not None:
            former.close()
            quick.run(1)
        worker = Worker(Atlas(game.schema, setup, zones=["bank"]), bus=bus, network=quick)
        quick.run_until(lambda: worker.zones, timeout=30)
        (hero,) = worker.zones["bank"].world.all(game.Hero)
        return worker, hero

    worker, hero = restart(OLD)
    hero.gold, hero.rival, hero.spare, hero.order = 500, hero, OLD.Kind.AXE, Move(3)
    hero.bag.append(OLD.Item(OLD.Kind.AXE))
    for count, game in enumerate((RENAMED, OLD, NEW)):
        worker, hero = restart(game, worker)
        assert (getattr(hero, game.purse), hero.rival, hero.order) == (500 + count, hero, (3,))
        assert (hero.spare, hero.bag) == (game.Kind.AXE, [game.Item(game.Kind.AXE)])
        setattr(hero, game.purse, 501 + count)


@pytest.mark.parametrize("ending", ["crash", "close"])
def test_a_mesh_migrates_across_a_rename_but_refuses_other_types(quick, ending):
    host = rc.Peer(RENAMED.schema, "host:1", network=quick)
    heir = rc.Peer(OLD.schema, join=host.invite, network=quick)
    quick.run_until(lambda: heir.ready)
    other, stranger = (rc.Peer(it.schema, join=host.invite, network=quick) for it in (RENAMED, NEW))
    hero = host.spawn(hero_of(RENAMED))
    quick.run(2)
    assert "need the same types" in str(stranger.reason)
    quick.crash(host) if ending == "crash" else host.close()
    quick.run_until(lambda: heir.is_host or other.is_host, timeout=60)
    settle(quick, 1)
    assert (copy_of(hero, heir).gold, copy_of(hero, other).coins) == (500, 500)


def test_over_real_sockets():
    with (
        rc.Server(NEW.schema, "127.0.0.1:0") as server,
        rc.Client(OLD.schema, server.invite) as client,
    ):
        hero = server.spawn(hero_of(NEW, order=Move(3), bag=[NEW.Item(NEW.Kind.AXE)]))
        deadline = time.monotonic() + 20
        while copy_of(hero, client) is None and time.monotonic() < deadline:
            server.update()
            client.update()
            time.sleep(0.002)
        seen = copy_of(hero, client)
        assert (seen.gold, type(seen.order), seen.bag) == (500, Move, [OLD.Item(OLD.Kind.AXE)])
