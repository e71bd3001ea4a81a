"""Tells threads apart, for the few calls that a game may make from any of them."""

import threading


def current_thread() -> int:
    """Return a number that identifies the calling thread among those that are running."""
    return threading.get_ident()
