"""What a `contains=True` field holds follows its container, and is seen with the field."""

import heapq
import random
import sys
import time

import pytest
from games import copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.replication.containment.fields import ContainerField
from replicast.testing import Network
from replicast.tools import Playback, Recorder


class Item(rc.Replica, owner_spawn=True, owner_despawn=True, claimable=True):
    worth: int = 0
    label: str = rc.field(default="", authority=rc.OWNER)

    def __lt__(self, other):
        return self.worth < other.worth


class Bag(Item):
    items: "list[Item | None]" = rc.field(default_factory=list, contains=True)


class Satchel(Item, authority=rc.OWNER):
    items: "list[Item | None]" = rc.field(default_factory=list, contains=True)


class Eye(Item, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)


class Hero(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    opened: bool = False
    hand: Item | None = rc.field(default=None, contains=True)
    pack: list[Item | None] = rc.field(default_factory=list, contains=True, visible=rc.OWNER)
    belt: dict[str, Item | None] = rc.field(default_factory=dict, contains=True)
    chest: set[Item] = rc.field(
        default_factory=set, contains=True, visible=lambda hero, player: hero.opened
    )
    vault: Item | None = rc.field(default=None, contains=True, visible=rc.HOST)


class Quiver(rc.Component):
    arrows: list[Item | None] = rc.field(default_factory=list, contains=True)


CLASSES = Item, Bag, Satchel, Eye, Hero, Quiver


class Table:
    """A server with three players, who have a hero each."""

    def __init__(self, *classes):
        self.net = Network(seed=3, latency=0.02, step=1 / 20)
        self.server, self.schema = serve(self.net, *CLASSES, *classes, tick_rate=20)
        self.clients = [join(self.net, self.schema, name) for name in ("ada", "bob", "cy")]
        self.players = [player_of(client, self.server) for client in self.clients]
        self.heroes = [self.server.spawn(Hero(), player) for player in self.players]

    def settle(self):
        settle(self.net, 0.4)

    def seen(self, obj):
        self.settle()
        return [copy_of(obj, client) is not None for client in self.clients]


@pytest.fixture
def table():
    return Table()


def test_a_traded_bag_keeps_its_contents_when_the_seller_quits(table):
    seller, buyer, _ = table.heroes
    seller.pack += [bag := Bag(items=[gem := Item()]), junk := Item()]
    assert gem.net.alive and gem.net.container is bag and gem.net.owner is table.players[0]
    assert table.seen(gem) == [True, False, False]

    seller.pack.remove(bag)
    buyer.pack.append(bag)
    assert gem.net.owner is table.players[1]
    table.clients.pop(0).close()
    assert table.seen(gem) == [True, False]
    assert bag.items == [gem] and not junk.net.alive
    assert copy_of(gem, table.clients[0]).net.container is copy_of(bag, table.clients[0])


def test_a_move_is_whole_for_a_viewer_and_nothing_to_a_third_party(table):
    giver, taker, _ = table.heroes
    giver.pack.append(gem := Item())
    table.settle()
    events = [record(client, rc.Spawned, rc.Despawned) for client in table.clients]
    taker.pack.append(giver.pack.pop())
    table.settle()
    assert [[type(e) for e in each] for each in events] == [[rc.Despawned], [rc.Spawned], []]

    taker.hand = taker.pack.pop()
    table.settle()
    taker.hand = None
    giver.belt["left"] = gem
    table.settle()
    assert [type(event) for event in events[2]] == [rc.Spawned]


def test_a_player_who_is_kicked_halfway_through_a_move_is_not_sent_the_item(table):
    giver, taker, _ = table.heroes
    giver.pack.append(Item())
    table.settle()
    spawned, gem = record(table.clients[2], rc.Spawned), giver.pack.pop()
    table.players[2].kick("out")
    taker.pack.append(gem)
    table.net.run(0.4)
    assert not spawned


def test_a_rule_shows_contents_with_their_field_and_the_host_writes_them_there(table):
    hero, ada = table.heroes[0], table.clients[0]
    hero.chest.add(gem := Item())
    gem.label = "the host's to write"
    assert table.seen(gem) == [False] * 3
    sizes = []
    ada.on(rc.Spawned, Item)(lambda event: sizes.append(len(event.obj.net.container.chest)))
    hero.opened = True
    assert table.seen(gem) == [True] * 3 and sizes == [1]

    last = copy_of(gem, ada)
    hero.opened, gem.worth = False, 9
    table.server.despawn(hero)
    table.settle()
    assert last.worth == 0 and not gem.net.alive


def test_a_field_that_only_the_host_sees_hides_its_contents_even_from_their_owner(table):
    hero = table.heroes[0]
    hero.vault = bag = Bag(items=[gem := Item()])
    gem.label = "the host's to write"
    assert gem.net.owner is table.players[0] and table.seen(bag) == table.seen(gem) == [False] * 3
    hero.vault, hero.pack = None, [bag]
    assert table.seen(gem) == [True, False, False]
    copy_of(gem, table.clients[0]).label = "the owner's"
    table.settle()
    assert gem.label == "the owner's"


def test_an_item_that_is_taken_out_is_an_ordinary_object_of_its_last_owner(table):
    hero = table.heroes[0]
    hero.chest.add(gem := table.server.spawn(Item(), table.players[1]))
    hero.chest.clear()
    assert table.seen(gem) == [True] * 3 and gem.net.container is None
    copy_of(gem, table.clients[0]).label = "mine"
    table.server.despawn(hero)
    table.settle()
    assert gem.label == "mine" and gem.net.alive


def test_hiding_an_item_holds_inside_a_container_and_showing_one_does_not(table):
    hero = table.heroes[0]
    hero.hand, hero.pack = Item(), [Item()]
    table.server.hide(hero.hand, table.players[1])
    table.server.show(hero.pack[0], table.players[1])
    assert table.seen(hero.hand) == [True, False, True]
    assert table.seen(hero.pack[0]) == [True, False, False]


def test_contents_and_their_viewpoints_are_where_their_container_is(table):
    carrier, far, _ = table.heroes
    carrier.pos = far.pos = 500, 0
    table.players[2].see_around(eye := table.server.spawn(Eye()), 10)
    carrier.hand = carried = Eye()
    assert table.seen(carried)[2] is table.seen(far)[2] is False
    carrier.belt["spy"] = eye
    assert table.seen(carried)[2] is table.seen(far)[2] is True
    del carrier.belt["spy"]
    assert not table.seen(far)[2]


def test_an_item_that_despawns_leaves_an_empty_slot(table):
    hero = table.heroes[0]
    hero.hand, hero.pack, hero.belt, hero.chest = Item(), [Item()], {"a": Item()}, {Item()}
    table.settle()
    table.server.despawn_many(table.server.world.all(Item))
    table.settle()
    assert (hero.hand, hero.pack, hero.belt, hero.chest) == (None, [None], {"a": None}, set())


def test_contents_follow_into_another_world(table):
    server, hero = table.server, table.heroes[0]
    hero.hand = bag = Bag(items=[gem := Item(), eaten := Item()])
    hero.net.add(Quiver(arrows=[arrow := Item()]))
    table.settle()
    server.despawn(eaten)
    server.despawn(hero)
    assert not (gem.net.alive or arrow.net.alive)
    server.spawn(hero, world=(cellar := server.add_world("cellar")))
    hero.pack.append(gift := server.spawn(Bag(items=[Item()])))
    table.players[1].move_to(cellar)
    table.settle()
    assert all(obj in cellar for obj in (bag, gem, arrow, gift, *gift.items))
    assert hero.hand is bag and bag.items == [gem, None] and hero.pack == [gift]


def test_one_collection_is_reordered_freely(table):
    hero, dice = table.heroes[0], random.Random(1)
    hero.pack, hero.belt = [Item(worth=n) for n in range(12)], {"a": Item(), "b": None}
    table.settle()
    items, events = list(hero.pack), record(table.clients[0], rc.Spawned, rc.Despawned)
    hero.belt["a"], hero.belt["b"] = hero.belt["b"], hero.belt["a"]
    hero.belt.update(a=hero.belt["b"], b=None)
    hero.pack[:] = [items[-1], *items[1:-1], items[0]]
    dice.shuffle(hero.pack)
    heapq.heapify(hero.pack)
    table.settle()
    hero.pack.sort()
    table.settle()
    assert hero.pack == items and not events and all(it.net.container is hero for it in items)

    hero.pack[0] = hero.pack[1]
    with pytest.raises(ValueError, match=r"Hero\.pack had the same Item in two slots"):
        table.settle()
    assert hero.pack[:2] == [items[1], None]


def test_bad_input_raises_and_changes_nothing(table):
    server, (hero, other, _) = table.server, table.heroes
    hero.hand = outer = Bag(items=[inner := Bag(), gem := Item()])
    loose, new = server.spawn(Bag(items=[Bag()])), Item()
    server.despawn(gone := server.spawn(Item()))
    table.settle()
    (circle := Bag()).items.append(circle)
    before = repr(list(server.world))
    for message, attempt in [
        (r"Hero\.pack .* in Bag\.items", lambda: other.pack.extend([new, gem])),
        (r"Hero\.hand .* in Bag\.items", lambda: setattr(other, "hand", gem)),
        (r"Hero\.belt .* in Hero\.hand", lambda: hero.belt.update(a=new, b=outer)),
        (r"Hero\.chest .* in Bag\.items", lambda: server.correct(hero, pack=[new], chest={gem})),
        (r"Bag\.items .* in Bag\.items", lambda: outer.items.append(gem)),
        (r"Bag\.items .* same Item twice", lambda: setattr(inner, "items", [new, new])),
        (r"Bag\.items .* in Bag\.items", lambda: server.spawn(Bag(items=[new, gem]))),
        (r"Bag\.items .* twice", lambda: server.spawn_many(Bag, {"items": [[new], [new]]})),
        (r"Bag\.items .* contain itself", lambda: loose.items[0].items.append(loose)),
        (r"Bag\.items .* contain itself", lambda: loose.items.append(Bag(items=[loose]))),
        (r"Bag\.items .* contain itself", lambda: server.spawn(circle)),
        (r"Hero\.pack .* despawned", lambda: hero.pack.append(gone)),
        (r"Hero\.pack .* another node", lambda: hero.pack.append(copy_of(loose, table.clients[0]))),
        (r"in Bag\.items, and is given", lambda: server.give(gem, None)),
        (r"in Bag\.items, and is tied", lambda: server.tie(gem, loose)),
    ]:
        with pytest.raises(ValueError, match=message):
            attempt()
        assert repr(list(server.world)) == before and not new.net.alive
    claim = table.clients[1].claim(copy_of(loose.items[0], table.clients[1]))
    table.settle()
    assert claim.result() is False


def test_containers_nest_16_deep(table):
    top = bottom = table.server.spawn(Bag())
    for _ in range(16):
        bottom.items.append(bottom := Bag())
    for container, item in [(bottom, Item()), (table.server.spawn(Bag()), top)]:
        with pytest.raises(ValueError, match=r"Bag\.items .* at most 16 deep"):
            container.items.append(item)
    assert table.seen(bottom) == [True] * 3


@pytest.mark.parametrize(
    ("annotation", "options"), [(int, {}), (Item | None, {"delivery": "latest"})]
)
def test_contains_is_for_reliable_references(annotation, options):
    with pytest.raises(rc.SchemaError, match=r"Box\.it"):

        class Box(rc.Replica):
            it: annotation = rc.field(contains=True, **options)

        rc.Schema("test", [Box, Item])


def test_an_owner_packs_their_own_containers(table):
    ada, violations = table.clients[0], record(table.server, rc.Violation)
    first, second = ada.spawn(Satchel(items=[gem := Item()])), ada.spawn(Satchel())
    table.settle()
    first.items.append(second)
    second.items += [first.items.pop(0), Item()]
    table.settle()
    assert copy_of(gem, table.server).net.container is copy_of(second, table.server)
    ada.give(first, ada.players[1])
    table.settle()
    assert copy_of(gem, table.clients[1]).net.mine and len(table.server.world.all(Item)) == 4
    assert not violations


@pytest.mark.parametrize("prize", ["another's", "the host's to move", "itself", "not made yet"])
def test_an_owner_cannot_take_what_is_not_theirs_to_take(table, monkeypatch, prize):
    server, ada = table.server, table.clients[0]
    satchel = server.spawn(Satchel(items=[gem := Item()]), table.players[0])
    table.heroes[0].hand = Item()
    theirs = server.spawn(Item(), table.players[1])
    table.settle()
    mine, violations = copy_of(satchel, ada), record(server, rc.Violation)
    wanted = {"another's": theirs, "itself": satchel}.get(prize, table.heroes[0].hand)
    with pytest.raises((ValueError, rc.AuthorityError), match=r"Satchel\.items"):
        mine.items[0] = copy_of(wanted, ada)

    with monkeypatch.context() as patch:  # a client with its own checks taken out
        patch.setattr(ContainerField, "_admit", lambda *_: None)
        if prize == "not made yet":
            mine.items.append(forged := Item())
            forged.__entity__.id = theirs.net.id + 1
        else:
            mine.items[0] = copy_of(wanted, ada)
    table.net.run(0.4)
    later = server.spawn(Item())
    table.net.run(0.4)
    assert list(filter(None, satchel.items)) == [gem] and gem.net.container is satchel
    assert later.net.container is theirs.net.container is None
    assert theirs.net.owner is table.players[1] and table.heroes[0].hand.net.container
    reported = prize in ("another's", "itself")
    assert ["Satchel.items" in each.detail for each in violations] == [True] * reported
    if prize != "not made yet":
        table.settle()


def test_contents_do_not_wait_for_a_budget(table):
    ada = table.clients[0]
    table.settle()
    table.players[0].budget = 1000
    table.server.spawn_many(Eye, {"worth": range(200)})
    table.heroes[1].belt = {str(n): Item() for n in range(20)}
    table.net.run_until(lambda: copy_of(table.heroes[1], ada).belt)
    assert all(copy_of(table.heroes[1], ada).belt.values())


def test_a_recording_has_each_item_in_its_container(table, tmp_path):
    (first, second, _), server = table.heroes, table.server
    with Recorder(server, tmp_path / "trade.rec"):
        first.pack.append(gem := Item())
        table.settle()
        before = server.tick
        second.chest.add(first.pack.pop())
        table.settle()
    with Playback(tmp_path / "trade.rec", table.schema) as playback:
        for tick, hero in [(playback.last_tick, second), (before, first)]:
            playback.seek(tick)
            holder = copy_of(gem, playback).net.container
            assert holder is copy_of(hero, playback) and len([*holder.pack, *holder.chest]) == 1


class Pile(rc.Replica):
    listed: list[Item | None] = rc.field(default_factory=list)
    keyed: dict[Item, int] = rc.field(default_factory=dict)
    nested: dict[str, set[Item]] = rc.field(default_factory=dict)


def test_one_item_costs_the_same_calls_in_a_large_container_as_in_a_small_one():
    def calls(size):
        net, made = Network(seed=1, step=1 / 20), []
        server, schema = serve(net, *CLASSES, Pile, tick_rate=20)
        bag = server.spawn(Bag(items=(items := [Item() for _ in range(size)])))
        pile = Pile(listed=items, keyed=dict.fromkeys(items, 0), nested={"a": set(items)})
        server.spawn(pile)
        join(net, schema)
        net.run(0.3)
        sys.setprofile(lambda frame, event, _: event == "call" and made.append(frame.f_code))
        bag.items.append(new := Item())
        pile.listed.append(new)
        pile.keyed[new] = 1
        pile.nested["a"].add(new)
        server.despawn(items[1])
        server.despawn(bag.items.pop(2))
        net.run(0.2)
        sys.setprofile(None)
        net.assert_converged()
        return sum("kernel" not in code.co_filename for code in made)

    assert calls(400) < calls(10) + 200


def test_on_real_sockets():
    schema = rc.Schema("test", CLASSES)
    with (
        rc.Server(schema, "127.0.0.1:0") as server,
        rc.Client(schema, server.invite) as ada,
        rc.Client(schema, server.invite) as bob,
    ):

        def until(done):
            deadline = time.monotonic() + 10
            while not done():
                assert time.monotonic() < deadline
                for node in (server, ada, bob):
                    node.update()
                time.sleep(0.002)

        until(lambda: ada.ready and bob.ready)
        seller = server.spawn(Hero(pack=[Bag(items=[gem := Item()])]), player_of(ada, server))
        buyer = server.spawn(Hero(), player_of(bob, server))
        until(lambda: copy_of(gem, ada) and copy_of(seller, bob))
        assert copy_of(gem, bob) is None
        buyer.pack.append(seller.pack.pop())
        until(lambda: copy_of(gem, bob) and not copy_of(gem, ada))
        assert copy_of(buyer, bob).pack[0].items == [copy_of(gem, bob)]
