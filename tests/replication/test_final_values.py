"""A despawn carries the values of that moment. What is written later is for the next life."""

import heapq
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from games import copy_of, join, player_of, record, serve, settle
from replication import topologies

import replicast as rc
from replicast.testing import Network
from replicast.tools import Playback, Recorder


@dataclass
class Dial:
    turns: int = 0


DIAL = rc.Codec(
    Dial, write=lambda out, dial: out.write_int(dial.turns), read=lambda it: Dial(it.read_int())
)


class Cell(NamedTuple):
    column: int
    row: int


class Mark(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)


class Kit(Mark):
    number: int = 0
    slow: int = rc.field(default=0, rate=1)
    sure: int = rc.field(default=0, delivery="reliable")
    text: str = ""
    large: bytes = b""
    cell: Cell = Cell(0, 0)
    dial: Dial = rc.field(default_factory=Dial, codec=DIAL)
    heap: list[int] = rc.field(default_factory=list)
    hold: dict[str, list[int]] = rc.field(default_factory=lambda: {"deck": []})
    tags: set[int] = rc.field(default_factory=set)
    target: Mark | None = None


def write(kit, n, target):
    kit.number = kit.slow = kit.sure = n
    kit.text, kit.large, kit.cell, kit.target = str(n), bytes([n]) * 3000, Cell(n, n), target
    kit.dial.turns = n
    heapq.heappush(kit.heap, n)
    kit.hold["deck"].append(n)
    kit.tags.add(n)


def read(kit):
    scalars = {kit.number, kit.slow, kit.sure, int(kit.text or 0), *kit.large, *kit.cell}
    return scalars | {kit.dial.turns}, list(kit.heap), list(kit.hold["deck"]), set(kit.tags)


FIRST = {1}, [1], [1], {1}
SECOND = {2}, [1, 2], [1, 2], {1, 2}
ROUTES = [
    topologies.server_to_client,
    topologies.server_to_local_client,
    topologies.client_to_server,
    topologies.client_to_client,
    topologies.host_to_peer,
    topologies.peer_to_host,
    topologies.peer_to_peer,
    topologies.zone_to_client,
    topologies.zone_to_neighbours_client,
]


@pytest.mark.parametrize("route", ROUTES)
def test_every_kind_of_field_ends_as_it_was_at_the_despawn(net, route):
    writer, viewer, _ = route(net, [Mark, Kit])
    pos = topologies.place_in(writer)
    one, other, kit = (writer.spawn(cls(pos=pos)) for cls in (Mark, Mark, Kit))
    net.run_until(lambda: len(viewer.world) == 3)
    net.run(0.5)
    seen, heap = copy_of(kit, viewer), kit.heap

    write(kit, 1, one)
    writer.despawn(kit)
    write(kit, 2, other)
    writer.spawn(kit)
    net.run_until(lambda: copy_of(kit, viewer) and not seen.net.alive)

    assert (read(seen), seen.target) == (FIRST, copy_of(one, viewer))
    replacement = copy_of(kit, viewer)
    assert (read(replacement), replacement.target) == (SECOND, copy_of(other, viewer))
    assert kit.heap is heap


@pytest.mark.parametrize("route", ROUTES[:4])
def test_both_sides_may_reset_an_object_in_its_despawn_handlers(route):
    net = Network(latency=0.02)
    writer, viewer, _ = route(net, [Mark, Kit])
    kit, ends = writer.spawn(Kit()), []
    net.run(0.5)
    seen = copy_of(kit, viewer)
    for node in (writer, viewer):
        node.on(rc.Despawned)(lambda event: ends.append(read(event.obj)))
        node.on(rc.Despawned)(lambda event: write(event.obj, 2, None))

    write(kit, 1, None)
    writer.despawn(kit)
    net.run(0.5)

    assert ends == [FIRST, FIRST]
    assert read(kit) == read(seen) == SECOND


