"""`Schema`, which lists the classes of one game and describes them to other builds."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Final

from replicast.objects.class_layout import ClassLayout
from replicast.objects.input import Input
from replicast.objects.message import Message, MessageLayout, message_layout_of
from replicast.objects.replica import Component, Replica, class_layout_of
from replicast.schema.errors import SchemaError

_SORTS: Final = {Component: "Component", Replica: "Replica", Input: "Input", Message: "Message"}


class Schema:
    """Names a game, and lists the replica, component and message classes that it may send."""

    def __init__(self, name: str, classes: Iterable[type[Replica] | type[Message]]) -> None:
        if not isinstance(name, str) or not name:
            raise SchemaError(f"a Schema's first argument is the game's name, not {name!r}")
        if not isinstance(classes, Iterable):
            raise SchemaError(f"a Schema's second argument is a list of classes, not {classes!r}")
        self.name = name
        self.classes = tuple(dict.fromkeys(classes))
        names: dict[str, type] = {}
        for cls in self.classes:
            if not isinstance(cls, type) or not issubclass(cls, Replica | Message):
                raise SchemaError(f"a Schema lists Replica and Message classes, not {cls!r}")
            if names.setdefault(cls.__name__, cls) is not cls:
                raise SchemaError(f"the Schema has two classes named {cls.__name__}")
        self._class_layouts: list[ClassLayout] = [
            class_layout_of(cls, names) for cls in self.classes if issubclass(cls, Replica)
        ]
        self._messages: list[MessageLayout] = [
            message_layout_of(cls, names) for cls in self.classes if issubclass(cls, Message)
        ]
        for message in self._messages:
            for field in message.fields.values() if issubclass(message.cls, Input) else ():
                if not field.options.has_default:
                    raise SchemaError(f"{field.kind.label} needs a default, for when none arrives")
        self._has_inputs = any(issubclass(cls, Input) for cls in self.classes)
        self._has_motion = any(
            c.smooth for layout in self._class_layouts for c in layout.columns.values()
        )
        described: dict[str, Any] = {}
        layouts: list[ClassLayout | MessageLayout] = [*self._class_layouts, *self._messages]
        for layout in layouts:
            for label, target in layout.targets():
                if not any(issubclass(cls, target) for cls in self.classes):
                    raise SchemaError(f"{label} refers to {target.__name__}, which is not listed")
            sort = next(word for base, word in _SORTS.items() if issubclass(layout.cls, base))
            described[layout.name] = {"sort": sort, **layout.describe()}
        self._description = json.dumps({"game": name, "classes": described}, sort_keys=True)

    def __repr__(self) -> str:
        return f"Schema({self.name!r}, [{', '.join(cls.__name__ for cls in self.classes)}])"
