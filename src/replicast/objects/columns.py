"""`Columns`, which gives a class's fields as NumPy arrays. It can be imported without NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeAlias, TypeVar

from replicast.kernel.tables.entity import Entity

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

Arrays: TypeAlias = "dict[str, NDArray[Any]]"  # by field name
_R = TypeVar("_R")


class ColumnSource(Protocol):
    """Copies the fields of one class's objects between a world's tables and NumPy arrays."""

    cls: type[Any]
    objects: tuple[Any, ...]
    changes: int  # the world's count of spawns and despawns when `objects` was listed
    despawn_listeners: list[Callable[[Entity], None]]

    def gather(self, name: str) -> NDArray[Any]:
        """Return a new array with one field's value for each object."""

    def fill(self, name: str, array: NDArray[Any], values: ArrayLike) -> None:
        """Copy values into a gathered array. Raise if NumPy would wrap or truncate them."""

    def scatter(self, arrays: Arrays, originals: Arrays) -> None:
        """Check every value that differs from its original, and then write them all."""

    def scatter_one(self, entity: Entity, arrays: Arrays, originals: Arrays) -> None:
        """Write the changed values of one object, which is about to be despawned."""


class Columns(Generic[_R]):
    """The fields of one class's objects as NumPy arrays. `world.columns(cls)` returns it.

    `columns["x"]` has one item for each of `objects`. A vector field has a second axis.

    The arrays are read-only, except inside a `with` block. When the block ends, each changed value
    is checked like an assignment. Then either all the changes are written, or none is.
    """

    __iter__ = None  # or Python would ask for the fields 0, 1, 2...

    def __init__(self, source: ColumnSource) -> None:
        self._source = source
        self._arrays: Arrays = {}
        self._originals: Arrays | None = None

    @property
    def objects(self) -> Sequence[_R]:
        """The objects that the arrays describe, in the order of the arrays' items."""
        return self._source.objects

    def __len__(self) -> int:
        return len(self._source.objects)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            array = self._arrays[name] = self._source.gather(name)
            if self._originals is None:
                array.flags.writeable = False
            else:
                self._originals[name] = array.copy()
        return self._arrays[name]

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if self._originals is None:
            label = f"{self._source.cls.__name__}.{name}"
            raise ValueError(f"{label} is read-only here; write inside `with world.columns(...)`")
        self._source.fill(name, self[name], values)

    def __enter__(self) -> Self:
        self._arrays, self._originals = {}, {}
        self._source.despawn_listeners.insert(0, self._despawning)
        return self

    def _despawning(self, entity: Entity) -> None:
        self._source.scatter_one(entity, self._arrays, self._originals or {})

    def __exit__(self, failure: object, *details: object) -> None:
        self._source.despawn_listeners.remove(self._despawning)
        originals, self._originals = self._originals or {}, None
        arrays, self._arrays = self._arrays, {}
        for array in arrays.values():
            array.flags.writeable = False  # a later write would go nowhere
        if failure is None:
            self._source.scatter(arrays, originals)
