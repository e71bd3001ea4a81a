"""A save that one build wrote and another opens."""

import enum
from typing import Literal

import pytest
from games import ADDRESS, join
from saves.market import admit

import replicast as rc
from replicast.testing import Network


def build(fields, *others, name="Hero", **options):
    """A schema whose first class has these fields, each an annotation and a default."""
    namespace = {name: default for name, (_, default) in fields.items() if default is not ...}
    namespace["__annotations__"] = {name: kind for name, (kind, _) in fields.items()}
    cls = type(rc.Replica)(name, (rc.Replica,), namespace, orphans="store", **options)
    return rc.Schema("game", [cls, *others])


class Pet(rc.Component):
    legs: int = 0


class Game:
    """A file with a hero in the world, one of a player who was online, and one offline."""

    def __init__(self, path, schema, **values):
        self.net, self.path = Network(step=1 / 30), path
        with self.open(schema) as server:
            heroes = [server.spawn(schema.classes[0](**values), each) for each in self.owners()]
            for hero in heroes if Pet in schema.classes else ():
                hero.net.add(Pet(legs=4))
            server.players[1].kick()
            self.net.run(0.1)

    def open(self, schema, **options):
        self.schema = schema
        self.server = rc.Server(schema, ADDRESS, store=self.path, network=self.net, **options)
        self.server.on(rc.JoinRequested)(admit)
        return self.server

    def owners(self):
        for name in ("ada", "bob"):
            join(self.net, self.schema, name)
        return None, *self.server.players

    def read(self, schema, read, **options):
        """Open the file with a build, log both accounts in, and return what all three have."""
        with self.open(schema, **options) as server:
            self.owners()
            found = [read(hero) for hero in server.world.all(schema.classes[0])]
            server.players[1].kick()
            self.net.run(0.1)
        assert len(found) == 3 and found[0] == found[1] == found[2]
        return found[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "world.db"


def test_fields_and_classes_are_added_and_renamed(path):
    game = Game(path, first := build({"coins": (int, 0)}), coins=7)
    fields = {"gold": (int, rc.field(default=0, was="coins")), "mana": (float, 2.5)}
    second = build(fields, name="Knight", was="Hero")
    assert game.read(second, lambda it: (it.gold, it.mana, setattr(it, "gold", 8))) == (
        7,
        2.5,
        None,
    )
    assert game.read(first, lambda it: it.coins) == 8  # the release is rolled back


def test_what_a_build_does_not_know_is_kept(path):
    game = Game(path, full := build({"gold": (int, 0), "title": (str, "")}, Pet), title="Sir")
    for _ in range(2):
        game.read(build({"gold": (int, 0)}), lambda it: setattr(it, "gold", it.gold + 1))
    assert game.read(full, lambda it: (it.gold, it.title, it.net.get(Pet).legs)) == (2, "Sir", 4)


Old, New = enum.Enum("Rank", "SERF KING"), enum.Enum("Rank", "QUEEN SERF")
CHANGES = {
    "type": ((str, ""), "12", (int, 0), int, 12),
    "range": ((int, 0), 500, (int, rc.field(default=0, min=0, max=99)), lambda n: min(n, 99), 99),
    "vector": ((float, 0.0), 2.0, (rc.Vec2, rc.Vec2()), lambda x: (x, 0), (2, 0)),
    "enum": ((Old, Old.SERF), Old.KING, (New, New.SERF), lambda _: New.QUEEN, New.QUEEN),
    "literal": ((Literal["a", 3], 3), "a", (str, ""), str.upper, "A"),
    "list": ((int, 0), 3, (tuple[int, ...], ()), lambda n: (n,), (3,)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_type_needs_an_upgrade_and_without_one_nothing_changes(path, change):
    before, value, after, upgrade, expected = CHANGES[change]
    game, schema = Game(path, build({"rank": before}), rank=value), build({"rank": after})
    saved = path.read_bytes()
    with pytest.raises(rc.StoreError, match=r'Hero.rank of object \d+ .*upgrade=\{"Hero.rank"'):
        game.open(schema)
    with pytest.raises(rc.StoreError, match=r"upgrade of Hero.rank of object \d+ .*ZeroDiv"):
        game.open(schema, upgrade={"Hero.rank": lambda _: 1 / 0})
    assert path.read_bytes() == saved
    game.open(schema, upgrade={"Hero.rank": upgrade}).close()
    assert game.read(schema, lambda it: it.rank) == expected


def test_a_reference_is_upgraded_by_its_id(path):
    game = Game(path, build({"ally": ("Hero | None", None)}))
    game.read(game.schema, lambda it: setattr(it, "ally", it))
    schema = build({"ally": ("list[Hero | None]", rc.field(default_factory=list))})
    assert game.read(schema, lambda it: it.ally == [it], upgrade={"Hero.ally": lambda id: [id]})


def test_new_limits_that_the_values_are_within_need_no_upgrade(path):
    fields = {"level": (int, rc.field(default=1, min=1, max=10)), "name": (str, "")}
    game = Game(path, build(fields), level=9, name="ada")
    fields = {
        "level": (int, rc.field(default=1, min=1, max=99)),
        "name": (str, rc.field(default="", max_length=3)),
    }
    assert game.read(build(fields), lambda it: (it.level, it.name)) == (9, "ada")


def test_an_added_field_needs_a_default_and_an_upgrade_needs_a_field(path):
    game = Game(path, build({}))
    with pytest.raises(rc.StoreError, match=r"Hero.mana of object \d+ .* give the field a default"):
        game.open(build({"mana": (int, ...)}))
    with pytest.raises(ValueError, match=r"upgrade names 'Hero\.manna'"):
        game.open(build({"mana": (int, 0)}), upgrade={"Hero.manna": int})
