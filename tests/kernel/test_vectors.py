import copy
import math
import operator
import pickle
import random
import struct

import pytest
from games import serve

import replicast as rc
from replicast.testing import Network

VECTORS = [rc.Vec2(1, 2), rc.Vec3(1, 2, 3), rc.Quat(1, 2, 3, 4)]


class Ship(rc.Replica):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), max=1000)
    heading: rc.Vec3 = rc.field(default=rc.Vec3(), wrap=10)
    turn: rc.Quat = rc.Quat()


class Tagged(rc.Vec2):
    pass


def bits(numbers):
    return [struct.pack("<d", number) for number in numbers]


@pytest.mark.parametrize("vector", VECTORS)
def test_a_vector_is_a_tuple(vector):
    plain = (1.0, 2.0, 3.0, 4.0)[: len(vector)]
    x, y, *_ = vector
    assert (x, y, vector[-1], vector[:2]) == (1, 2, len(vector), (1, 2))
    assert isinstance(vector, tuple) and vector == plain and {plain: "found"}[vector] == "found"
    assert [getattr(vector, name) for name in "xyzw"[: len(vector)]] == list(plain)
    match vector:
        case (first, *_):
            assert first == 1
        case _:
            pytest.fail("it is no sequence")
    match vector:
        case rc.Vec2(y=second) | rc.Vec3(y=second) | rc.Quat(y=second):
            assert second == 2
        case _:
            pytest.fail("it has no y")


@pytest.mark.parametrize("vector", [*VECTORS, Tagged(1, 2)])
def test_a_vector_is_copied_and_pickled_as_its_own_type(vector):
    pickled = [pickle.dumps(vector, each) for each in range(pickle.HIGHEST_PROTOCOL + 1)]
    for other in (copy.copy(vector), copy.deepcopy(vector), *map(pickle.loads, pickled)):
        assert (type(other), other) == (type(vector), vector)


def test_a_pickle_of_the_first_release_loads():
    saved = (
        b"ccopy_reg\n_reconstructor\np0\n(creplicast.schema.vectors\nVec3\np1\n"
        b"c__builtin__\ntuple\np2\n(F1.0\nF2.0\nF3.0\ntp3\ntp4\nRp5\n."
    )
    assert repr(pickle.loads(saved)) == "Vec3(1.0, 2.0, 3.0)"


@pytest.mark.parametrize(("cls", "size"), [(rc.Vec2, 2), (rc.Vec3, 3), (Tagged, 2)])
def test_arithmetic_has_the_bits_of_pythons_own(cls, size):
    chance = random.Random(1)
    for _ in range(200):
        a, b = (
            [chance.choice([0.0, -0.0, 1e308, chance.gauss(0, 9)]) for _ in range(size)]
            for _ in range(2)
        )
        vector, k = cls(*a), chance.choice([3, -0.1, 7.7])
        results = [
            (vector + b, map(operator.add, a, b)),
            (operator.iadd(vector, iter(b)), map(operator.add, a, b)),
            (tuple(b) + vector, map(operator.add, a, b)),
            (vector - b, map(operator.sub, a, b)),
            (operator.isub(vector, b), map(operator.sub, a, b)),
            (b - vector, (-p + q for p, q in zip(a, b, strict=True))),
            (k * vector, (p * k for p in a)),
            (vector / k, (p / k for p in a)),
            (-vector, (-p for p in a)),
            (vector.lerp(b, k), (p + (q - p) * k for p, q in zip(a, b, strict=True))),
        ]
        assert bits(vector) == bits(a)
        for result, expected in results:
            assert (type(result), bits(result)) == (cls, bits(expected))


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda vector: operator.add(vector, (1, 2, 3)), ValueError),
        (lambda vector: vector.dot([1]), ValueError),
        (lambda vector: vector + 1, TypeError),
        (lambda vector: vector - "ab", TypeError),
        (lambda vector: 1 / vector, TypeError),
        (lambda vector: vector / 0, ZeroDivisionError),
        (lambda vector: rc.Vec2("1", 2), TypeError),
    ],
)
def test_a_senseless_operation_raises(use, error):
    with pytest.raises(error):
        use(rc.Vec2(1, 2))


def test_a_vector_or_component_that_is_kept_never_changes():
    """The compiled kernel uses again the vectors and floats that nothing refers to."""
    ship = serve(Network(seed=1), Ship)[0].spawn(Ship())
    kept = []
    for step in range(1, 50):
        ship.pos += (1, 0.5)
        assert hash(ship.pos) == hash(ship.pos * 1) == hash((step, step / 2))
        kept.append((ship.pos if step % 7 else None, ship.pos.x, ship.pos * 2))
    assert kept == [
        ((step, step / 2) if step % 7 else None, step, (2 * step, step)) for step in range(1, 50)
    ]


def test_a_write_is_checked_wrapped_and_whole():
    ship = serve(Network(seed=1), Ship)[0].spawn(Ship())
    ship.pos, ship.heading, ship.turn = (1000.0, 1), (10.0, -1.0, 3.0), [0, 1.0, 0, math.inf]
    with pytest.raises(ValueError, match=r"Ship\.pos"):
        ship.pos = (5.0, 1000.5)
    assert (ship.pos, ship.heading, ship.turn) == ((1000, 1), (0, 9, 3), (0, 1, 0, math.inf))
    assert [type(it) for it in (ship.pos, ship.heading, ship.turn)] == [rc.Vec2, rc.Vec3, rc.Quat]
