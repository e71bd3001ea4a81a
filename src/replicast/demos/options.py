"""Command-line values, refused in plain words."""

import argparse
import math
from collections.abc import Callable, Iterable

HEADLESS_SECONDS = 10.0


def duration(seconds: float | None, attended: bool) -> float:
    """How long to play: `--seconds` if given, or else for ever if someone is there to end it."""
    if seconds is not None:
        return seconds
    return math.inf if attended else HEADLESS_SECONDS


def number(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    """An argparse type for an `int` or a `float` in a range."""
    noun = "a whole number" if kind is int else "a number"
    span = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"

    def parse(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {noun} {span}, not {text!r}")

    return parse


def add_options(
    parser: argparse.ArgumentParser,
    options: Iterable[tuple[str, Callable[[str], float], float, str, str]],
) -> None:
    """Each is a name, a parser, a default, a placeholder and a meaning."""
    for name, parse, default, metavar, meaning in options:
        described = f"{meaning} (default: {default})"
        parser.add_argument(name, type=parse, default=default, metavar=metavar, help=described)
