"""Turns modules into subcommands, and the library's errors into one-line messages."""

import argparse
import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class CommandError(Exception):
    """Raised for a user's mistake. The command prints it as one line, with no traceback."""


@contextmanager
def user_errors() -> Iterator[None]:
    """Convert the library's errors, whose messages name their cause, into `CommandError`."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise CommandError(f"{where}{error.strerror or error}") from None
    except (ValueError, ModuleNotFoundError) as error:
        raise CommandError(str(error)) from None


@contextmanager
def piped_output() -> Iterator[None]:
    """End the block quietly if the reader of standard output goes away, as `head` does."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Windows reports a closed pipe as an invalid argument. A bad path comes with its name.
        closed = os.name == "nt" and error.errno == errno.EINVAL and error.filename is None
        if not closed and not isinstance(error, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit


def add_subcommands(
    parser: argparse.ArgumentParser, kind: str, modules: Iterable[ModuleType]
) -> list[argparse.ArgumentParser]:
    """Offer each module by its name. The chosen one becomes the option called `kind`."""
    choices = parser.add_subparsers(title=f"{kind}s", required=True)
    parsers = []
    for module in modules:
        name = module.__name__.rpartition(".")[2]
        summary = (module.__doc__ or "").partition("\n")[0]
        parsers.append(subparser := choices.add_parser(name, help=summary, description=summary))
        subparser.set_defaults(**{kind: module})
        module.configure(subparser)
    return parsers
