"""Checks the numbers that a node or a service is configured with."""

import numbers
from typing import Any


def setting(name: str, value: Any, low: float, high: float = 1e18) -> Any:
    """Return `value` if it is a number from `low` to `high`, or raise an error with its name."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low <= float(value) <= high:
        allowed = f"from {low:g} to {high:g}" if high < 1e18 else f"finite, and at least {low:g}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return value
