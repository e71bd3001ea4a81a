"""A module here is a target, with two functions.

`seeds()` yields real traffic or files, the same at every run. `feed(data)` gives one input to the
product, and raises only if that misbehaves. A target may also have `mutate(data, random)`, which
then makes three new inputs in four, for a format in which changing bytes seldom leads anywhere.
"""

import importlib
import pkgutil


def names():
    return [each.name for each in pkgutil.iter_modules(__path__) if each.name[0] != "_"]


def load(name):
    return importlib.import_module(f"{__name__}.{name}")
