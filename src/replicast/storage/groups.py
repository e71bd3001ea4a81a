"""Encodes interest groups as JSON, so that another zone or a mesh's next host can read them."""

from __future__ import annotations

import json
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from replicast.kernel.bits import Malformed


@dataclass(frozen=True, slots=True, eq=False)
class NamedMember:
    """Stands for a member of an enum that this process cannot look up, and is equal to it."""

    module: str
    enum: str
    name: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Enum | NamedMember) and _names_of(other) == _names_of(self)

    def __hash__(self) -> int:
        return hash(self.name)  # as `Enum` does


def _names_of(member: Enum | NamedMember) -> list[str]:
    if isinstance(member, NamedMember):
        return [member.module, member.enum, member.name]
    return [type(member).__module__, type(member).__qualname__, member.name]


def pack_groups(groups: frozenset[Hashable]) -> bytes:
    """Encode groups, or raise TypeError for one that cannot be. No groups take no bytes.

    A `StrEnum` or `IntEnum` member is stored as its value, which is equal to it. Any other enum's
    member is stored by name.
    """
    encoded = (
        [_encode(part, group) for part in group]
        if isinstance(group, tuple)
        else _encode(group, group)
        for group in groups
    )
    return f"[{','.join(sorted(map(json.dumps, encoded)))}]".encode() if groups else b""


def _encode(part: object, group: object) -> object:
    if isinstance(part, str | int):
        return part
    if isinstance(part, Enum | NamedMember) and part.name:  # an empty `Flag` has no name
        return {"enum": _names_of(part)}
    kinds = "a str, an int, an enum's member or a tuple of those"
    raise TypeError(f"a group that may pass to another node is {kinds}, not {group!r}")


def unpack_groups(data: bytes) -> frozenset[Hashable]:
    """Decode what `pack_groups` wrote, or raise `Malformed`."""
    try:
        groups = json.loads(data, object_hook=_member) if data else []
        if type(groups) is list:
            return frozenset(tuple(group) if type(group) is list else group for group in groups)
    except (TypeError, ValueError, KeyError, RecursionError):
        pass
    raise Malformed("a list of groups cannot be read")


def _member(stored: dict[str, Any]) -> Enum | NamedMember:
    """Look a member up among the modules already imported. Stored names never run any code."""
    module, enum, name = names = stored["enum"]
    if not all(type(each) is str for each in names):
        raise TypeError
    found: object = sys.modules.get(module)
    for part in enum.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, Enum) and name in found.__members__:
        return found[name]
    return NamedMember(module, enum, name)
