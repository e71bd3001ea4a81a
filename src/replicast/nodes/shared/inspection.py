"""How a node reaches the inspector. It imports no part of a node, so setting it loads none."""

from collections.abc import Callable
from typing import Any, Literal

open_inspector: Callable[[Any, Literal[True] | str], str]
"""Starts an inspector for a node made with `inspect=`, and returns the URL of its page.

The package root sets it, because the tools are in a higher layer and are loaded only on request.
"""
