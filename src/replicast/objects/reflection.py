"""`fields()`, which lists the fields of a class for a game's own editors and exports."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from replicast.objects.message import Message, message_layout_of
from replicast.objects.replica import Replica, class_layout_of
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.options import MISSING, Options
from replicast.schema.roles import HOST


@dataclass(frozen=True, kw_only=True)
class FieldInfo(Options):
    """Describes one field. It has a `name`, a `type`, and each option that `field()` takes.

    `default` is `dataclasses.MISSING` if there is none. `authority`, `delivery` and `rate` are
    those in effect, which may come from the class.
    """

    name: str
    type: Any

    @property
    def has_default(self) -> bool:
        """Whether the field has a default value or a default factory."""
        return self.default is not dataclasses.MISSING or self.default_factory is not None


def fields(cls: type[Replica | Message] | Replica | Message) -> tuple[FieldInfo, ...]:
    """Return the replicated fields of a class or an object, in the order of their declarations."""
    cls = cls if isinstance(cls, type) else type(cls)
    if issubclass(cls, Message):
        return tuple(_describe(*each) for each in message_layout_of(cls).fields.items())
    if not issubclass(cls, Replica):
        raise TypeError(f"fields takes a Replica or Message class or object, not {cls.__name__}")
    layout, found = class_layout_of(cls), []
    for name, field in layout.fields.items():
        group = layout.groups[layout.columns[name].group].group_options
        authority = HOST if group.host_only else field.options.authority or layout.options.authority
        found.append(
            _describe(name, field, authority=authority, delivery=group.delivery, rate=group.rate)
        )
    return tuple(found)


def _describe(name: str, field: ResolvedDeclaration, **in_effect: Any) -> FieldInfo:
    options = vars(field.options) | in_effect
    if options["default"] is MISSING:
        options["default"] = dataclasses.MISSING
    return FieldInfo(name=name, type=field.hint, **options)
