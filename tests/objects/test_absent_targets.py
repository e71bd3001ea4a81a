"""Only destruction erases a reference, also where the writer does not hold the target."""

import pytest
from games import copy_of, join, serve, settle

import replicast as rc
from replicast.cluster import Atlas, Worker
from replicast.testing import Bus, Network


class Unit(rc.Replica):
    name: str = ""


class Squad(rc.Replica, authority=rc.OWNER):
    one: Unit | None = None
    pair: tuple[Unit | None, int] = (None, 0)
    line: list[Unit | None] = rc.field(default_factory=list)
    crowd: set[Unit] = rc.field(default_factory=set, max_length=4)
    posts: dict[Unit, list[Unit | None]] = rc.field(default_factory=dict)
    roles: dict[str, Unit | None] = rc.field(default_factory=dict)


def enlist(squad, a, b, c):
    squad.one, squad.pair = a, (a, 1)
    squad.line += [a, b, c]
    squad.crowd |= {a, b, c}
    squad.posts |= {a: [c], c: [a]}
    squad.roles["cook"] = a


def names(squad):
    def spell(units):
        return "".join(unit.name if unit else "-" for unit in units)

    return {
        "plain": spell([squad.one, squad.pair[0]]),
        "line": spell(squad.line),
        "crowd": "".join(sorted(spell(squad.crowd))),
        "posts": " ".join(f"{key.name}:{spell(units)}" for key, units in squad.posts.items()),
        "roles": spell(squad.roles.values()),
    }


WHOLE = {"plain": "aa", "line": "abc", "crowd": "abc", "posts": "a:c c:a", "roles": "a"}
EDITS = {
    "none": (lambda s, c, d: None, {}),
    "append": (lambda s, c, d: s.line.append(d), {"line": "abcd"}),
    "insert": (lambda s, c, d: s.line.insert(1, d), {"line": "adbc"}),
    "pop": (lambda s, c, d: s.line.pop(0), {"line": "bc"}),
    "overwrite": (lambda s, c, d: s.line.__setitem__(1, None), {"line": "a-c"}),
    "reverse": (lambda s, c, d: s.line.reverse(), {"line": "cba"}),
    "sort": (lambda s, c, d: s.line.sort(key=lambda unit: unit is None), {"line": "cab"}),
    "past the list": (lambda s, c, d: list.append(s.line, d), {"line": "abcd"}),
    "members": (lambda s, c, d: s.crowd.symmetric_difference_update({c, d}), {"crowd": "abd"}),
    "clear": (lambda s, c, d: (s.crowd.remove(c), s.crowd.clear()), {"crowd": ""}),
    "nested": (lambda s, c, d: s.posts[c].append(d), {"posts": "a:c c:ad"}),
    "keys": (lambda s, c, d: (s.posts.pop(c), s.posts.update({d: [c]})), {"posts": "a:c d:c"}),
    "values": (lambda s, c, d: s.roles.update(scout=d), {"roles": "ad"}),
    "vacate": (lambda s, c, d: s.roles.__setitem__("cook", None), {"roles": "-"}),
    "assign": (lambda s, c, d: setattr(s, "one", None), {"plain": "-a"}),
}
every_edit = pytest.mark.parametrize(("edit", "changes"), EDITS.values(), ids=list(EDITS))


class Owned:
    """A client has filled its squad, and then lost sight of a and b."""

    def __init__(self):
        self.net = Network(seed=1, latency=0.02, step=1 / 30)
        self.server, schema = serve(self.net, Unit, Squad)
        self.client, self.player = join(self.net, schema), self.server.players[0]
        self.units = [self.server.spawn(Unit(name=name)) for name in "abcd"]
        self.squad = self.server.spawn(Squad(), self.player)
        self.net.run(0.2)
        self.mine, *self.copies = (copy_of(o, self.client) for o in (self.squad, *self.units))
        enlist(self.mine, *self.copies[:3])
        self.net.run(0.2)
        self.apply(self.server.hide)

    def apply(self, visibility):
        for unit in self.units[:2]:
            visibility(unit, self.player)
        settle(self.net, 0.4)


@every_edit
def test_an_owner_keeps_the_targets_that_leave_its_view(edit, changes):
    game = Owned()
    assert names(game.mine)["line"] == "--c"
    edit(game.mine, *game.copies[2:])
    settle(game.net, 0.4)
    assert names(game.squad) == WHOLE | changes
    game.apply(game.server.show)
    assert names(game.mine) == WHOLE | changes


def test_destroyed_targets_take_no_room_and_absent_ones_give_way():
    game = Owned()
    game.server.despawn(game.units[2])
    game.net.run(0.2)
    more = [game.server.spawn(Unit(name=name)) for name in "ef"]
    game.net.run(0.2)
    game.mine.crowd |= {game.copies[3], copy_of(more[0], game.client)}
    settle(game.net, 0.4)
    assert names(game.squad)["crowd"] == "abde"
    game.mine.crowd.add(copy_of(more[1], game.client))
    settle(game.net, 0.4)
    assert names(game.squad)["crowd"] == "def"


@every_edit
def test_a_zone_keeps_the_targets_that_it_hands_off(edit, changes):
    net = Network(seed=1, step=1 / 30)
    atlas = Atlas(rc.Schema("war", [Unit, Squad]), lambda zone: None, zones=["here", "there"])
    worker = Worker(atlas, bus=Bus(net), network=net)
    net.run_until(lambda: len(worker.zones) == 2)
    here, there = worker.zones["here"], worker.zones["there"]
    a, b, c, d = (here.spawn(Unit(name=name)) for name in "abcd")
    enlist(squad := here.spawn(Squad()), a, b, c)
    for unit in a, b:
        here.hand_off(unit, "there")
    net.run_until(lambda: names(squad)["line"] == "--c")
    edit(squad, c, d)
    squad.roles["late"] = late = Unit(name="z")
    net.run(0.1)
    here.spawn(late)
    for unit in there.world.all(Unit):
        there.hand_off(unit, "here")
    net.run_until(lambda: len(here.world.all(Unit)) == 5)
    assert squad.roles.pop("late") is late
    assert names(squad) == WHOLE | changes
