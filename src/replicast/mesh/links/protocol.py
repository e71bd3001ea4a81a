"""What peers say about the mesh itself. A word is its place in `WORDS`, then its fields.

Words are reliable, and in order with all else that is. The list only ever grows at its end.
"""

from __future__ import annotations

from typing import Annotated, Final, NamedTuple

from replicast.nodes.shared.hello import MAX_NAME
from replicast.objects.fields import field
from replicast.schema.records import TaggedUnion

MAX_PEERS: Final = 64
MOST_PLAYERS: Final = 1 << 24  # over a mesh's life: a relayed datagram names a peer in three bytes

PlayerId = Annotated[int, field(min=0, max=MOST_PLAYERS - 1)]
Count = Annotated[int, field(min=0, max=1 << 60)]
Distance = Annotated[float, field(min=0, max=1e150)]


class PeerInfo(NamedTuple):
    """Who a peer is, and where the host sees it."""

    id: PlayerId
    name: Annotated[str, field(max_length=MAX_NAME)]
    key: bytes
    address: str
    account_hash: bytes = b""


class MeshSettings(NamedTuple):
    """The first host's settings, which hold for as long as the mesh does."""

    tick_rate: Annotated[float, field(min=1e-3, max=1000)]
    timeout: Annotated[float, field(min=0.5, max=1e18)]
    max_players: Annotated[int, field(min=1, max=MAX_PEERS)]


# Joining


class Admitted(NamedTuple):
    """The host's welcome. `others` are where to knock if it fails before the join is done."""

    player: PlayerId
    host: PeerInfo
    constitution: MeshSettings
    others: tuple[str, ...]
    schema: bytes
    account_proof: bytes = b""


class Introduction(NamedTuple):
    card: PeerInfo


class PeersToLink(NamedTuple):
    """It is the joiner's turn, and these are the peers to link with."""

    cards: tuple[PeerInfo, ...]


class Linked(NamedTuple):
    """The joiner has a link to each of them."""


# From the host


class NewTerm(NamedTuple):
    """The sender is the host of `term`. Its frames follow, in that term's lane."""

    term: Count
    tick: Count
    members: tuple[PlayerId, ...]  # with any that are about to be `PeerLeft`
    graves: tuple[tuple[int, int], ...]  # an id and its fate


class JoinableChanged(NamedTuple):
    joinable: bool


class PeerLeft(NamedTuple):
    """With `recall`, the host waits for `DepartedState`."""

    player: PlayerId
    recall: bool


class DirectGrant(NamedTuple):
    """Which of its objects an owner is to send to one viewer, and under which epoch."""

    viewer: PlayerId
    whole: bool  # whether any that are not listed are revoked
    granted: tuple[tuple[int, Count], ...]
    revoked: tuple[int, ...]


class PlayerInterest(NamedTuple):
    """The host's settings for what a player sees, for that player to pass to the next host."""

    viewpoints: tuple[tuple[int, Distance, Distance], ...] | None  # an id, a radius, a margin
    groups: bytes
    budget: Annotated[float, field(min=0, max=1e18)]  # 0 for none


class StableTick(NamedTuple):
    """Everybody has every frame up to this tick."""

    tick: Count


class HandoverRequest(NamedTuple):
    """The host is about to hand over: send it nothing more."""


class HandoverCommit(NamedTuple):
    heir: PlayerId


# To the host, or to the peer that is to be it


class HandoverReady(NamedTuple):
    """The sender's last frame of this term has gone."""


class HeldObjects(NamedTuple):
    """Objects as one peer holds them: an image for each set of fields that is equally new."""

    snapshots: tuple[bytes, ...]  # packed together, and cut into pieces
    stamps: tuple[Count, ...]
    terms: tuple[bytes, ...]


class DepartedState(NamedTuple):
    player: PlayerId
    estate: HeldObjects


class Nomination(NamedTuple):
    """The sender takes the receiver for the next host, and this is all that it knows."""

    term: Count
    tick: Count  # beyond all that it has sent or heard
    frame_tick: Count  # of the last frame that it had from a host
    last_player: PlayerId
    players: tuple[tuple[PlayerId, Annotated[str, field(max_length=MAX_NAME)]], ...]
    joinable: bool
    prospect: PlayerInterest
    last_made: int  # the id of its last spawn
    proposed: tuple[int, ...]  # its spawns that no host has answered
    graves: tuple[tuple[int, int], ...]
    destroyed_keys: tuple[str, ...]
    estate: HeldObjects
    account_proof: bytes = b""


class NominationWithdrawn(NamedTuple):
    """The sender has a host after all."""


# Between any two


class ReachablePeers(NamedTuple):
    """The peers whose datagrams reach the sender with no relay."""

    players: tuple[PlayerId, ...]


class ObjectVisibility(NamedTuple):
    """Who may see an object. It rides with the object, so no host has one without the other."""

    groups: bytes
    tie: int
    priority: Annotated[float, field(min=1e-300, max=1e300)]
    pins: tuple[tuple[PlayerId, bool], ...]


WORDS: Final = (
    *(
        Admitted,
        Introduction,
        PeersToLink,
        Linked,
        NewTerm,
        JoinableChanged,
        PeerLeft,
        DirectGrant,
        PlayerInterest,
        StableTick,
    ),
    *(
        HandoverRequest,
        HandoverCommit,
        HandoverReady,
        DepartedState,
        Nomination,
        NominationWithdrawn,
        ReachablePeers,
        ObjectVisibility,
    ),
)

_FAMILY: Final = TaggedUnion(*WORDS, shift=2)
pack_word: Final = _FAMILY.pack
unpack_word: Final = _FAMILY.unpack
