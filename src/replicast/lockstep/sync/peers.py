"""The mesh as a match sees it: who is there, what each says of itself, and who has gone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final
from weakref import WeakKeyDictionary

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import PendingPlayer, PlayerSlot
from replicast.lockstep.sync.protocol import InputPacket, MatchPhase, Note, PeerStatus, pack_note
from replicast.lockstep.sync.signed_inputs import is_signed
from replicast.mesh.peer import Peer
from replicast.objects.events import Event, Violation
from replicast.objects.player import Player

_EDITIONS: Final[WeakKeyDictionary[Peer, int]] = WeakKeyDictionary()  # of each peer's last match


class MatchPeers:
    def __init__(
        self,
        peer: Peer,
        ticket: bytes,
        fingerprint: bytes,
        spectator: bool,
        dispatch: Callable[[Event], None],
    ) -> None:
        self.peer = peer
        self.key = Ed25519PrivateKey.from_private_bytes(ticket)
        self.members: dict[int, Player] = {}  # with ourselves, once we are in the mesh
        self.hellos: dict[int, PeerStatus] = {}
        self.id = 0
        self.bytes_sent = 0
        edition = _EDITIONS[peer] = _EDITIONS.get(peer, 0) + 1
        public = self.key.public_key().public_bytes_raw()
        self.hello = PeerStatus(
            edition, fingerprint, public, b"", spectator, MatchPhase.WAITING, b""
        )
        self._dispatch = dispatch
        self._ungreeted: list[int] = []
        self._latest = 0  # the highest id that has been in the mesh

    def refresh(self) -> None:
        """Greet those who have joined the mesh, and forget those who have left it."""
        if not self.id:
            if not self.peer.ready:
                return
            self.id = self.peer.player.id
            self.hello = self.hello._replace(proof=self.key.sign(_oath(self.id, self.hello)))
            self.hellos[self.id] = self.hello
        players = list(self.peer.players)
        if players != list(self.members.values()):
            former, self.members = self.members, {player.id: player for player in players}
            self._latest = max([self._latest, *self.members])
            for id in former.keys() - self.members.keys():
                self.hellos.pop(id, None)
            self._ungreeted += [id for id in self.members if id not in former]
        if self._ungreeted:
            self._ungreeted = [id for id in self._ungreeted if not self.send(id, self.hello)]

    def become(self, stage: MatchPhase, match: bytes | None = None) -> None:
        hello = self.hello._replace(stage=stage, match=match or self.hello.match)
        if hello != self.hello:
            self.hello = self.hellos[self.id] = hello
            self.send_all(hello)

    def hear(self, sender: int, hello: PeerStatus) -> None:
        former = self.hellos.get(sender)
        if former is not None and former.edition >= hello.edition:
            moved = former.match and former.match != hello.match
            if former[:5] != hello[:5] or former.stage is MatchPhase.GONE or moved:
                raise Malformed("a greeting that goes back on an earlier one")
        elif is_signed(hello.key, hello.proof, _oath(sender, hello)):
            self.send(sender, self.hello)  # they may have had no match to hear the last with
        else:
            raise Malformed("a key that is not theirs")
        self.hellos[sender] = hello

    def at(self, *stages: MatchPhase) -> list[int]:
        """The members who are at one of these stages of our game, in the order they joined."""
        return [
            id
            for id in self.members
            if (hello := self.hellos.get(id))
            and hello.stage in stages
            and hello.fingerprint == self.hello.fingerprint
            and self.hello.match in (hello.match, b"")
        ]

    def applicant(self, id: int) -> PendingPlayer:
        return PendingPlayer(
            id, self.hellos[id].edition, self.hellos[id].key, self.members[id].name
        )

    def is_ours(self, seat: PlayerSlot) -> bool:
        return seat.holder[:3] == (self.id, self.hello.edition, self.hello.key)

    def has_gone(self, seat: PlayerSlot) -> bool:
        """Once true it stays so, and it comes to be true for everyone."""
        holder = seat.holder
        if holder.peer not in self.members:
            return holder.peer <= self._latest  # ids rise, so a higher one is only news to us
        hello = self.hellos.get(holder.peer)
        if hello is None or hello.edition != holder.edition:
            return hello is not None and hello.edition > holder.edition
        return hello.stage is MatchPhase.GONE or hello.match not in (b"", self.hello.match)

    def send(self, to: int, note: Note) -> bool:
        """False if it is for a member to whom we have no link yet, and so was not sent."""
        if to == self.id or to not in self.members:
            return True
        data = pack_note(self.hello.match, note)
        sent = self.peer._transmit(self.members[to], data, not isinstance(note, InputPacket))
        self.bytes_sent += len(data) * sent
        return sent

    def send_all(self, note: Note) -> None:
        for id in self.members:
            self.send(id, note)

    def blame(self, player: Player | None, detail: str) -> None:
        if player is not None:
            self._dispatch(Violation(player, detail))


def _oath(id: int, hello: PeerStatus) -> bytes:
    return b"replicast key %d %d " % (id, hello.edition) + hello.fingerprint