def test_a_peers_final_values_arrive_though_the_hosts_despawn_outruns_its_state():
    net = Network(latency=0.02)
    owner, viewer, _ = topologies.peer_to_peer(net, [Mark, Kit])
    kit = owner.spawn(Kit())
    settle(net, 1)
    seen = copy_of(kit, viewer)

    net.partition(owner, viewer)
    write(kit, 1, None)
    owner.despawn(kit)
    net.run_until(lambda: not seen.net.alive)

    assert read(seen) == FIRST


@pytest.mark.parametrize("route", [topologies.client_to_client, topologies.peer_to_peer])
def test_a_correction_is_among_the_final_values_of_the_owner_and_the_others(net, route):
    owner, viewer, host = route(net, [Mark, Kit])
    kit = owner.spawn(Kit(number=40))
    settle(net)
    original, seen = copy_of(kit, host), copy_of(kit, viewer)

    host.correct(original, number=0)
    host.despawn(original)
    original.number = 100
    settle(net)

    assert kit.number == seen.number == 0


def test_a_reset_does_not_reach_the_others_when_an_owner_leaves(net):
    owner, viewer, server = topologies.client_to_client(net, [Mark, Kit])
    kit = owner.spawn(Kit())
    write(kit, 1, None)
    settle(net)
    seen = copy_of(kit, viewer)
    server.on(rc.Despawned)(lambda event: write(event.obj, 2, None))

    player_of(owner, server).kick()
    net.run_until(lambda: not seen.net.alive)

    assert read(seen) == FIRST


def test_a_final_reference_does_not_follow_its_target_into_another_life(net):
    server, client, _ = topologies.server_to_client(net, [Mark, Kit])
    mark, kit = server.spawn(Mark()), server.spawn(Kit())
    settle(net, 1)
    seen = copy_of(kit, client)

    kit.target = mark
    server.despawn_many([kit, mark])
    server.spawn(mark)
    settle(net)

    assert seen.target is not copy_of(mark, client)


@pytest.mark.parametrize("recorded", ["writer", "viewer"])
@pytest.mark.parametrize("route", [topologies.server_to_client, topologies.client_to_server])
def test_a_recording_has_the_final_values(tmp_path, route, recorded):
    net = Network(latency=0.02)
    nodes = route(net, [Mark, Kit])
    recorder = Recorder(getattr(nodes, recorded), tmp_path / "game.rec")
    kit = nodes.writer.spawn(Kit())
    net.run(0.5)

    write(kit, 1, None)
    nodes.writer.despawn(kit)
    write(kit, 2, None)
    net.run(0.5)
    recorder.close()

    schema = rc.Schema("test", [Mark, Kit])
    with Playback(tmp_path / "game.rec", schema, network=net) as playback:
        ends = record(playback, rc.Despawned)
        net.run_until(lambda: playback.ended)
    assert [read(end.obj) for end in ends] == [FIRST]


class Card(rc.Replica):
    health: int = 100
    x: float = rc.field(default=0.0, smooth=True)
    face: str = rc.field(default="", visible=rc.OWNER)
    team: str = ""
    plan: str = rc.field(default="", visible=lambda card, player: card.team == player.name)
    hint: str = rc.field(default="", per_viewer=lambda card, player: card.answer)
    answer: str = rc.local(default="")


class Sleeve(rc.Component):
    note: str = ""


def dealt(net, **values):
    """A card of Ada's, and her copy of it."""
    server, schema = serve(net, Card, Sleeve)
    ada, _ = join(net, schema), join(net, schema, "bob")
    card = server.spawn(Card(**values), owner=server.players[0])
    card.net.add(Sleeve())
    net.run_until(lambda: copy_of(card, ada))
    return server, card, copy_of(card, ada)


def test_a_secret_written_after_the_despawn_does_not_reach_the_former_owner(net):
    server, card, seen = dealt(net, face="two")

    server.despawn(card)
    card.face = "ace"
    server.spawn(card, owner=server.players[1])
    settle(net)

    assert seen.face == "two"


def test_a_pools_reset_does_not_replace_the_final_values(net):
    server, card, seen = dealt(net, health=40)
    sleeve = seen.net.get(Sleeve)

    card.health, card.net.get(Sleeve).note = 0, "torn"
    server.despawn(card)
    card.health, card.net.get(Sleeve).note = 100, "new"
    settle(net)

    assert (seen.net.alive, seen.health, sleeve.note) == (False, 0, "torn")
    assert (card.health, card.net.get(Sleeve).note) == (100, "new")


