"""The table of the mesh's members and their statuses in the match."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import PendingPlayer, PlayerSlot
from replicast.lockstep.sync.protocol import InputPacket, MatchPhase, Note, PeerStatus, pack_note
from replicast.lockstep.sync.signed_inputs import is_signed
from replicast.objects.events import Event, Violation
from replicast.objects.player import Player


class MatchPeers:
    """Tracks each member's `PeerStatus`, publishes this peer's own, and sends notes.

    `transmit(player, data, reliable)` sends bytes, and returns False if there is no link to that
    player.
    """

    def __init__(
        self,
        members: dict[int, Player],
        generation: int,
        ticket: bytes,
        fingerprint: bytes,
        spectator: bool,
        commitment: bytes,
        transmit: Callable[[Player, bytes, bool], bool],
        dispatch: Callable[[Event], None],
    ) -> None:
        self.key = Ed25519PrivateKey.from_private_bytes(ticket)
        self.members = members  # by id; includes this peer once it is in the mesh
        self.statuses: dict[int, PeerStatus] = {}
        self.id = 0
        self.bytes_sent = 0
        public = self.key.public_key().public_bytes_raw()
        self.status = PeerStatus(
            generation, fingerprint, public, b"", spectator, MatchPhase.WAITING, b"", commitment
        )
        self._transmit = transmit
        self._dispatch = dispatch
        self._uninformed: list[int] = []
        self._latest = 0  # the highest id that has been in the mesh

    def identify(self, id: int) -> None:
        """Take the id that the mesh gave this peer, and sign the proof that it holds its key."""
        self.id = id
        proof = self.key.sign(_proof_text(id, self.status))
        self.status = self.statuses[id] = self.status._replace(proof=proof)

    def refresh(self, players: Sequence[Player]) -> None:
        """Send our status to new members of the mesh, and forget those that have left."""
        if list(players) != list(self.members.values()):
            former = dict(self.members)
            self.members.clear()
            self.members.update({player.id: player for player in players})
            self._latest = max([self._latest, *self.members])
            for id in former.keys() - self.members.keys():
                self.statuses.pop(id, None)
            self._uninformed += [id for id in self.members if id not in former]
        if self._uninformed:
            self._uninformed = [id for id in self._uninformed if not self.send(id, self.status)]

    def set_phase(self, phase: MatchPhase, match: bytes | None = None) -> None:
        """Change this peer's phase, and optionally its match id, and tell every member."""
        status = self.status._replace(phase=phase, match=match or self.status.match)
        if status != self.status:
            self.status = self.statuses[self.id] = status
            self.send_all(status)

    def receive(self, sender: int, status: PeerStatus) -> None:
        """Store another peer's status.

        Raises `Malformed` if its proof is false or it contradicts an earlier status.
        """
        former = self.statuses.get(sender)
        if former is not None and former.generation >= status.generation:
            moved = former.match and former.match != status.match
            if former[:5] != status[:5] or former.phase is MatchPhase.GONE or moved:
                raise Malformed("a greeting that goes back on an earlier one")
        elif is_signed(status.key, status.proof, _proof_text(sender, status)):
            self.send(sender, self.status)  # it missed our last status if it had no `Match` then
        else:
            raise Malformed("a key that is not theirs")
        self.statuses[sender] = status

    def in_phase(self, *phases: MatchPhase) -> list[int]:
        """Return the ids of the members in one of these phases of our match, in joining order."""
        return [
            id
            for id in self.members
            if (status := self.statuses.get(id))
            and status.phase in phases
            and status.fingerprint == self.status.fingerprint
            and self.status.match in (status.match, b"")
        ]

    def applicant(self, id: int) -> PendingPlayer:
        """Return the identity with which a member would hold a slot."""
        status = self.statuses[id]
        return PendingPlayer(id, status.generation, status.key, self.members[id].name)

    def is_ours(self, slot: PlayerSlot) -> bool:
        """Return whether this peer's current `Match` holds the slot."""
        return slot.holder[:3] == (self.id, self.status.generation, self.status.key)

    def has_greeted(self, slot: PlayerSlot) -> bool:
        """Return whether a status has arrived from the `Match` that holds the slot."""
        status = self.statuses.get(slot.holder.peer)
        return status is not None and status.generation >= slot.holder.generation

    def has_gone(self, slot: PlayerSlot) -> bool:
        """Return whether a slot's holder has left the match.

        Once true, this stays true, and every peer eventually agrees.
        """
        holder = slot.holder
        if holder.peer not in self.members:
            # Ids only rise, so a higher id is a peer that we have not seen yet.
            return holder.peer <= self._latest
        status = self.statuses.get(holder.peer)
        if status is None or status.generation != holder.generation:
            return status is not None and status.generation > holder.generation
        return status.phase is MatchPhase.GONE or status.match not in (b"", self.status.match)

    def send(self, to: int, note: Note) -> bool:
        """Send a note to one member.

        Return False if it was not sent because there is no link to that member yet.
        """
        if to == self.id or to not in self.members:
            return True
        data = pack_note(self.status.match, note)
        sent = self._transmit(self.members[to], data, not isinstance(note, InputPacket))
        self.bytes_sent += len(data) * sent
        return sent

    def send_all(self, note: Note) -> None:
        """Send a note to every other member."""
        for id in self.members:
            self.send(id, note)

    def report_violation(self, player: Player | None, detail: str) -> None:
        """Dispatch a `Violation` event about a player, unless the player is None."""
        if player is not None:
            self._dispatch(Violation(player, detail))


def _proof_text(id: int, status: PeerStatus) -> bytes:
    return b"replicast key %d %d " % (id, status.generation) + status.fingerprint
