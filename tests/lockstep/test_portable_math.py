import builtins
import math
import random
import struct
import zlib
from pathlib import Path

import pytest

import replicast as rc
from replicast.lockstep import Match, Replay, Started
from replicast.testing import Network


class Body(rc.Replica):
    x: float = 0.0
    count: int = -1
    at: rc.Vec3 = rc.Vec3()
    turn: rc.Quat = rc.Quat()
    trail: list[float] = rc.field(default_factory=list)
    path: list[rc.Vec2] = rc.field(default_factory=list)


SCHEMA = rc.Schema("bodies", [Body])
NANS = struct.unpack(">3d", bytes.fromhex("fff8000000000000 7ff8000000000000 7ff8000000000123"))
OLD_FILE = Path(__file__).with_name("format-2-nans.match")


def rules(game, nan):
    game.on(Started)(lambda _: [game.spawn(Body()) for _ in range(2)])

    @game.on(rc.Tick)
    def spoil(_):
        body = game.world.all(Body)[1]
        body.x, body.at, body.trail, body.path = nan, (math.inf, nan, -1), [nan], [(0, nan)]

    return game


def record(path):
    net = Network(seed=1, step=1 / 30)
    with rules(Match(rc.Peer(SCHEMA, "me:7777", network=net), record=path), NANS[0]) as match:
        match.start()
        net.run(0.3)
    return match


def results():
    chance, numbers = random.Random(1), []
    for _ in range(200):
        a, b = (rc.Vec3(*[chance.random() - 0.5 for _ in range(3)]) for _ in range(2))
        turn = rc.Quat.from_axis_angle(a, chance.random() * 40 - 20)
        numbers += [a.dot(b), a.length(), a.distance(b), *a.normalized(), *turn]
        numbers += [*(turn * rc.Quat(*b, 0.5)), *turn.rotate(b)]
    return zlib.crc32(struct.pack(f"<{len(numbers)}d", *numbers))


def test_vectors_give_the_same_bits_whatever_the_platforms_functions_give(monkeypatch):
    assert results() == 0x27AEB387
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "sum", math.fsum)
        for name in ("sin", "cos"):
            patch.setattr(math, name, lambda *_: 0.5)
        elsewhere = results()
    assert elsewhere == 0x27AEB387


@pytest.mark.parametrize("x", [0.0, 5e-324, 1e-200, 1e-9, -1.0, math.pi, math.tau, 1e22, 1e308])
def test_lengths_and_rotations_are_accurate_at_every_size(x):
    close = {"rel": 3e-16, "abs": 0}
    assert rc.Vec2(x, x / 3).length() == pytest.approx(math.hypot(x, x / 3), **close)
    expected = (0, 0, math.sin(x / 2), math.cos(x / 2))
    assert tuple(rc.Quat.from_axis_angle((0, 0, 1), x)) == pytest.approx(expected, **close)


def test_a_length_may_be_infinite_or_nan():
    assert rc.Vec2(math.nan, math.inf).length() == rc.Vec2(1.7e308, 1.7e308).length() == math.inf
    assert math.isnan(rc.Vec2(1, math.nan).length())


def test_the_bits_of_a_nan_do_not_reach_the_checksum(tmp_path):
    match = record(tmp_path / "nans.match")
    for nan in NANS:
        replay = rules(Replay(tmp_path / "nans.match", SCHEMA, sync_test=True), nan)
        replay.run()
        body = replay.world.all(Body)[1]
        assert replay.checksum == match.checksum and math.isnan(body.x)
        assert (body.count, body.at.x, body.at.z) == (-1, math.inf, -1)


def test_a_file_of_format_2_replays_with_the_nans_and_the_sine_that_it_had(monkeypatch):
    monkeypatch.setattr(math, "sin", lambda _: 0.25)
    replay, sines = rules(Replay(OLD_FILE, SCHEMA), NANS[0]), set()
    replay.on(rc.Tick)(lambda _: sines.add(rc.Quat.from_axis_angle((1, 0, 0), 1).x))
    replay.run()
    assert replay.turn >= 2 and replay.damage is None and sines == {0.25}
    assert rc.Quat.from_axis_angle((1, 0, 0), 1).x == 0.479425538604203