@pytest.mark.parametrize("size", [1, 1000])
def test_a_function_for_each_viewer_sees_the_object_as_it_was_despawned(net, size):
    server, card, seen = dealt(net)

    card.answer = "two" * size
    server.despawn(card)
    card.answer = "ace"
    server.spawn(card, owner=server.players[1])
    settle(net)

    assert seen.hint == "two" * size


@pytest.mark.parametrize(("last", "then", "known"), [("ada", "bob", "new"), ("bob", "ada", "old")])
@pytest.mark.parametrize("guard", ["field rule", "object rule", "groups"])
def test_who_gets_the_final_values_is_settled_at_the_despawn(guard, last, then, known):
    net = Network(latency=0.02)
    server, schema = serve(net, Card)
    ada, card = join(net, schema), server.spawn(Card(team="ada", plan="old", hint="old"))
    server.players[0].groups = {"ada"}
    if guard == "object rule":
        server.rule(Card)(lambda card, player: card.answer in ("", player.name))
    net.run(0.5)
    seen = copy_of(card, ada)

    def restrict_to(name):
        if guard == "field rule":
            card.team = name
        elif guard == "object rule":
            card.answer = name
            server.reconsider()
        else:
            card.net.groups = {name}

    restrict_to(last)
    card.plan = "new"
    server.despawn(card)
    restrict_to(then)
    net.run(0.5)

    assert (seen.net.alive, seen.plan) == (False, known)


def test_a_component_taken_from_a_despawned_object_stays_as_hidden_as_that_was():
    net = Network(latency=0.02)
    server, card, seen = dealt(net)
    sleeve = seen.net.get(Sleeve)

    server.give(card, None)
    server.hide(card, server.players[0])
    card.net.get(Sleeve).note = "secret"
    server.despawn(card)
    assert card.net.remove(Sleeve).net.parent is None
    net.run(0.5)

    assert (sleeve.net.alive, sleeve.note) == (False, "")


def test_a_mirrors_target_may_be_reused_at_once():
    net = Network(latency=0.02)
    server, card, seen = dealt(net)
    server.mirror(card, sprite := SimpleNamespace(health=40))

    sprite.health = 0
    server.despawn(card)
    sprite.health = card.health = 100
    net.run(0.5)

    assert seen.health == 0


def test_a_despawn_divides_the_writes_of_a_block_of_columns():
    net = Network(latency=0.02)
    server, card, seen = dealt(net)
    other = server.spawn(Card())

    with server.world.columns(Card) as cards:
        cards["health"][:] = 0
        server.despawn(card)
        cards["health"][:] = 7
        cards["x"][:] = 1.5
    net.run(0.5)

    assert (seen.health, seen.x) == (0, 0)
    assert (card.health, card.x) == (other.health, other.x) == (7, 1.5)


def test_an_object_that_is_despawned_in_a_rewind_ends_in_the_present():
    net = Network(latency=0.1)
    server, card, seen = dealt(net)
    server.on(rc.Tick)(lambda tick: card.net.alive and setattr(card, "x", float(tick.tick)))
    net.run(1)
    present = card.x

    with server.rewind(server.players[1]):
        assert card.x < present
        server.despawn(card)
        card.health = 1
    net.run(1)

    assert card.x == seen.x == present


def test_an_object_that_has_left_for_another_zone_cannot_be_reset():
    net = Network(latency=0.02)
    zone, client, _ = topologies.zone_to_client(net, [Mark, Kit])
    kit, refusals = zone.spawn(Kit(pos=(990, 500))), []
    write(kit, 1, None)

    @zone.on(rc.Despawned)
    def reset(event):
        with pytest.raises(rc.AuthorityError) as refusal:
            write(event.obj, 2, None)
        refusals.append(refusal)

    kit.pos = (1100, 500)
    net.run(3)

    assert len(refusals) == 1
    assert read(copy_of(kit, client)) == FIRST
