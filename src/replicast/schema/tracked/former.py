"""The former contents of an edited collection, which are copied only if somebody reads them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, SupportsIndex

from replicast.schema.tracked.base import Edit, Tracked


class FormerValue:
    """Stands for a collection as it is now, by noting how to undo each later edit.

    It must be told of every edit to the collection, or to one inside it, until it has been read.
    """

    def __init__(self, collection: Tracked) -> None:
        self._value: Any = collection
        self._is_copied = False
        self._inverses: dict[int, tuple[Tracked, list[Any]]] = {}  # by the id of what was edited

    def note(self, edit: Edit) -> None:
        """Remember how to undo an edit that is about to be made."""
        if not self._is_copied:
            inverse = edit.target.__inverse__(edit, self._copy)
            self._inverses.setdefault(id(edit.target), (edit.target, []))[1].append(inverse)

    def read(self) -> Any:
        """Return a copy of the former contents. It is the same copy each time."""
        if not self._is_copied:
            self._value, self._is_copied = self._copy(self._value), True
            self._inverses.clear()
        return self._value

    def _copy(self, item: Any) -> Any:
        if not isinstance(item, Tracked):
            return item
        _, inverses = self._inverses.get(id(item), (item, []))
        contents = item.__undone__(inverses)
        if item.__kind__.item.editable and isinstance(contents, dict):
            contents = zip(contents, map(self._copy, contents.values()), strict=True)
        elif item.__kind__.item.editable:
            contents = map(self._copy, contents)
        return item.__kind__.make(contents)


class FormerValues(Mapping[str, Any]):
    """The `old` of a change that edited a collection. Looking up that field makes the copy."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> Any:
        value = self._values[name]
        return value.read() if type(value) is FormerValue else value

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return dict, (dict(self),)


def readable(old: dict[str, Any]) -> Mapping[str, Any]:
    """Return the former values of a change, as the game's handlers get them."""
    for value in old.values():
        if type(value) is FormerValue:
            return FormerValues(old)
    return old
