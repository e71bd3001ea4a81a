import enum
import math
import pickle
import struct
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, NamedTuple, NewType, TypeVar

import numpy as np
import pygame
import pytest
from games import copy_of, join, record, serve, settle

import replicast as rc
from replicast.testing import Network

T = TypeVar("T")
Gold = NewType("Gold", int)


class Team(enum.Enum):
    RED = "r"
    BLUE = "b"


class Keys(enum.Flag):
    IRON = 1
    JADE = 4


class Cell(NamedTuple):
    column: int
    row: int


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    at: Cell | None
    wear: Annotated[int, rc.field(min=0, max=9)] = 0


@dataclass(frozen=True)
class Span(Generic[T]):
    low: T
    high: T


FLOATS = [0.0, -0.0, 0.1, 5e-324, -1.7976931348623157e308, math.inf, -math.inf, math.nan, 1.0]
VALUES = {
    "int": (int, [0, -(2**63), 2**63 - 1, 2**53 + 1, -1]),
    "float": (float, FLOATS),
    "floats": (list[float], [[], FLOATS, [0.0], [-0.0]]),
    "bool": (bool, [False, True, False]),
    "str": (str, ["", "naïve 🚀\0", "\ud800", "x" * 3000, "short"]),
    "bytes": (bytes, [b"", bytes(range(256)), b"\0"]),
    "enum": (Team, [Team.RED, Team.BLUE]),
    "flag": (Keys, [Keys(0), Keys.IRON | Keys.JADE]),
    "literal": (Literal["idle", "run", 3, None], ["idle", 3, None, "run"]),
    "new_type": (Gold, [1, 2]),
    "optional": (float | None, [None, 0.0, -0.0, None, math.nan]),
    "vec2": (rc.Vec2, [rc.Vec2(), rc.Vec2(-0.0, math.inf), rc.Vec2(0.1, math.nan)]),
    "vec3": (rc.Vec3, [rc.Vec3(), rc.Vec3(0.1, 0.2, 1e300)]),
    "quat": (rc.Quat, [rc.Quat(), rc.Quat.from_axis_angle((1, 2, 3), 0.7)]),
    "tuple": (tuple[int, str], [(0, ""), (1, "a")]),
    "tuples": (tuple[Cell, ...], [(), (Cell(1, 2), Cell(3, 4))]),
    "frozenset": (frozenset[int], [frozenset(), frozenset({1, 2})]),
    "record": (Item, [Item("axe", None), Item("axe", Cell(1, 2), 9)]),
    "generic": (Span[float], [Span(0.0, 1.0), Span(-0.0, 0.1)]),
    "table": (dict[str, str], [{}, {str(n): "x" * 30 for n in range(100)}]),
}


def declare(base, annotations, **defaults):
    return type(base)(f"Any{base.__name__}", (base,), {"__annotations__": annotations, **defaults})


def holder(annotation, **options):
    return declare(rc.Replica, {"value": annotation}, value=rc.field(**options))


def test_every_type_arrives_exactly_as_written_in_spawns_changes_and_messages(net):
    annotations = {name: annotation for name, (annotation, _) in VALUES.items()}
    thing, message = declare(rc.Replica, annotations), declare(rc.Message, annotations)
    server, schema = serve(net, thing, message)
    changed = server.spawn(thing(**{name: values[0] for name, (_, values) in VALUES.items()}))
    client = join(net, schema)
    messages = record(client, message)
    for step in range(len(FLOATS)):
        written = {name: values[step % len(values)] for name, (_, values) in VALUES.items()}
        for name, value in written.items():
            setattr(changed, name, value)
        spawned = server.spawn(thing(**written))
        server.send(message(**written))
        settle(net)
        for arrived in (copy_of(changed, client), copy_of(spawned, client), messages[step]):
            assert repr({name: getattr(arrived, name) for name in written}) == repr(written)


