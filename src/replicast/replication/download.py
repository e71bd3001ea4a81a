"""Finds the objects that a viewer's download must consider, and compresses the download.

A viewer that has no area of interest may see anything, so its download considers every object.

    compressed steps   a zero byte, then the steps, compressed

A download holds many players' objects. An object that can hold text is never compressed with the
others, because the size would tell whoever wrote the text whether it matches one of their secrets.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter
from typing import Final

from replicast.kernel.bits import NO_LIMIT, BitReader
from replicast.kernel.delta.view import View
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import WorldState
from replicast.replication.wrapping.compression import (
    Compression,
    CompressionBudget,
    decompress,
    shrinks,
)
from replicast.schema.kinds.base import MAX_BYTES

COMPRESSED_STEPS: Final = b"\0"  # the tag that ends the steps, with which none would begin
SMALLEST_SPAN: Final = 2048  # bytes of steps that are worth compressing
TEXT_OBJECTS: Final = 256  # with more objects that can hold text, a download is not compressed


def candidates(
    world_state: WorldState, interest: InterestFilter, owned: Iterable[Entity]
) -> list[Entity]:
    """Return a superset of the objects that `interest` wants.

    Components, and objects that are only wanted because they are tied to these, may be missing.
    """
    if interest.sight is None:
        return list(world_state.entities.values())
    found = [entity for entity in owned if entity.world_state is world_state]
    for members in _always_visible(world_state):
        found += members
    indices = [*interest.sight.entities(), *interest.pins.members()]
    return found + [
        entity for index in indices if (entity := world_state.scene.entities[index]) is not None
    ]


class DownloadWriter:
    """Writes one download to a view, and compresses the parts of it that hold no text."""

    def __init__(self, world_state: WorldState, view: View) -> None:
        self._view = view
        self._budget: CompressionBudget = world_state.compression
        self._spans: list[tuple[int, int]] = []  # the ranges of the steps' bytes with no text
        texts = [
            members
            for layout, members in zip(world_state.class_layouts, world_state.members, strict=True)
            if any(column.kind.has_text for column in layout.columns.values())
        ]
        is_plain = not view.interest.meshed  # whose steps carry the names of groups
        self._with_text: list[Entity] | None = None  # or None if nothing may be compressed
        if is_plain and sum(map(len, texts)) <= TEXT_OBJECTS:
            self._with_text = [entity for members in texts for entity in members]

    def queue(self, entities: list[Entity]) -> None:
        """Leave the objects to the view, which enters them in an order of its own."""
        self._view.touched.extend(entities)
        if self._with_text == []:
            self._spans.append((0, NO_LIMIT))

    def write(self, entities: list[Entity]) -> None:
        """Write the objects now. They must be in the order in which they were spawned."""
        view, start = self._view, 0
        for place in self._places_of_text(entities):
            before = view.out.size
            view.download(entities[start:place])
            self._spans.append(((before + 7) // 8, view.out.size // 8))
            view.download(entities[place : place + 1])
            start = place + 1
        view.download(entities[start:])

    def _places_of_text(self, entities: list[Entity]) -> list[int]:
        """Return the index of each object with text, then the list's length; or [] on a miss."""
        places = [len(entities)]
        for entity in self._with_text or ():
            places.append(at := bisect_left(entities, entity.order, key=attrgetter("order")))
            if entities[at : at + 1] != [entity]:
                return []
        return [] if self._with_text is None else sorted(places)

    def compress(self, steps: bytes) -> bytes:
        """Return the frame's finished steps, compressed if that pays."""
        spans = [(start, min(stop, len(steps))) for start, stop in self._spans]
        spans = [(a, b) for a, b in spans if b - a >= SMALLEST_SPAN and shrinks(steps, a, b)]
        if not spans or len(steps) > MAX_BYTES:
            return steps
        self._budget.spend_on(work := Compression(steps, spans))
        compressed = work.result()
        return steps if compressed is None else COMPRESSED_STEPS + compressed


def open_steps(frame: bytes, source: BitReader) -> None:
    """Make a reader that has reached a frame's steps go on in their uncompressed form."""
    start = len(frame) - source.left // 8
    if source.left > 8 and frame.startswith(COMPRESSED_STEPS, start):
        source.load(decompress(frame[start + 1 :], MAX_BYTES))


def expected_size(world_state: WorldState, interest: InterestFilter) -> int:
    """Estimate how many objects a download will hold, from the newest area of interest in use."""
    sizes = (sight.size() for sight in reversed(world_state.sights)) if interest.sight else ()
    near = next(filter(None, sizes), None)
    return (
        len(world_state.entities)
        if near is None
        else near + sum(map(len, _always_visible(world_state)))
    )


def _always_visible(world_state: WorldState) -> list[dict[Entity, object]]:
    """Return the objects of each class that is visible at any distance."""
    pairs = zip(world_state.stores, world_state.members, strict=True)
    return [members for store, members in pairs if store.always_visible or not store.axes]
