"""The roles that field and call options can name, and the bits that stand for write rights."""

import enum
from typing import Final


class Role(enum.Enum):
    """Names who may write a field, see it, make a call or run it."""

    HOST = "host"
    OWNER = "owner"
    AUTHORITY = "authority"
    EVERYONE = "everyone"

    def __repr__(self) -> str:
        return f"rc.{self.name}"


HOST: Final = Role.HOST
OWNER: Final = Role.OWNER
AUTHORITY: Final = Role.AUTHORITY
EVERYONE: Final = Role.EVERYONE

# Each group of fields has one of these bits, and an entity has a mask of those that it may write.
HOST_RIGHT: Final = 1
OWNER_RIGHT: Final = 2
INHERITED_RIGHT: Final = 4  # a component's fields, which follow its object's class
ALL_RIGHTS: Final = 7
