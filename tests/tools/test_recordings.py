import enum
import errno
import io
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
from games import join, record
from timeline import flying
from tools import space
from tools.space import Chat, Mood, Order, Rock, Shield, Ship

import replicast as rc
from replicast.schema.fixed import Fixed
from replicast.testing import Network
from replicast.tools import Playback, Recorder, RecordingError, export_json
from replicast.tools.recording import encoder, file

SAMPLE = Path(__file__).parent / "sample-v1.rec"
EVENTS = (rc.Joined, rc.Left, rc.Spawned, rc.OwnerChanged, rc.Despawned, rc.Ready, Chat)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "game.rec"


def story(path):
    """What the sample file is a recording of. Returns what a client heard of it."""
    net = Network(seed=1)
    with rc.Server(space.schema, space.ADDRESS, network=net) as server:
        heard = record(
            watcher := rc.Client(space.schema, space.ADDRESS, name="ada", network=net), *EVENTS
        )
        net.run_until(lambda: watcher.ready)
        Recorder(server, path)
        net.run(0.2)
        ship = server.spawn(Ship(name="probe", cargo=["ore"], order=Order("dig", 3)))
        ship.target = ship
        ship.net.add(Shield(charge=0.5))
        net.run(0.2)
        bob = join(net, space.schema, "bob")
        ship.pos, ship.mood, ship.ammo = (1.5, -2), Mood.ANGRY, 7
        ship.cargo.append("ice")
        server.give(ship, server.players[1])
        server.send(Chat(text="to all"))
        ship.honk(2)
        net.run(0.2)
        server.give(ship, None)
        bob.close()
        net.run(0.2)
        server.despawn(ship, Chat(text="goodbye"))
        server.place(Rock(ore=9), "start")
        net.run(0.2)
    return heard


def outline(events):
    subjects = [(type(e), getattr(e, "obj", None) or getattr(e, "player", e)) for e in events]
    return [(kind, getattr(it, "name", None) or type(it)) for kind, it in subjects]


def play_through(playback):
    while not playback.ended:
        playback.step()


def drifting(path, ticks, rocks=20):
    """Returns the rocks' places by tick."""
    with space.serve(Network(), rocks) as server, Recorder(server, path):
        places = {}
        for _ in range(ticks):
            server.step()
            if server.tick % 7 == 0:
                server.despawn(server.spawn(Rock()))
            places[server.tick] = where(server, rocks)
    return places


def where(node, rocks=20):
    return [(r.net.id, round(r.x, 2), round(r.y, 2)) for r in node.world.all(Rock)[:rocks]]


# Playing


def test_a_playback_dispatches_what_a_client_heard(path):
    heard = story(path)
    with Playback(path, space.schema) as playback:
        played = record(playback, *EVENTS)
        play_through(playback)

    assert [it for it in outline(played) if it[1] is not Rock] == outline(heard)  # ada placed none
    farewell = next(event for event in played if getattr(event, "message", None))
    ship = farewell.obj
    assert farewell.message == Chat(text="goodbye")
    assert (ship.pos, ship.cargo, ship.ammo, ship.horns) == ((1.5, -2), ["ore", "ice"], 7, 2)


def test_a_client_records_what_it_sees_and_hears(net, path):
    with space.serve(net, rocks=200) as server:
        client = rc.Client(space.schema, space.ADDRESS, network=net)
        Recorder(client, path)
        net.run_until(lambda: client.ready, timeout=60)
        server.send(Chat(text="psst"), to=server.players[0])
        net.run(6)
        seen = where(client, 200)
        client.close()

    with Playback(path, space.schema) as playback:
        chats, spawns = record(playback, Chat), record(playback, rc.Spawned)
        play_through(playback)
        assert where(playback, 200) == seen and 0 < len(seen) < 200
    assert chats == [Chat(text="psst")]
    assert {spawn.reason for spawn in spawns} == {"downloaded", "came_into_view"}


def test_a_client_s_recording_has_what_it_predicted_and_drew(path):
    net = flying.poor_line()
    server, client, _, ship = flying.solo(net)
    server.spawn(flying.Drone(speed=50))
    drawn = {}

    def look(node):
        return [(obj.net.id, pytest.approx(obj.x, abs=0.0051)) for obj in node.world]

    with Recorder(client, path) as recorder:
        for frame in range(120):
            client.set_input(flying.Keys(push=1, fire=frame % 30 == 0))
            net.run(flying.FRAME)
            drawn[client.tick] = look(client)
    assert recorder.error is None and ship.bangs == 4

    with Playback(path, client._manager.schema) as playback:
        for tick, expected in drawn.items():
            playback.seek(tick)
            assert sorted((obj.net.id, obj.x) for obj in playback.world) == sorted(expected)