def test_a_nan_keeps_its_bits_and_a_good_value_follows_it(net):
    bits = bytes.fromhex("fff8000000000abc")
    server, schema = serve(net, cls := holder(float, default=0.0))
    obj, client = server.spawn(cls()), join(net, schema)
    obj.value = struct.unpack(">d", bits)[0]
    settle(net)
    assert struct.pack(">d", copy_of(obj, client).value) == bits
    obj.value = 2.5
    settle(net)
    assert copy_of(obj, client).value == 2.5


def test_a_megabyte_of_bytes_arrives_whole(net):
    server, schema = serve(net, cls := holder(bytes, default=b""))
    obj, client = server.spawn(cls()), join(net, schema)
    obj.value = bytes(range(256)) * 4096
    net.run_until(lambda: copy_of(obj, client).value, timeout=300)
    assert copy_of(obj, client).value == obj.value


def test_the_authority_keeps_what_replicas_get_rounded(net):
    server, schema = serve(net, cls := holder(float, default=0.0, precision=0.5))
    obj, client = server.spawn(cls()), join(net, schema)
    for _ in range(1300):
        obj.value += 0.001
    settle(net)
    assert obj.value == pytest.approx(1.3)
    assert copy_of(obj, client).value == 1.5


@pytest.mark.parametrize(
    ("annotation", "options", "written", "held", "received"),
    [
        (int, {"wrap": 8}, -1, 7, 7),
        (float, {"wrap": 360}, 725.5, 5.5, 5.5),
        (float, {"wrap": 360}, -1e-20, 0, 0),
        (float, {"wrap": 360, "precision": 1}, -0.25, 359.75, 0),
        (float, {"min": 0, "max": 1.6, "precision": 1}, 1.6, 1.6, 1.6),
        (float, {}, 3, 3.0, 3.0),
        (float, {}, np.float32(0.5), 0.5, 0.5),
        (int, {}, np.uint8(200), 200, 200),
        (bool, {}, np.True_, True, True),
        (list[float], {"precision": 0.5}, [0.4], [0.4], [0.5]),
        (rc.Vec2, {"precision": 0.5}, [0.4, -0.4], (0.4, -0.4), (0.5, -0.5)),
        (rc.Field[rc.Vec2], {}, pygame.Vector2(1, 2), (1, 2), (1, 2)),
        (rc.Vec3, {}, np.arange(3), (0, 1, 2), (0, 1, 2)),
    ],
)
def test_a_value_is_converted_wrapped_and_rounded_as_declared(
    annotation, options, written, held, received
):
    net = Network(seed=1)
    server, schema = serve(net, cls := holder(annotation, **options))
    obj = server.spawn(cls(value=written))
    assert obj.value == held
    assert copy_of(obj, join(net, schema)).value == received


@pytest.mark.parametrize(
    ("annotation", "options", "bad", "error"),
    [
        (int, {"default": 1}, 1.0, TypeError),
        (int, {"default": 1}, True, TypeError),
        (int, {"default": 1}, 2**63, ValueError),
        (int, {"default": 1, "max": 100}, 101, ValueError),
        (float, {"default": 1}, "1", TypeError),
        (float, {"default": 1}, 10**400, ValueError),
        (float, {"default": 1, "precision": 0.1}, math.nan, ValueError),
        (float, {"default": 1, "precision": 0.1}, 1e300, ValueError),
        (float, {"default": 1, "min": 0}, -1e-9, ValueError),
        (float, {"default": 1, "wrap": 2}, math.inf, ValueError),
        (bool, {"default": False}, 1, TypeError),
        (str, {"default": ""}, b"", TypeError),
        (str, {"default": "", "max_length": 2}, "abc", ValueError),
        (bytes, {"default": b""}, None, TypeError),
        (Team, {"default": Team.RED}, "b", TypeError),
        (Literal[1, 2], {"default": 2}, True, ValueError),
        (rc.Vec2, {"default": (1, 1), "max": 5}, (2, 6), ValueError),
        (rc.Vec2, {"default": (1, 1)}, rc.Vec3(), ValueError),
        (rc.Vec2, {"default": (1, 1)}, "12", TypeError),
        (rc.Vec2, {"default": (1, 1)}, np.array(1.0), TypeError),
        (Cell, {"default": Cell(0, 0)}, (1, 2), TypeError),
        (Item, {"default": Item("", None)}, Item("", None, 10), ValueError),
    ],
)
def test_a_bad_value_raises_names_the_field_and_changes_nothing(annotation, options, bad, error):
    server, _ = serve(Network(seed=1), cls := holder(annotation, **options))
    for obj in (cls(), server.spawn(cls())):
        with pytest.raises(error, match=r"AnyReplica\.value"):
            obj.value = bad
        assert obj.value == options["default"]
    with pytest.raises(error, match=r"AnyReplica\.value"):
        cls(value=bad)


