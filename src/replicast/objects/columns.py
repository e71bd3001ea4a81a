"""What a game holds of a class's arrays. It can be named in annotations without NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from replicast.kernel.tables.entity import Entity

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from replicast.replication.numpy_columns import Arrays, ColumnIndex

_R = TypeVar("_R")


class Columns(Generic[_R]):
    """`columns["x"]` has one item for each of `objects`; a vector field has a second axis.

    Outside `with` the arrays are read-only. Inside, write to them freely: when the block ends, what
    changed is checked like an assignment, and then either all of it counts or none does.
    """

    __iter__ = None  # or Python would ask for the fields 0, 1, 2...

    def __init__(self, gathering: ColumnIndex) -> None:
        self._gathering = gathering
        self._arrays: Arrays = {}
        self._originals: Arrays | None = None

    @property
    def objects(self) -> Sequence[_R]:
        return self._gathering.objects

    def __len__(self) -> int:
        return len(self._gathering.objects)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            array = self._arrays[name] = self._gathering.gather(name)
            if self._originals is None:
                array.flags.writeable = False
            else:
                self._originals[name] = array.copy()
        return self._arrays[name]

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if self._originals is None:
            label = f"{self._gathering.cls.__name__}.{name}"
            raise ValueError(f"{label} is read-only here; write inside `with world.columns(...)`")
        self._gathering.fill(name, self[name], values)

    def __enter__(self) -> Self:
        self._arrays, self._originals = {}, {}
        self._gathering.world_state.despawn_listeners.insert(0, self._despawning)
        return self

    def _despawning(self, entity: Entity) -> None:
        self._gathering.scatter_one(entity, self._arrays, self._originals or {})

    def __exit__(self, failure: object, *details: object) -> None:
        self._gathering.world_state.despawn_listeners.remove(self._despawning)
        originals, self._originals = self._originals or {}, None
        arrays, self._arrays = self._arrays, {}
        for array in arrays.values():
            array.flags.writeable = False  # a later write would go nowhere
        if failure is None:
            self._gathering.scatter(arrays, originals)
