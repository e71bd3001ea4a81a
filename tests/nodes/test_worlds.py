"""What belongs to one of a server's several worlds stays there."""

import pytest
from games import copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.testing import Network
from replicast.tools import Playback, Recorder


class Loot(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2()
    worth: int = 0


class Keys(rc.Input):
    fire: bool = False


class Chest(rc.Replica, authority=rc.OWNER):
    lid: int = 0
    drops: str = rc.field(default="", authority=rc.HOST)

    def drop(self, when):
        if when == self.drops and isinstance(self.net.node, rc.Server):
            self.drops = ""
            drop_loot(self.net.node)

    @rc.call(to=rc.HOST)
    def open(self) -> None:
        self.drop("call")

    @rc.predict
    def steer(self, keys: Keys, dt: float) -> None:
        self.drop("input")

    def on_spawn(self, reason):
        self.drop("on_spawn")

    def on_change(self, old):
        self.drop("on_change")

    def on_despawn(self, reason):
        self.drop("on_despawn")


def drop_loot(server):
    server.spawn(Loot())
    server.spawn_many(Loot, {"worth": [1]})
    server.place(Loot(), "loot")


@pytest.fixture
def net():
    return Network(latency=0.02, step=1 / 30)


@pytest.mark.parametrize("when", ["method", "call", "input", "on_spawn", "on_change", "on_despawn"])
def test_what_an_objects_method_or_hook_spawns_is_in_that_objects_world(net, when):
    server, schema = serve(net, Loot, Keys, Chest)
    ada, cave = join(net, schema), server.add_world("cave")
    player_of(ada, server).move_to(cave)
    chest = server.spawn(Chest(drops=when), owner=player_of(ada, server))
    ada.set_input(Keys(fire=True))
    chest.drop("method")
    net.run(0.5)
    copy_of(chest, ada).open()
    copy_of(chest, ada).lid = 1
    net.run(0.5)
    server.despawn(chest)
    net.run(0.1)
    server.spawn(Loot())
    assert (len(cave.all(Loot)), len(server.world.all(Loot))) == (3, 1)


def test_every_nodes_world_lists_only_its_own_players(net):
    server, schema = serve(net, Loot)
    cave, crypt = server.add_world("cave"), server.add_world("crypt")
    ada, bo, cy = (join(net, schema, name) for name in ("ada", "bo", "cy"))

    def names():
        net.run(0.3)
        return ["".join(p.name[0] for p in each.world.players) for each in (ada, bo, cy)]

    player_of(bo, server).move_to(cave)
    assert names() == ["ac", "b", "ac"]
    player_of(ada, server).move_to(crypt)
    player_of(ada, server).move_to(cave)
    assert names() == ["ab", "ab", "c"]
    at_join = []
    cy.on(rc.Joined)(lambda event: at_join.append(event.player in cy.world.players))
    server.on(rc.Connected)(lambda event: event.player.move_to(cave))
    di = join(net, schema, "di")
    assert names() == ["abd", "abd", "c"] and at_join == [False]
    assert len(di.world.players) == 3 and len(di.players) == 4


@pytest.mark.parametrize("between", [0, 1], ids=["in one tick", "a second apart"])
def test_a_second_move_while_loading_forgets_the_first_level(net, between):
    server, schema = serve(net, Loot)
    worlds = [server.add_world(name) for name in ("cave", "crypt")]
    for worth, world in enumerate(worlds, 1):
        server.place(Loot(worth=worth), "door", world=world)
    ada, doors = rc.Client(schema, server.invite, loading=True, network=net), {}
    ada.on(rc.Moved)(lambda event: doors.update({event.world: ada.place(Loot(), "door")}))
    ada.loaded()
    net.run_until(lambda: ada.ready)
    for world in worlds:
        server.players[0].move_to(world)
        net.run(between)
    net.run(1)
    ada.loaded()
    settle(net, 1)
    assert (
        [door.worth for door in doors.values() if door.net.alive] == [doors["crypt"].worth] == [2]
    )


def test_having_loaded_one_level_does_not_count_for_the_next(net):
    server, schema = serve(net, Loot)
    ada = rc.Client(schema, server.invite, loading=True, network=net)
    connected = record(server, rc.Connected)
    net.run(0.5)
    connected[0].player.move_to(server.add_world("cave"))
    net.run(0.5)
    net.pause(ada)  # to load the cave
    connected[0].player.move_to(server.add_world("crypt"))
    net.run(0.5)
    ada.loaded()
    net.resume(ada)
    net.run(0.5)
    assert ada.world.name == "crypt" and not ada.ready


def test_a_move_does_not_lift_the_fog_of_war(net):
    server, schema = serve(net, Loot)
    ada, cave = join(net, schema), server.add_world("cave")
    player = player_of(ada, server)
    player.see_around(server.spawn(Loot(), owner=player), 10)
    far, seen = server.spawn(Loot(pos=(9000, 0)), world=cave), record(ada, rc.Spawned)
    player.move_to(cave)
    settle(net, 1)
    assert ada.ready and not seen
    player.see_around(far, 10)
    settle(net, 1)
    assert copy_of(far, ada)


def test_a_recording_lists_the_players_of_its_own_world(net, tmp_path):
    server, schema = serve(net, Loot)
    cave, _, bo = server.add_world("cave"), join(net, schema, "ada"), join(net, schema, "bo")
    ticks = []
    with Recorder(server, tmp_path / "game.rec"):
        for world in (cave, server.world, cave):
            player_of(bo, server).move_to(world)
            net.run(0.2)
            ticks.append(server.tick)
    with Playback(tmp_path / "game.rec", schema, network=net) as playback:
        counts = [playback.seek(tick) or len(playback.world.players) for tick in ticks * 2]
        assert counts == [1, 2, 1] * 2 and len(playback.players) == 2
