"""The control messages, with which peers manage the mesh itself.

A control message is encoded as its index in `CONTROL_MESSAGES`, then its fields, so new ones go at
the end of that list. They are reliable, and ordered with all other reliable data on the link.
"""

from __future__ import annotations

from typing import Annotated, Final, NamedTuple

from replicast.mesh.links.multiplexing import FIRST_TERM
from replicast.nodes.shared.hello import MAX_NAME
from replicast.objects.fields import field
from replicast.schema.records import TaggedUnion

MAX_PEERS: Final = 64
MAX_COUNT: Final = 1 << 60
MOST_PLAYERS: Final = 1 << 24  # in a mesh's lifetime; a relay header has three bytes for an id

# A follower refuses a joiner with this text, and the host's address and key after them.
HOST_IS_AT, WITH_KEY = "the host is at ", ", with the key "

PlayerId = Annotated[int, field(min=0, max=MOST_PLAYERS - 1)]
Count = Annotated[int, field(min=0, max=MAX_COUNT)]
Distance = Annotated[float, field(min=0, max=1e150)]


class PeerInfo(NamedTuple):
    """Identifies a peer, and gives its address as the host sees it."""

    id: PlayerId
    name: Annotated[str, field(max_length=MAX_NAME)]
    key: bytes
    address: str
    account_hash: bytes = b""


class MeshSettings(NamedTuple):
    """The first host's settings, which every later host keeps."""

    tick_rate: Annotated[float, field(min=1e-3, max=1000)]
    timeout: Annotated[float, field(min=0.5, max=1e18)]
    max_players: Annotated[int, field(min=1, max=MAX_PEERS)]
    max_weight: Count
    grace: Annotated[float, field(min=0, max=1e9)]


# Joining


class Admitted(NamedTuple):
    """The host's reply to a joiner that it accepts.

    `others` are the addresses to try if the host fails before the join is complete.
    """

    player: PlayerId
    host: PeerInfo
    settings: MeshSettings
    others: tuple[str, ...]
    schema: bytes
    account_proof: bytes = b""


class Introduction(NamedTuple):
    """Tells a member about a joiner, so that the member will accept a link from it."""

    info: PeerInfo


class PeersToLink(NamedTuple):
    """Tells a joiner that its turn has come, and which peers to link with."""

    infos: tuple[PeerInfo, ...]


class Linked(NamedTuple):
    """Tells the host that the joiner has a link to every peer in `PeersToLink`."""


# From the host


class NewTerm(NamedTuple):
    """Says that the sender is the host of `term`. Its frames follow on the sublink `tag`.

    Only a peer that returns from an absence is sent `infos`, which has every follower. The
    download then replaces all that it holds.
    """

    term: Count
    tick: Count
    members: tuple[PlayerId, ...]  # including any for which a `PeerLeft` will follow
    tombstones: tuple[tuple[int, int], ...]  # an object id and a despawn reason
    tag: Annotated[int, field(min=FIRST_TERM, max=255)] = FIRST_TERM
    infos: tuple[PeerInfo, ...] = ()
    intact: bool = True  # for `HostChanged`
    revived_keys: tuple[str, ...] = ()  # of the level objects whose despawn is undone
    changing_peer: tuple[PlayerId, ...] = ()  # players whose account's next login is awaited


class PeersAway(NamedTuple):
    """Lists the players who are in a grace period, and those of them who are not in this term."""

    away: tuple[PlayerId, ...]
    absent: tuple[PlayerId, ...]


class JoinableChanged(NamedTuple):
    """Tells the followers the value of `Peer.joinable`, so that the next host keeps it."""

    joinable: bool


class Announced(NamedTuple):
    """Tells the followers the value of the mesh's `Announcement`."""

    value: Annotated[bytes, field(max_length=64)]


class PeerLeft(NamedTuple):
    """Says that a peer has left. With `wants_state`, the host waits for a `DepartedState`."""

    player: PlayerId
    wants_state: bool


class Replaced(NamedTuple):
    """Tells a peer that its account has logged in again. Unlike a close, it outlasts an outage."""


class DirectGrant(NamedTuple):
    """Tells an owner which objects to send directly to one viewer, and under which epochs."""

    viewer: PlayerId
    whole: bool  # whether any that are not listed are revoked
    granted: tuple[tuple[int, Count], ...]
    revoked: tuple[int, ...]


class PlayerInterest(NamedTuple):
    """The host's settings for what a player sees. The player passes them to the next host."""

    viewpoints: tuple[tuple[int, Distance, Distance], ...] | None  # an id, a radius, a margin
    groups: bytes
    budget: Annotated[float, field(min=0, max=1e18)]  # 0 for none
    tick: Count = 0  # when the host sent it


class GroupsRevoked(NamedTuple):
    """Says that a player lost a group at `tick`, so an older `PlayerInterest` shows too much."""

    player: PlayerId
    tick: Count


class VisibilityRecord(NamedTuple):
    """Holds one object's packed `ObjectVisibility`, apart from the object."""

    id: int
    key: str | None  # of a level object
    visibility: bytes


