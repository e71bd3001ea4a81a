"""A simulated network for a game's tests. It runs the real code in simulated time, from a seed."""

from replicast.testing.bus import Bus
from replicast.testing.network import Network
from replicast.testing.stores import Store

__all__ = ["Bus", "Network", "Store"]