def test_vectors_are_immutable_sequences_that_pygame_accepts():
    vector = rc.Vec2(3, 4)
    with pytest.raises(AttributeError, match="immutable; assign a new one"):
        vector.x += 1
    assert pygame.Vector2(vector) + vector == (6, 8)
    assert pygame.Rect(vector, (1, 1)).topleft == (3, 4)
    assert repr(pickle.loads(pickle.dumps(vector))) == "Vec2(3.0, 4.0)"


def test_vector_arithmetic_is_not_a_tuples():
    vector = rc.Vec2(3, 4)
    assert (1, 1) + vector * 2 - (0, 1) == rc.Vec2(7, 8)
    assert (vector.length(), vector.normalized(), -vector / 2) == (5, (0.6, 0.8), (-1.5, -2))
    assert type((vector * np.float32(2)).x) is float
    assert (vector.lerp((5, 0), 0.25), vector.distance((3, 1))) == ((3.5, 3), 3)
    assert rc.Vec3(1, 0, 0).cross((0, 1, 0)) == (0, 0, 1)
    with pytest.raises(TypeError, match="scaled by one, not Vec2"):
        vector * vector


def test_rotations_compose():
    quarter = rc.Quat.from_axis_angle((0, 0, 1), math.pi / 2)
    assert quarter.rotate((1, 0, 0)) == pytest.approx((0, 1, 0))
    assert (quarter * quarter).rotate((1, 0, 0)) == pytest.approx((-1, 0, 0))


def write_rect(out, rect):
    for part in rect:
        out.write_int(part)


RECT = rc.Codec(
    pygame.Rect,
    write=write_rect,
    read=lambda source: pygame.Rect([source.read_int() for _ in range(4)]),
)


@pytest.mark.parametrize("many", [False, True])
def test_a_change_inside_a_value_with_a_codec_is_noticed(net, many):
    rect = pygame.Rect(1, 2, 3, 4)
    server, schema = serve(
        net, cls := holder(list[pygame.Rect] if many else pygame.Rect, codec=RECT)
    )
    obj, client = server.spawn(cls(value=[rect] if many else rect)), join(net, schema)
    changes = record(client, rc.Changed)
    rect.move_ip(-10, 0)
    settle(net)
    assert copy_of(obj, client).value == obj.value
    assert len(changes) == 1


def test_a_codec_that_starts_failing_is_reported_and_holds_up_nothing_else():
    codec = rc.Codec(
        bytearray,
        write=lambda out, value: out.write_bits(value[0], 4),
        read=lambda source: bytearray([source.read_bits(4)]),
    )
    net = Network(seed=1)
    server, schema = serve(net, cls := holder(bytearray, codec=codec))
    client = join(net, schema)
    obj = server.spawn(cls(value=bytearray([1])))
    obj.value[0] = 99
    with pytest.raises(ValueError, match=r"AnyReplica\.value cannot be written"):
        server.step()
    obj.value[0] = 2
    settle(net)
    assert copy_of(obj, client).value == bytearray([2])


def test_a_reader_reads_what_a_writer_wrote():
    values = {"bool": True, "int": -(2**63), "float": 0.1, "str": "é", "bytes": b"\0"}
    out = rc.Writer()
    for name, value in values.items():
        getattr(out, f"write_{name}")(value)
    source = rc.Reader(out.take())
    assert {name: getattr(source, f"read_{name}")() for name in values} == values
    with pytest.raises(ValueError, match="ends too soon"):
        source.read_bits(8)
