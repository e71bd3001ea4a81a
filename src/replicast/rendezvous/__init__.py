"""Finding each other: room codes, hole punching, a relay, and games on the local network.

A `Rendezvous` is the small server that keeps the rooms. A node talks to it through a `RoomNetwork`,
whose socket gives each other member of the room a virtual address and picks the best path behind
it. The layers above send to those addresses, and never learn that there is more than one path.
"""

from replicast.rendezvous.hole_punching import RoomPath
from replicast.rendezvous.service import Rendezvous, RendezvousStats

__all__ = ["Rendezvous", "RendezvousStats", "RoomPath"]
