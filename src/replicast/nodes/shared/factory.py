"""Maps a node's Python classes to the schema's, and creates the objects that the node receives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.objects.replica import Replica, blank, class_layout_of
from replicast.objects.respawn import renew
from replicast.objects.schema import Schema
from replicast.schema.errors import SchemaError


class ObjectFactory:
    """Creates received objects, with the subclasses and functions that the game has registered."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._classes = [layout.cls for layout in schema._class_layouts]
        self._indices: dict[type, int] = {cls: index for index, cls in enumerate(self._classes)}
        self._makers: dict[int, Callable[[], Any]] = {}

    def index_of(self, cls: type) -> int:
        """Return a class's index in the schema.

        Raise TypeError if it is not listed or registered.
        """
        if cls not in self._indices:
            advice = "list it there, or register it as this node's own subclass"
            raise TypeError(f"{cls.__name__} is not a replica of {self._schema!r}; {advice}")
        return self._indices[cls]

    def register(self, cls: type[Replica], maker: Callable[[], Replica]) -> None:
        """Have the received objects of `cls` created from a subclass, or by a function."""
        index = self.index_of(cls)
        if isinstance(maker, type):
            self._admit(maker, index)
            self._makers[index] = lambda: blank(maker)
        elif callable(maker):
            self._makers[index] = lambda: self._reuse(maker(), index)
        else:
            raise TypeError(f"register takes a subclass or a function, not {maker!r}")

    def make(self, index: int) -> Entity:
        """Create an entity with default values, to hold values that are about to arrive."""
        maker = self._makers.get(index)
        entity: Entity = (maker() if maker else blank(self._classes[index])).__entity__
        return entity

    def make_plain(self, index: int) -> Any:
        """Create an object of the schema's own class, ignoring any registered maker."""
        return blank(self._classes[index])

    def _reuse(self, obj: Any, index: int) -> Any:
        if not isinstance(obj, Replica):
            raise TypeError(f"a factory returned {obj!r}, which is not a replica")
        self._admit(type(obj), index)
        if obj.__entity__.alive:
            raise ValueError(f"a factory returned {obj!r}, which is still spawned")
        entity = renew(obj)
        entity.loose, entity.parts = obj.__constructor__.defaults(), None
        return obj

    def _admit(self, cls: type, index: int) -> None:
        if self._indices.get(cls) == index:
            return
        shared = self._schema._class_layouts[index]
        if cls in self._indices or not issubclass(cls, Replica) or shared.cls not in cls.__mro__:
            raise TypeError(f"{cls.__name__} is not an unlisted subclass of {shared.name}")
        own = class_layout_of(cls, {each.__name__: each for each in self._schema.classes})
        if own.describe() != shared.describe():
            advice = "it may add methods and rc.local() attributes, and change defaults"
            raise SchemaError(
                f"{own.name} replicates something that {shared.name} does not; {advice}"
            )
        self._indices[cls] = index
