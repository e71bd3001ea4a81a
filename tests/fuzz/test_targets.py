"""Keeps the targets working. `make fuzz` is what searches with them."""

import itertools

import pytest

from fuzz import targets
from fuzz.lies import Plot, field_names


@pytest.mark.parametrize("name", targets.names())
def test_a_target_takes_its_seeds_whole_and_cut_short(name):
    target = targets.load(name)
    seeds = list(itertools.islice(target.seeds(), 2))

    assert seeds
    for data in (*seeds, seeds[0][: len(seeds[0]) // 2], b""):
        target.feed(data)


def fields_in(value, insides, inside=None):
    """Yields the path of each field that a lie can reach in `value`, and its name in `insides`."""
    if isinstance(value, bytes) and inside:
        read, _ = inside
        if value:
            yield from fields_in(read(value), insides)
    elif names := field_names(value):
        for name in names:
            key = f"{type(value).__name__}.{name}"
            yield f".{name}", key
            for path, deeper in fields_in(getattr(value, name), insides, insides.get(key)):
                yield f".{name}{path}", deeper
    elif isinstance(value, dict):
        yield from fields_in(list(value.values()), insides)
    elif isinstance(value, tuple | list | set | frozenset):
        for item in value:
            yield from fields_in(item, insides, inside)


@pytest.mark.parametrize("name", [n for n in targets.names() if hasattr(targets.load(n), "TOPICS")])
def test_every_topic_names_something_that_its_scene_offers(name, monkeypatch):
    """A plot ignores a topic that matches nothing, so a rename would silently end those lies."""
    target, tell = targets.load(name), Plot.tell
    insides, offers = getattr(target, "INSIDES", {}), []

    def record(plot, topic, value, *seal):
        offers.append((topic, list(fields_in(value, insides))))
        return tell(plot, topic, value, *seal)

    monkeypatch.setattr(Plot, "tell", record)
    target.feed(b"")

    topics = {topic for topic, _ in offers}
    topics |= {topic + path for topic, fields in offers for path, _ in fields}
    assert set(target.TOPICS) - topics == set()
    assert set(insides) - {key for _, fields in offers for _, key in fields} == set()
