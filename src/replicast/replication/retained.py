"""Lets a viewer keep the objects that it has, when another host takes over sending them.

The former host lists a digest of each object that the viewer is known to hold. The next host leaves
out of its download each object that the viewer may see and whose digest is the same there. It names
those in a `Retained` note, and both sides give their rows the first aliases, in the order of ids.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.delta.digests import DIGEST_BYTES, digests_of, settled
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity
from replicast.objects.hierarchy import hierarchy
from replicast.replication.large_values import LargeValues
from replicast.replication.notes import Retained
from replicast.replication.receiver import Receiver, Rights
from replicast.replication.world_state import WorldState


class ViewDigests(NamedTuple):
    """Describes the objects that a viewer holds, by their packed ids and their joined digests."""

    salt: bytes
    ids: bytes
    digests: bytes


def describe_view(view: View, large: LargeValues, salt: bytes) -> ViewDigests:
    """Return the digests of the objects that the viewer will hold once every frame has arrived."""
    busy = (entity for entity, _, _ in (*large.owed, *large.in_flight))
    entities = settled(view, {*busy, *view.touched, *view.scene.touched})
    entities.sort(key=attrgetter("id"))
    return ViewDigests(salt, _pack_ids(entities), b"".join(digests_of(view, entities, salt)))


class FormerView:
    """Holds what another host said that a viewer has, until this host writes its download."""

    def __init__(self, world_state: WorldState, described: ViewDigests) -> None:
        """Raise Malformed if `described` cannot be read."""
        self.described = described
        self._world_state = world_state
        ids, joined = list(_unpack_ids(described.ids)), described.digests
        if len(joined) != DIGEST_BYTES * len(ids) or len(described.salt) > 16:
            raise Malformed("a view's digests do not fit its ids")
        starts = range(0, len(joined), DIGEST_BYTES)
        self._digests = {
            id: joined[start : start + DIGEST_BYTES] for id, start in zip(ids, starts, strict=True)
        }

    def retain(self, view: View) -> Retained:
        """Enter the objects that the viewer can keep into an empty view, without sending them."""
        here, theirs, wants = self._world_state.entities, self._digests, view.interest.wants
        known = [here[id] for id in sorted(theirs.keys() & here.keys())]
        ours = digests_of(view, known, self.described.salt)
        same = [e for e, digest in zip(known, ours, strict=True) if digest == theirs[e.id]]
        sent = _sent_with_others(same, wants)
        view.download([entity for entity in same if entity not in sent])
        view.finish()
        tables = tuple(baselines.code for baselines in view.feeds)
        return Retained(tables, _pack_ids([entity for entity in same if view.holds(entity)]))


def _sent_with_others(same: list[Entity], wants: Callable[[Entity], bool]) -> set[Entity]:
    """Return the unchanged objects that must arrive with a changed one that they go with."""
    unchanged, seen, sent = set(same), set[Entity](), set[Entity]()
    for entity in same:
        if entity not in seen and (
            entity.holder() or entity.parts or entity.contents or entity.tie
        ):
            whole = entity.root()
            unit = [each for root in whole.tie or [whole] for each in hierarchy(root)]
            seen.update(unit)
            if any(each.alive and each not in unchanged and wants(each) for each in unit):
                sent.update(unit)
    return sent


def start_view(receiver: Receiver, rights: Rights, retained: Retained | None) -> list[Entity]:
    """Start a receiver's new view with the rows that it retains, and return their objects."""
    tables, ids = retained or ((), b"")
    former = {code: receiver.decoder(code) for code in tables}
    try:
        kept = [receiver.received[id] for id in dict.fromkeys(_unpack_ids(ids))]
    except KeyError:
        raise Malformed("an object that was never sent cannot be retained") from None
    receiver.reset()
    for received in kept:
        receiver.received[received.id] = received
        entity, aliases, received.aliases = received.entity, received.aliases, {}
        for code, alias in aliases.items():
            decoder = receiver.decoder(code)
            if code in former:
                alias = decoder.retain(former[code], alias, receiver.frame_tick)
                received.aliases[code] = alias
                receiver.row_added(received.id, code, alias, entity)
                if entity is not None:
                    rights.bind(entity, decoder, alias)
            elif entity is not None:  # a row for this viewer alone, which the frame may add again
                rights.unbind(entity, decoder)
    return [received.entity for received in kept if received.entity is not None]


def _pack_ids(entities: Sequence[Entity]) -> bytes:
    out, last = BitWriter(), 0
    out.sized(len(entities))
    for entity in entities:
        out.difference(entity.id, last + 1, 0)
        last = entity.id
    return out.take()


def _unpack_ids(data: bytes) -> Iterator[int]:
    source, id = BitReader(data), 0
    for _ in range(source.counter() if data else 0):
        yield (id := source.difference((id + 1) % 2**64, 0))
