"""`field()` and `local()`, which declare an attribute of a replica or a message."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from replicast.schema.codecs import Codec
from replicast.schema.options import MISSING, Delivery, Options
from replicast.schema.roles import EVERYONE, Role

if TYPE_CHECKING:
    from replicast.objects.player import Player


def field(
    *,
    default: Any = MISSING,
    default_factory: Callable[[], Any] | None = None,
    min: float | None = None,
    max: float | None = None,
    precision: float | None = None,
    wrap: float | None = None,
    finite: bool = True,
    max_length: int | None = None,
    shape: int | tuple[int, ...] | None = None,
    codec: Codec[Any] | None = None,
    smooth: bool = False,
    snap: float | None = None,
    predicted: bool = False,
    contains: bool = False,
    authority: Role | None = None,
    visible: Role | Callable[[Any, Player], bool] = EVERYONE,
    per_viewer: Callable[[Any, Player], Any] | None = None,
    delivery: Delivery | None = None,
    rate: float | None = None,
    was: str | tuple[str, ...] = (),
) -> Any:
    """Declare a replicated field with options.

    - `min`, `max`, `precision`, `wrap`: limit, round or wrap the numbers in the field
    - `finite`: if False, players too may write NaN and infinity in it
    - `max_length`: the most characters or items in a string or collection
    - `shape`: the shape of a NumPy array
    - `codec`: your own `Codec` for the value
    - `contains`: the objects that it refers to are inside this one, and go wherever it goes
    - `authority`, `delivery`, `rate`: override the class's options of those names
    - `visible`: who receives the field: the `OWNER`, those whom a rule `(obj, player) -> bool`
      allows, or with `HOST` no player at all
    - `per_viewer`: a function `(obj, player)` that computes the value which each player receives
    - `smooth`: other nodes interpolate the value between its updates
    - `snap`: a step longer than this is drawn as a jump, and not interpolated
    - `predicted`: the owner moves the value ahead of the host, with the class's `@predict` method
    - `was`: the field's former name, or several, for other builds and stored data

    `delivery` is "latest" (only the newest value matters), "reliable" (every tick's value, in
    order) or "once" (only with the spawn).
    """
    return Options(**locals())


def local(*, default: Any = MISSING, default_factory: Callable[[], Any] | None = None) -> Any:
    """Declare an attribute that each node keeps for itself, and that is never sent."""
    return Options(default=default, default_factory=default_factory, local=True)
