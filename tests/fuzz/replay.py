"""python -m fuzz.replay TARGET source|sanitized FILES: feeds inputs to one kernel.

It prints each input's name and then its outcome: a checksum of every datagram that it led to.
"""

import contextlib
import faulthandler
import sys
import traceback
import zlib
from pathlib import Path

import coverage

from fuzz import kernels, targets

PATIENCE = 60  # seconds for one input


class Traffic:
    """Taps every simulated network that is made from now on."""

    def __init__(self):
        from replicast.testing import Network

        self.checksum = 0
        make = Network.__init__

        def make_tapped(net, **options):
            make(net, **options)
            net.tap(self.add)

        Network.__init__ = make_tapped

    def add(self, data, source, destination):
        self.checksum = zlib.crc32(data, self.checksum)


@contextlib.contextmanager
def measured():
    measure = coverage.Coverage(branch=True, include=f"{kernels.KERNEL.parent}/*")
    with measure.collect():
        yield
    measure.save()


def replay(target, traffic, files):
    failed = False
    for file in files:
        print(file, end=" ", flush=True)  # first, since a sanitizer ends the process
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        traffic.checksum = 0
        try:
            target.feed(Path(file).read_bytes())
            print(traffic.checksum)
        except Exception:
            failed = True
            print("raised")
            print(file, traceback.format_exc(), sep="\n", file=sys.stderr)
    return failed


def main(name, kernel, *files):
    kernels.use(kernel)
    from replicast.kernel import COMPILED

    assert (kernel == "sanitized") == COMPILED
    traffic, target = Traffic(), targets.load(name)
    with contextlib.nullcontext() if COMPILED else measured():
        return replay(target, traffic, files)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
