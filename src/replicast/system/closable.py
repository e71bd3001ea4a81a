"""The base class of everything that a `with` block closes."""

from abc import ABC, abstractmethod
from typing import Self


class Closable(ABC):
    """Has a `close` method, which is called at the end of a `with` block."""

    @abstractmethod
    def close(self) -> None:
        """Stop working, and release what is held."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
