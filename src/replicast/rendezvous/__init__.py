"""Connects players by room code, with hole punching and a relay.

A `Rendezvous` is the small server that registers rooms. A node talks to it through a
`RendezvousNetwork`, whose socket gives each other member of the room a virtual address and picks
the best path to it. The layers above send to those addresses, and never see the paths.
"""

from typing import TYPE_CHECKING

from replicast.rendezvous.hole_punching import RoomPath

if TYPE_CHECKING:
    from replicast.rendezvous.service import Rendezvous, RendezvousStats
else:

    def __getattr__(name: str) -> object:
        """Load the service, with its STUN, when it is first named. A game has no need of it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from replicast.rendezvous import service

        return getattr(service, name)


__all__ = ["Rendezvous", "RendezvousStats", "RoomPath"]
