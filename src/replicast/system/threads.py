"""Tells threads apart, for the few calls that a game may make from any of them."""

import threading


def current_thread() -> int:
    """A number that no other running thread has."""
    return threading.get_ident()
