"""Parsers for command-line values, with clear error messages."""

import argparse
import math
from collections.abc import Callable, Iterable

HEADLESS_SECONDS = 10.0


def duration(seconds: float | None, attended: bool) -> float:
    """Return how many seconds to play: `--seconds` if given, or else no limit if a person is there
    to end the game.
    """
    if seconds is not None:
        return seconds
    return math.inf if attended else HEADLESS_SECONDS


def number(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    """Return an argparse type that accepts an `int` or a `float` from `least` to `most`."""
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
    """Add options, each given as its name, parser, default, placeholder and help text."""
    for name, parse, default, metavar, meaning in options:
        described = f"{meaning} (default: {default})"
        parser.add_argument(name, type=parse, default=default, metavar=metavar, help=described)
