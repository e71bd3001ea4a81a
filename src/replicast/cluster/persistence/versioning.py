"""Each value that a cluster stores begins with a byte for its format and one for its encoding.

A log outlives its writers, so one that is upgraded may hold values of several releases.
"""

from typing import Final

from replicast.cluster.bus.base import ClusterError
from replicast.kernel.bits import Malformed
from replicast.schema.formats import ENCODING, unreadable

VERSION: Final = 2  # of the configuration, key, id counter, account entries and all in `records`


def stamped(value: bytes) -> bytes:
    """Prefix a value with the current format version and encoding version."""
    return bytes([VERSION, ENCODING]) + value


def unstamped(data: bytes, what: str) -> bytes:
    """Check and remove a stored value's version prefix.

    A newer release's value raises ClusterError, so that it is not skipped as if it were damaged.
    """
    if len(data) < 2:
        raise Malformed("it has no version")
    if cause := unreadable(data[0], data[1], VERSION):
        raise ClusterError(f"{what} {cause}")
    return data[2:]
