"""A shared 3D scene in Panda3D's own loop, with no server: every window is a peer.

    python examples/plaza.py 127.0.0.1:7777 --name ada
    python examples/plaza.py --join "INVITE" --name bob

Each peer prints the command with its own invite. The arrow keys walk, and space leaves a block.
Close any window, and the others play on.
"""

import argparse
import colorsys
import sys

from direct.showbase.ShowBase import ShowBase
from direct.task.Task import Task
from panda3d.core import CardMaker, ClockObject, NodePath

import replicast as rc

SPEED, TURN = 6, 150  # metres and degrees a second


class Thing(rc.Replica):
    pos: rc.Vec3 = rc.field(precision=0.01, smooth=True)
    heading: float = rc.field(default=0.0, wrap=360, precision=0.5, smooth=True)
    hue: float = rc.field(wrap=1, precision=0.01)


class Walker(Thing, authority=rc.OWNER):  # each peer moves its own
    pass


class Block(Thing, authority=rc.OWNER, orphans="host"):  # it outlives its builder
    pass


schema = rc.Schema("plaza", [Walker, Block])
MODELS = {Walker: "models/smiley", Block: "models/box"}


class Plaza(ShowBase):
    def __init__(self, peer: rc.Peer) -> None:
        super().__init__()
        self.peer = peer
        self.me: Walker | None = None
        self.models: dict[Thing, NodePath] = {}
        self.held: set[str] = set()
        self.build_the_square()

        peer.on(rc.Ready)(self.enter)
        peer.on(rc.Spawned, Thing)(self.add_model)
        peer.on(rc.Despawned, Thing)(lambda event: self.models.pop(event.obj).remove_node())
        for key in ("arrow_left", "arrow_right", "arrow_up", "arrow_down"):
            self.accept(key, self.held.add, [key])
            self.accept(f"{key}-up", self.held.discard, [key])
        self.accept("space", self.leave_block)
        self.task_mgr.add(self.frame)

    def frame(self, task: Task) -> int:
        """All that the engine's loop does for the network: write, update, draw."""
        self.walk(ClockObject.get_global_clock().dt)
        self.peer.update()
        if self.peer.closed:
            sys.exit(self.peer.reason)
        with self.peer.smoothed():
            for thing, model in self.models.items():
                model.set_pos_hpr(thing.pos.x, thing.pos.y, thing.pos.z, thing.heading, 0, 0)
        return Task.cont

    def enter(self, event: rc.Ready) -> None:
        player = self.peer.player
        walker = Walker(pos=(player.id % 5 * 3 - 6, 0, 1), hue=player.id * 0.382)
        self.me = self.peer.spawn(walker, owner=player)

    def walk(self, dt: float) -> None:
        if self.me:
            left = ("arrow_left" in self.held) - ("arrow_right" in self.held)
            ahead = ("arrow_up" in self.held) - ("arrow_down" in self.held)
            self.me.heading += left * TURN * dt
            facing = self.render.get_relative_vector(self.models[self.me], (0, -1, 0))
            self.me.pos += facing * ahead * SPEED * dt

    def leave_block(self) -> None:
        if self.me:
            self.peer.spawn(Block(pos=self.me.pos - (0.5, 0.5, 1), hue=self.me.hue))

    def add_model(self, event: rc.Spawned[Thing]) -> None:
        model = self.loader.load_model(MODELS[type(event.obj)])
        assert model is not None
        self.models[event.obj] = model
        model.set_color_scale(*colorsys.hsv_to_rgb(event.obj.hue, 0.6, 1), 1)
        model.reparent_to(self.render)

    def build_the_square(self) -> None:
        square = CardMaker("square")
        square.set_frame(-12, 12, -12, 12)
        square.set_color(0.25, 0.3, 0.35, 1)
        self.render.attach_new_node(square.generate()).set_p(-90)
        self.set_background_color(0.05, 0.05, 0.1, 1)
        self.disable_mouse()
        self.camera.set_pos(0, -32, 18)
        self.camera.look_at(0, 0, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description="A shared square")
    parser.add_argument("address", nargs="?", help="where to listen (a joiner needs none)")
    parser.add_argument("--join", metavar="INVITE", help="from any peer of a running game")
    parser.add_argument("--name", default="")
    options = parser.parse_args()
    try:
        peer = rc.Peer(schema, options.address, join=options.join, name=options.name)
    except (ValueError, OSError) as error:  # a damaged invite, or a port in use
        sys.exit(str(error))
    with peer:
        print(f'to join: python examples/plaza.py --join "{peer.invite}"', flush=True)
        Plaza(peer).run()


if __name__ == "__main__":
    main()
