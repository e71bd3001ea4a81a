"""Benchmarks with a game of their own, in place of a trace and peers.

Every module in this folder is one, and needs no other mention: `python -m benchmarks NAME` runs
it, and `--write` gives it a table in the docs. It holds three things:

- a docstring, which the docs show above the table as its method;
- `FIGURES`, the rows of the table, each with the module's name as its case;
- `measure(seed)`, which makes one run and returns a number for each row's metric. It raises
  `RunFailed` if the game went wrong, since the figures would then mean nothing.

One that takes long may also say how many `RUNS` it gets by default, and have a
`measure_briefly(seed)` for `--brief`.
"""

import importlib
import pkgutil
from typing import Protocol, cast

from ..figures import Figure, Sample


class Feature(Protocol):
    FIGURES: list[Figure]

    def measure(self, seed: int, /) -> Sample: ...


FEATURES = {
    name: cast(Feature, importlib.import_module(f".{name}", __name__))
    for _, name, _ in pkgutil.iter_modules(__path__)
}
