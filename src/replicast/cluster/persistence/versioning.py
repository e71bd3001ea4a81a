"""Each value that a cluster stores begins with a byte for its format and one for its encoding.

A log outlives its writers, so one that is upgraded may hold values of several releases.
"""

from typing import Final

from replicast.cluster.bus.base import ClusterError
from replicast.kernel.bits import Malformed
from replicast.schema.formats import ENCODING, unreadable

VERSION: Final = 2  # of the charter, the key, the count of ids, and all that is in `parcels`


def stamped(value: bytes) -> bytes:
    return bytes([VERSION, ENCODING]) + value


def unstamped(data: bytes, what: str) -> bytes:
    """A newer release's value is no damage to work around: it raises ClusterError."""
    if len(data) < 2:
        raise Malformed("it has no version")
    if cause := unreadable(data[0], data[1], VERSION):
        raise ClusterError(f"{what} {cause}")
    return data[2:]