class VisibilityChanged(NamedTuple):
    """Gives the new visibility of objects that the receiver holds or places, even if they go."""

    records: tuple[VisibilityRecord, ...]


class StableTick(NamedTuple):
    """Says that every peer has every frame up to `tick`, so older tombstones can go."""

    tick: Count


class HandoverRequest(NamedTuple):
    """Asks the followers to stop sending to the host, which is about to hand over."""


class HandoverCommit(NamedTuple):
    """Ends the sender's term as the host, and names the player who is to succeed it."""

    successor: PlayerId


# To the host, or to the peer that is to be it


class HandoverReady(NamedTuple):
    """Answers `HandoverRequest`: the sender has sent its last frame of this term."""


class HeldObjects(NamedTuple):
    """One peer's copies of some objects, with how new each field is.

    An object has one snapshot for each set of its fields that share a stamp. Each snapshot has
    one entry in `stamps`, and one in `visibility`: a packed `ObjectVisibility`, or nothing.
    """

    snapshots: tuple[bytes, ...]  # packed together, and cut into pieces
    stamps: tuple[Count, ...]
    visibility: tuple[bytes, ...]


class DepartedState(NamedTuple):
    """Answers `PeerLeft` with the sender's copies of the departed player's objects."""

    player: PlayerId
    held: HeldObjects


class FinalValues(NamedTuple):
    """Gives the last values that an owner wrote to an object before it despawned the object."""

    id: int
    epoch: Count
    fields: tuple[tuple[str, bytes], ...]


class Nomination(NamedTuple):
    """Nominates the receiver as the next host, and gives it all the sender's state."""

    term: Count
    tick: Count  # later than any that it has sent or received
    frame_tick: Count  # the tick of its last frame from a host
    last_player: PlayerId
    players: tuple[tuple[PlayerId, Annotated[str, field(max_length=MAX_NAME)]], ...]
    joinable: bool
    interest: PlayerInterest
    last_made: int  # the id of its last spawn
    proposed: tuple[int, ...]  # its spawns that no host has answered
    tombstones: tuple[tuple[int, int], ...]
    destroyed_keys: tuple[str, ...]
    held: HeldObjects
    account_proof: bytes = b""
    visibility: tuple[VisibilityRecord, ...] = ()
    revocations: tuple[GroupsRevoked, ...] = ()
    proofs: tuple[tuple[PlayerId, bytes], ...] = ()  # of the others' accounts, from a former host
    despawned: tuple[FinalValues, ...] = ()  # its own despawns, among the `tombstones`
    backup_keys: tuple[bytes, ...] = ()  # those that open the receiver's backup
    offline: tuple[tuple[str, bytes], ...] = ()  # the records of accounts, from a former host


class NominationWithdrawn(NamedTuple):
    """Cancels the sender's `Nomination`, or tells the host that the sender has given up on it."""


class Relinked(NamedTuple):
    """Tells the host that the sender has a new link to a peer, which needs its direct grants."""

    player: PlayerId


# Between any two


class ReachablePeers(NamedTuple):
    """Lists the peers whose datagrams reach the sender directly, for relay routing."""

    players: tuple[PlayerId, ...]


class Standing(NamedTuple):
    """Says which term the sender is in. Each peer tells all the others whenever it changes."""

    term: Count = 0
    host: PlayerId = 0
    live: bool = True  # whether it still follows that host, or is it
    outdated: bool = False  # whether it knows that the game has gone on without it
    isolated: bool = False  # whether it hears nobody
    absent: tuple[PlayerId, ...] = ()  # the peers that its term goes on without
    unlinked: tuple[PlayerId, ...] = ()  # the peers that are away, and that it has no link to


class ObjectVisibility(NamedTuple):
    """Says who may see an object. It is sent with the object, so a new host gets both."""

    groups: bytes
    tie: int
    priority: Annotated[float, field(min=1e-300, max=1e300)]
    pins: tuple[tuple[PlayerId, bool], ...]
    passed: tuple[PlayerId, ...] | None = None  # whom its rules let see it, if it has any
    tick: Count = 0  # when it last changed
    container: int = 0  # the id of what it is in, or its own if that is not known


# Backups, from the host


class BackupKeys(NamedTuple):
    """Names the standbys, and gives the keys to the backup of each that is not the receiver."""

    standbys: tuple[PlayerId, ...]
    keys: tuple[tuple[PlayerId, tuple[bytes, ...]], ...]


class BackupRestart(NamedTuple):
    """Tells a standby that the next pieces begin a new backup."""


class BackupPiece(NamedTuple):
    """Carries one slice of a cut to a standby."""

    data: bytes
    sealed: bool
    begins_pass: bool
    ends_cut: bool
    ends_pass: bool


CONTROL_MESSAGES: Final = (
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
        Announced,
        VisibilityChanged,
        GroupsRevoked,
    ),
    *(PeersAway, Relinked, Standing),
    *(FinalValues, BackupKeys, BackupRestart, BackupPiece),
    Replaced,
)

_UNION: Final = TaggedUnion(*CONTROL_MESSAGES, shift=2)
pack_control: Final = _UNION.pack
unpack_control: Final = _UNION.unpack
