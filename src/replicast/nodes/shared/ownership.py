"""The rules of ownership, which a client checks before it asks and the host checks again."""

from __future__ import annotations

from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout, layout_of
from replicast.schema.declarations import Declaration
from replicast.schema.options import Options
from replicast.schema.roles import OWNER, OWNER_RIGHT

# The type of the host's yes-or-no answer to a claim, or to a request to join a zone.
GRANTED: Final = Declaration(bool, Options()).kind("a claim's answer", {}, False)


def may_give(entity: Entity) -> bool:
    """Return whether the object's owner may give it to another player or to the host."""
    options = layout_of(entity).options
    return entity.parent is None and (options.claimable or options.authority is OWNER)


def host_fields(class_layout: ClassLayout) -> list[str]:
    """Return the names of the fields that the host writes even while a player owns the object."""
    groups = (group for group in class_layout.groups if not group.group_options.right & OWNER_RIGHT)
    return [column.name for group in groups for column in group.columns]


def missing_default(class_layout: ClassLayout) -> str | None:
    """Return why no player can spawn this class, if a field that the host writes has no default."""
    for name in host_fields(class_layout):
        if name not in class_layout.defaults:
            field = f"{class_layout.name}.{name}"
            return f"{field} is the host's, so a player's spawn needs a default for it"
    return None