def test_a_seek_in_any_direction_gives_that_tick_and_keeps_the_objects(path, monkeypatch):
    monkeypatch.setattr(encoder, "LEAST_SPACING", 0)
    places = drifting(path, 300)
    with Playback(path, space.schema) as playback:
        playback.seek(150)
        rocks, news = playback.world.all(Rock), record(playback, rc.Spawned, rc.Despawned)
        for tick in (300, 1, 299, 151, 152, 151, 151, 7):
            playback.seek(tick)
            assert (playback.tick, where(playback)) == (tick, places[tick])
        playback.step()
        assert where(playback) == places[8]
        assert playback.world.all(Rock) == rocks and not news


def test_a_seek_dispatches_only_the_difference(path):
    story(path)
    with Playback(path, space.schema) as playback:
        playback.step()
        news = record(playback, *EVENTS)
        playback.seek(playback.last_tick)
        assert outline(news) == [(rc.Spawned, Rock)]
        playback.seek(playback.first_tick)
        assert outline(news[1:]) == [(rc.Despawned, Rock)]


def test_a_seek_reads_no_more_of_a_long_recording_than_of_a_short_one(tmp_path, monkeypatch):
    def most_read(ticks):
        drifting(path := tmp_path / f"{ticks}.rec", ticks)
        with Playback(path) as playback, monkeypatch.context() as patch:
            read, counts = playback._file.read, []
            patch.setattr(playback._file, "read", lambda at: counts[-1].append(at) or read(at))
            for tick in range(ticks, 0, -ticks // 20):
                counts.append([])
                playback.seek(tick)
        return max(map(len, counts))

    assert most_read(5_000) < 1.3 * most_read(1_000) < 600


@pytest.mark.parametrize(("speed", "ticks"), [(0, 0), (0.5, 30), (1, 60), (4, 240)])
def test_speed_scales_the_clock(path, speed, ticks):
    drifting(path, 300)
    net = Network()
    with Playback(path, speed=speed, network=net) as playback:
        playback.update()
        net.run(2)
        assert playback.tick == pytest.approx(1 + ticks, abs=1)


def test_run_plays_every_tick_and_returns_at_the_end(path):
    drifting(path, 50)
    playback = Playback(path, speed=100, network=Network())
    ticks = record(playback, rc.Tick)
    playback.run()
    assert [tick.tick for tick in ticks] == list(range(1, 51)) and playback.closed


def test_a_level_object_is_bound_to_the_one_that_is_placed(path):
    story(path)
    with Playback(path, space.schema) as playback:
        rock = playback.place(Rock(), "start")
        play_through(playback)
        assert playback.world.all(Rock) == [rock] and rock.ore == 9


def test_any_one_of_a_server_s_worlds_can_be_recorded(path):
    with space.serve(Network()) as server:
        server.spawn(Rock(ore=5), world=(cellar := server.add_world("cellar")))
        recorder = Recorder(server, path, world=cellar)
        server.step()
        server.remove_world(cellar)
        server.step()
        assert recorder.closed and recorder.error is None
    with Playback(path, space.schema) as playback:
        playback.step()
        assert (playback.world.name, [rock.ore for rock in playback.world]) == ("cellar", [5])


def test_mistakes_are_named(path):
    drifting(path, 5)
    with Playback(path, space.schema) as playback:
        playback.step()
        with pytest.raises(ValueError, match="its ticks are 1 to 5, not 6"):
            playback.seek(6)
        with pytest.raises(TypeError, match="seek takes a tick"):
            playback.seek(1.5)
        with pytest.raises(ValueError, match="speed must be"):
            playback.speed = -1
        with pytest.raises(rc.AuthorityError):
            playback.world.all(Rock)[0].ore = 1
        with pytest.raises(rc.AuthorityError, match="only played"):
            playback.spawn(Rock())
    with space.serve(Network()) as server, pytest.raises(FileExistsError, match="overwrite=True"):
        Recorder(server, path)
    with pytest.raises(TypeError, match="takes a node"):
        Recorder(path, server)


# Versions


def exported(path):
    export_json(path, out := io.StringIO())
    return [json.loads(line) for line in out.getvalue().splitlines()]


def test_the_sample_of_version_1_still_reads_as_the_story_does(path):
    """If this fails, a format has changed: docs/compatibility.md says what to do."""
    story(path)
    old, new = ([line | {"tick": 0} for line in exported(it)[1:]] for it in (SAMPLE, path))
    assert old == new
    with Playback(SAMPLE, space.schema) as playback:  # so the schema's description is unchanged too
        play_through(playback)
        assert [rock.ore for rock in playback.world] == [9]


def test_an_export_needs_none_of_the_game_s_code():
    header, *lines = exported(SAMPLE)
    assert (header["event"], header["schema"]["game"], header["complete"]) == (
        "recording",
        "space",
        True,
    )
    assert [line["event"] for line in lines] == [
        *("joined", "spawned", "spawned", "joined", "owner_changed", "owner_changed", "changed"),
        *("message", "owner_changed", "owner_changed", "left", "spawned", "despawned", "despawned"),
    ]
    assert lines[1]["fields"] == {
        "name": "probe",
        "pos": [0, 0],
        "health": 100,
        "ammo": 30,
        "mood": "CALM",
        "order": {"verb": "dig", "amount": 3},
        "target": {"ref": 1},
        "cargo": ["ore"],
    }
    assert lines[6]["fields"] == {
        "pos": [1.5, -2],
        "ammo": 7,
        "mood": "ANGRY",
        "cargo": ["ore", "ice"],
    }


def test_a_stand_in_reads_every_kind_of_value(path):
    class Doors(enum.Flag):
        FRONT = 1
        BACK = 2

    codec = rc.Codec(complex, write=lambda out, z: out.write_bits(255, 8), read=lambda _: 1j)

    class Zoo(rc.Replica):
        doors: Doors = Doors.FRONT | Doors.BACK
        sign: Literal["open", 3, None] = 3
        exact: Fixed = Fixed(5) / 2
        wild: float = math.nan
        turn: float = rc.field(default=370.0, wrap=360, precision=0.5, smooth=True)
        cold: int = rc.field(default=-7, min=-(2**62), max=2**62 + 1, rate=2)
        tilt: rc.Quat = rc.field(default=rc.Quat(0, 0, 0, 1), precision=1e-5, min=-1, max=1)
        raw: bytes = rc.field(default=b"hi", max_length=9, delivery="once")
        own: complex = rc.field(default_factory=complex, codec=codec)
        pair: tuple[bool, str] = (True, "\ud800")
        many: tuple[int, ...] = (1, 2)
        pens: dict[Order, set[Mood]] = rc.field(default_factory=dict)
        seen: frozenset[int] = frozenset({4})

    with rc.Server(rc.Schema("zoo", [Zoo]), space.ADDRESS, network=Network()) as server:
        Recorder(server, path)
        server.spawn(Zoo(pens={Order("feed", 1): {Mood.CALM}}))
        server.step()

    assert list(exported(path)[1]["fields"].values()) == [
        *("FRONT|BACK", 3, 2.5, "nan", 10, -7, [0, 0, 0, 1], "aGk=", "/w==", [True, "\ud800"]),
        *([1, 2], [[{"verb": "feed", "amount": 1}, ["CALM"]]], [4]),
    ]


def test_a_newer_build_plays_an_older_recording_unless_it_has_lost_a_field(path):
    def build(**fields):
        cls = type(rc.Replica)(
            "Crate", (rc.Replica,), {"__annotations__": dict.fromkeys(fields, int), **fields}
        )
        return cls, rc.Schema("crates", [cls])

    old, schema = build(size=0)
    with rc.Server(schema, space.ADDRESS, network=Network()) as server:
        Recorder(server, path)
        server.spawn(old(size=3))
        server.step()

    with Playback(path, build(age=1, size=0)[1]) as playback:
        playback.step()
        assert [(crate.age, crate.size) for crate in playback.world] == [(1, 3)]
    with pytest.raises(RecordingError, match=r"lacks Crate\.size; it still opens without"):
        Playback(path, build(age=1)[1])
    with pytest.raises(RecordingError, match="the game is 'space' here, but 'crates' in it"):
        Playback(path, space.schema)


# Mishaps


def test_a_file_cut_anywhere_opens_up_to_its_last_whole_tick(path, tmp_path):
    with space.serve(Network()) as server, Recorder(server, path):
        ends = {}
        for _ in range(6):
            server.step()
            ends[path.stat().st_size] = server.tick, where(server)
    whole, cut = path.read_bytes(), tmp_path / "cut.rec"

    for size in [*range(0, min(ends), 97), *range(min(ends) - 1, len(whole), 3)]:
        cut.write_bytes(whole[:size])
        if size < min(ends):
            with pytest.raises(RecordingError, match=r"is empty|before its first whole tick"):
                Playback(cut)
            continue
        with Playback(cut, space.schema) as playback:
            play_through(playback)
            assert (playback.tick, where(playback)) == ends[max(e for e in ends if e <= size)]
            assert "cut short" in playback.damage

    for size in (max(ends), max(ends) + 5, max(ends) - 9):  # a power cut can leave zeros too
        cut.write_bytes(whole[:size] + bytes(4096))
        with Playback(cut) as playback:
            assert playback.last_tick == (6 if size >= max(ends) else 5)


CRASH = """
import os, sys
import replicast as rc
from replicast.tools import Recorder

class Clock(rc.Replica):
    hand: int = 0

server = rc.Server(rc.Schema("time", [Clock]), "127.0.0.1:0")
Recorder(server, sys.argv[1])
clock = server.spawn(Clock())
for clock.hand in range(1, 41):
    server.step()
os._exit(9)
"""


def test_a_process_that_dies_loses_no_tick(path):
    assert subprocess.run([sys.executable, "-c", CRASH, path]).returncode == 9
    with Playback(path) as playback:
        play_through(playback)
        assert (playback.tick, [clock.hand for clock in playback.world]) == (40, [40])


def test_any_damaged_byte_is_refused_on_opening(path):
    whole = SAMPLE.read_bytes()
    for at in [*range(len(file.MAGIC) + 4, len(whole), 23), len(whole) - 1]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with pytest.raises(RecordingError, match="is damaged"):
            Playback(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"\x89PNG\r\n" + bytes(99), "is not a recording: it begins with b'.x89PNG"),
        (lambda data: data.replace(b"\r\n", b"\n"), "copied or saved as text"),
        (lambda data: file.MAGIC + b"\x09" + data[len(file.MAGIC) + 1 :], "has format 9, and this"),
    ],
)
def test_a_foreign_file_is_refused_with_the_cause(path, spoil, cause):
    path.write_bytes(spoil(SAMPLE.read_bytes()))
    with pytest.raises(RecordingError, match=cause):
        Playback(path)


