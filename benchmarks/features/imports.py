"""What it costs a program to import the library.

Each statement runs in a new interpreter, with the bytecode cached, and the best of five runs
counts. The time is the statement's own CPU time, and the modules include the interpreter's.
"""

import subprocess
import sys

from ..figures import COUNT, MILLISECONDS, Figure, Sample

TURNS = 5
STATEMENTS = {
    "plain": "import replicast",
    "client": "from replicast import Client",
    "server": "from replicast import Server",
    "peer": "from replicast import Peer",
}
PROGRAM = """
import sys, time
began = time.process_time()
{}
print(time.process_time() - began, len(sys.modules))
"""
FIGURES = [
    Figure("imports", f"{cost}: {statement}", f"{name}_{cost}", unit)
    for cost, unit in (("time", MILLISECONDS), ("modules", COUNT))
    for name, statement in STATEMENTS.items()
]


def measure(seed: int) -> Sample:
    sample: Sample = {}
    for name, statement in STATEMENTS.items():
        runs = [_run(statement) for _ in range(TURNS)]
        sample[f"{name}_time"], sample[f"{name}_modules"] = min(runs)
    return sample


def _run(statement: str) -> list[float]:
    output = subprocess.check_output([sys.executable, "-c", PROGRAM.format(statement)], text=True)
    return [float(word) for word in output.split()]
