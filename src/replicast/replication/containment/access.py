"""Asks the game's rules whether one viewer may see into containers."""

from __future__ import annotations

from collections.abc import Callable

from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Contents, Entity
from replicast.objects.class_layout import FieldGroup, layout_of


class ContentsAccess:
    """Keeps one viewer's answers for the containing fields that have a `visible` function.

    They are asked before the view's review, so contents come and go in the same frame as the field.
    """

    def __init__(self, view: View, sees: Callable[[Entity, FieldGroup], bool]) -> None:
        self._view = view
        self._sees = sees
        self._answers: dict[Contents, bool] = {}

    def allows(self, contents: Contents) -> bool:
        """Return whether the viewer may see the field, as of this tick's `refresh`."""
        if contents not in self._answers:
            self._answers[contents] = self._ask(contents)
        return self._answers[contents]

    def refresh(self) -> None:
        """Ask again about each container in view, and have its contents reviewed if need be."""
        view = self._view
        for contents, answer in list(self._answers.items()):
            container = contents.container
            if container is None or not (view.holds(container) or view.waiting.has(container)):
                del self._answers[contents]
            elif container.alive and self._ask(contents) != answer:
                self._answers[contents] = not answer
                view.touched.extend(contents.members)

    def ask_finally(self, container: Entity) -> None:
        """Ask about a container that is about to be despawned, for its contents' final values."""
        for contents in container.contents or ():
            if contents in self._answers:
                self._answers[contents] = self._ask(contents)

    def _ask(self, contents: Contents) -> bool:
        assert contents.container is not None
        return self._sees(contents.container, layout_of(contents.container).groups[contents.group])
