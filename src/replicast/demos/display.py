"""Opens a demo's terminal output, and its window if that is possible."""

import importlib.util
import os
import sys
from collections.abc import Callable
from typing import TypeVar

from rich.console import Console

_Window = TypeVar("_Window")

_SIGNS_OF_A_DISPLAY = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")


def plain_console() -> Console:
    """Return a console that prints text literally, so players' names are never read as markup."""
    return Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def try_window(make: Callable[[], _Window], say: Callable[[str], object]) -> _Window | None:
    """Return the window that `make` creates, or pass the reason to `say` and return None.

    `make` must import pygame itself, since pygame may not be installed.
    """
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    obstacle: object = _obstacle()
    if obstacle is None:
        try:
            return make()
        except (ImportError, RuntimeError) as error:  # pygame's own error is a RuntimeError
            obstacle = error
    say(f"No window: {obstacle}.")
    return None


def _obstacle() -> str | None:
    if sys.platform not in ("win32", "darwin") and not any(map(os.getenv, _SIGNS_OF_A_DISPLAY)):
        return "there is no display"
    if importlib.util.find_spec("pygame") is None:
        return "pygame is not installed (pip install pygame-ce)"
    return None
