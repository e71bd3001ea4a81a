"""Computes digests of objects as a viewer holds them, so that two hosts can compare their copies.

A digest covers what an enter step tells a viewer who does not own the object, apart from the rows
that are filled for that viewer alone.
"""

from __future__ import annotations

from hashlib import blake2b
from typing import Final

from replicast.kernel.bits import BitWriter
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity

DIGEST_BYTES: Final = 8


def settled(view: View, unsettled: set[Entity]) -> list[Entity]:
    """Return the objects whose present values the viewer has, or will get from written frames."""
    found = []
    for entity in view.held():
        if entity is None or entity in unsettled or view.waiting.has(entity):
            continue
        if _is_comparable(view, entity) and _is_acknowledged(view, entity):
            found.append(entity)
    return found


def _is_comparable(view: View, entity: Entity) -> bool:
    if not entity.alive or entity.store is None or entity.owner == view.interest.player:
        return False
    return view.encodings[entity.store.index] is not None


def _is_acknowledged(view: View, entity: Entity) -> bool:
    for baselines in view.baselines_of(entity):
        alias, table = baselines.alias_of(entity), baselines.table
        if alias < 0 or baselines.private:
            continue
        if table.is_touched(entity.row) or table.changed_at[entity.row] > baselines.acked(alias):
            return False
    return True


def digests_of(view: View, entities: list[Entity], salt: bytes) -> list[bytes]:
    """Return the digest of each object's committed values. It is empty if the object has none."""
    out, digests = BitWriter(), []
    for entity in entities:
        if not _is_comparable(view, entity):
            digests.append(b"")
            continue
        assert entity.store is not None
        encoding = view.encodings[entity.store.index]
        assert encoding is not None
        out.sized(encoding.code)
        out.sized(entity.owner)
        out.sized(entity.epoch)
        out.blob(entity.extra)
        for encoder in encoding.encoders:
            if not (encoder.table.personal or encoder.table.owner_only):
                encoder.write_whole(out, entity.row)
        digests.append(blake2b(out.take(), digest_size=DIGEST_BYTES, salt=salt).digest())
    return digests
