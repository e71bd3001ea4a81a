"""The hot path: ordinary Python that Cython compiles, with C types from the .pxd beside each file.

The kernel must produce the same bytes whether or not it is compiled. Arithmetic that may pass 64
bits is therefore masked by hand, and no index is negative. Modules share only classes, because
constants and functions become C symbols. Indices are bounds-checked, except in the few modules that
say otherwise, and those never read data from the network.

A compiled call to a `cpdef` method first looks for an override in the object's Python subclass.
The loops over players avoid that cost by calling through the class: `Core.method(obj)`.
"""

import functools
import logging
from importlib.machinery import EXTENSION_SUFFIXES

from replicast.kernel import bits

COMPILED = bits.__file__.endswith(tuple(EXTENSION_SUFFIXES))


@functools.cache
def warn_if_slow() -> None:
    """Log a warning, once per process, if the kernel is running uncompiled."""
    if not COMPILED:
        logging.getLogger(__name__).warning(
            "replicast's kernel is not compiled, and runs many times slower; "
            "install a C compiler, then install replicast again"
        )