@pytest.mark.parametrize("header", [b"[]", b"{", b'{"replicas": {"__class__": {}}}', b"[" * 9999])
def test_a_header_that_passes_its_checksum_is_still_checked(path, header):
    writer = file.FileWriter(path, overwrite=False)
    writer.begin(header)
    writer.write(file.KEYFRAME, 1, [b"{}", b""])
    writer.close()
    with pytest.raises(RecordingError, match="its header cannot be read"):
        Playback(path)


def rewritten(path, header=lambda plan: None, first=lambda record: record):
    """The sample, with its header or its first keyframe changed, and its checksums in order."""
    reader, writer = file.FileReader(SAMPLE), file.FileWriter(path, overwrite=False)
    header(plan := json.loads(reader.header))
    writer.begin(json.dumps(plan).encode())
    record = first(reader.read(reader.keyframe_for(0)))
    while record:
        writer.write(*record[:3])
        record = reader.read(record.end)
    writer.finish()
    reader.close()
    writer.close()
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"header": lambda plan: plan["description"].update(classes=[])}, "is not an object"),
        ({"header": lambda plan: plan["description"].update(x=math.nan)}, "its header cannot"),
        ({"first": lambda it: it._replace(tick=1 << 48)}, "its ticks are out of order"),
        ({"first": lambda it: it._replace(parts=[it.parts[0], b""])}, "holds no world"),
    ],
)
def test_a_file_that_passes_every_checksum_is_still_checked(path, change, cause):
    with pytest.raises(RecordingError, match=cause):
        export_json(rewritten(path, **change), io.StringIO())


def test_a_file_ends_at_a_tick_that_a_frame_could_have(path):
    reader, writer = file.FileReader(SAMPLE), file.FileWriter(path, overwrite=False)
    writer.begin(reader.header)
    writer.write(file.KEYFRAME, 1 << 53, reader.read(reader.keyframe_for(0)).parts)
    reader.close()
    writer.close()
    with pytest.raises(RecordingError, match="out of range"):
        Playback(path)


def test_a_full_disk_stops_the_recording_and_not_the_game(path, caplog):
    class SmallDisk(io.FileIO):
        def write(self, data):
            if (room := 6000 - self.tell()) <= 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:room])

    net = Network(seed=1)
    with space.serve(net) as server:
        recorder = Recorder(server, path)
        recorder._file._file.close()
        recorder._file._file = SmallDisk(path, "a")
        join(net, space.schema)
        net.run(10)
        assert recorder.closed and recorder.error.errno == errno.ENOSPC
        assert server.tick > 300 and len(caplog.records) == 1 and "No space left" in caplog.text
    with Playback(path) as playback:
        play_through(playback)
        assert 10 < playback.tick < 300 and len(playback.world) == 21
