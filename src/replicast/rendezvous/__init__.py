"""Connects players by room code, with hole punching and a relay.

A `Rendezvous` is the small server that registers rooms. A node talks to it through a
`RendezvousNetwork`, whose socket gives each other member of the room a virtual address and picks
the best path to it. The layers above send to those addresses, and never see the paths.
"""

from replicast.rendezvous.hole_punching import RoomPath
from replicast.rendezvous.service import Rendezvous, RendezvousStats

__all__ = ["Rendezvous", "RendezvousStats", "RoomPath"]
