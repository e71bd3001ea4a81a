"""A recording is played, sought in and exported, with its game's schema and without.

Its header, scenes, records and index are altered and then summed afresh, as a file's author could.
"""

import contextlib
import enum
import functools
import io
import json
from typing import Literal

from tools import space

import replicast as rc
from fuzz.lies import Plot, mutate, nothing_swallowed, plots  # noqa: F401
from fuzz.scratch import scratch
from replicast.lockstep import Fixed
from replicast.testing import Network
from replicast.tools import Playback, Recorder, RecordingError, export_json
from replicast.tools.recording import file

TOPICS = ["header", "description", "class", "field", "scene", "record", "part", "index", "file"]
MOST_STEPS = 20


class Gear(enum.Flag):
    OAR = 1
    SAIL = 2


class Hold(rc.Replica):
    gear: Gear = Gear.OAR
    side: Literal["port", 2] = "port"
    weight: Fixed = Fixed(1)
    turn: rc.Quat = rc.field(default=rc.Quat(), smooth=True)
    stock: dict[str, tuple[int, bool]] = rc.field(default_factory=dict)
    marks: set[bytes] = rc.field(default_factory=set)


SCHEMA = rc.Schema("space", [space.Ship, space.Shield, Hold, space.Chat])


@functools.cache
def recorded():
    net = Network(step=1 / 30)
    server = rc.Server(SCHEMA, space.ADDRESS, network=net)
    player = server.local_client("ada")
    net.run_until(lambda: player.ready)
    with scratch("true.rec") as path:
        with Recorder(server, path) as recorder:
            hold = server.place(Hold(stock={"ore": (1, True)}, marks={b"x"}), "hold")
            ship = server.spawn(space.Ship(order=space.Order("go", 1)), owner=server.players[0])
            server.step()
            other = server.spawn(space.Ship(target=ship, cargo=["ore"]))
            ship.net.add(space.Shield())
            hold.stock["ice"], ship.pos = (2, False), (1, 2)
            server.step()
            recorder._encoder._keyframe_at = 0
            ship.honk(1)
            server.send(space.Chat(text="hello"))
            server.give(other, server.players[0])
            server.step()
            server.despawn(ship, space.Chat(text="bye"))
            player.close()
            net.run(0.1)
        with contextlib.closing(file.FileReader(path)) as reader:
            records = [reader.read(reader.keyframe_for(0))]
            while record := reader.read(records[-1].end):
                records.append(record)
            return reader.header, records


def seeds():
    return plots(TOPICS)


def header(plot, plan):
    plan["description"] = plot.tell("description", plan["description"])
    for name in "Ship", "Hold":
        about = plan["replicas"][name]
        about["fields"] = plot.tell("field", about["fields"])
        plan["replicas"][name] = plot.tell("class", about)
    return plot.tell("header", plan, json.dumps).encode()


def write(path, data):
    loose, strict = Plot(data, TOPICS, untyped=True), Plot(data, TOPICS)
    plan, records = recorded()
    with contextlib.closing(file.FileWriter(path, overwrite=False)) as out:
        out.begin(header(loose, json.loads(plan)))
        for kind, tick, parts, _ in records:
            scene = parts[: kind == file.KEYFRAME]
            told = [loose.tell("scene", json.loads(it), json.dumps).encode() for it in scene]
            told += [strict.tell("part", part) for part in parts[len(scene) :]]
            strict.tell("record", file.Record(kind, tick, told, 0), lambda it: out.write(*it[:3]))
        out._index = strict.tell("index", bytes(out._index))
        out.finish()
    path.write_bytes(strict.tell("file", path.read_bytes()))


def feed(data):
    with scratch("told.rec") as path, nothing_swallowed():
        write(path, data)
        refused = contextlib.suppress(RecordingError) if data else contextlib.nullcontext()
        with refused:
            export_json(path, io.StringIO())
        with refused, Playback(path, SCHEMA, network=Network()) as playback:
            for _ in range(MOST_STEPS):
                playback.step()
            for tick in playback.first_tick, playback.last_tick:
                playback.seek(tick)
