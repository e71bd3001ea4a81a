"""Connects a match to its peer. No other file in lockstep uses the mesh's internals."""

from __future__ import annotations

import os
from typing import Final
from weakref import WeakKeyDictionary

from replicast.kernel.bits import Malformed
from replicast.link import Cause
from replicast.lockstep.simulation.match_file import MatchWriter
from replicast.lockstep.simulation.stepper import Stepper
from replicast.lockstep.simulation.turns import (
    MOST_SLOTS,
    JoinSnapshot,
    MatchRoster,
    MatchSettings,
    PlayerSlot,
)
from replicast.lockstep.sync.discovery import MatchDiscovery, commitment_to
from replicast.lockstep.sync.outbox import Outbox
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import (
    UNDER_WAY,
    MatchPhase,
    Note,
    PeerStatus,
    Turns,
    tag_of,
    unpack_note,
)
from replicast.lockstep.sync.session import LocalOptions, MatchSession
from replicast.lockstep.sync.spectators import WINDOW, SpectatorClient
from replicast.mesh.peer import Peer
from replicast.objects.events import Disconnected, Ready, Reason
from replicast.objects.player import Player
from replicast.objects.schema import Schema
from replicast.system import NetworkBackend

# Seconds that a newcomer waits to hear from another player, after all that it knew of have left.
PATIENCE: Final = 5.0
# The number of matches that each peer has had.
_GENERATIONS: Final[WeakKeyDictionary[Peer, int]] = WeakKeyDictionary()


def schema_and_network(peer: Peer) -> tuple[Schema, NetworkBackend]:
    """Return the schema and the network backend that a peer was created with."""
    return peer._manager.schema, peer._network


class MeshAdapter:
    """The mesh extension that runs a match.

    It finds or starts the match, and then passes notes to the session. It keeps `members` up to
    date with the players in the mesh.
    """

    def __init__(
        self,
        peer: Peer,
        stepper: Stepper,
        members: dict[int, Player],
        options: LocalOptions,
        settings: MatchSettings,
    ) -> None:
        """`settings` are those of the match that this peer would start, apart from the seed."""
        generation = _GENERATIONS[peer] = _GENERATIONS.get(peer, 0) + 1
        identity = generation, options.ticket, stepper.fingerprint, options.spectator
        commitment = commitment_to(settings.id)
        self._dispatcher = stepper.manager.dispatcher
        self.peers = MatchPeers(
            members, *identity, commitment, self._transmit, self._dispatcher.dispatch
        )
        self.outbox = Outbox(stepper.commands)
        self.session: MatchSession | None = None
        self.closed = False
        self._recorder: MatchWriter | None = None
        self._peer = peer
        self._stepper = stepper
        self._options = options
        self._spectator_client = SpectatorClient(self.peers)
        self._inbox: list[tuple[Player, bytes]] = []
        self._settings = settings
        self._give_up_at = 0.0
        self._updating = False
        stepper.manager.player_id = -1  # nothing is `mine` until this peer has a slot
        self._discovery = MatchDiscovery(self.peers, peer._attach(self), peer.is_host)

    def record(self, path: str | os.PathLike[str]) -> None:
        """Save the match in a new file.

        If the file cannot be created, close the match and raise.
        """
        try:
            self._recorder = MatchWriter(path)
        except BaseException:
            self.close()
            raise

    # Starting

    @property
    def lobby(self) -> list[Player]:
        """The players who have slots or, before the start, the peers who are waiting to play."""
        peers = self.peers
        if self.session is not None:
            slots = self.session.history.roster.slots
            return [self._stepper.manager.all_players[slot.player] for slot in slots]
        self._refresh()
        waiting = peers.in_phase(MatchPhase.WAITING)
        return [peers.members[id] for id in waiting if not peers.statuses[id].spectator]

    def start(self, seed: int, now: float) -> None:
        """Start a match with the players in the lobby."""
        players, settings = self.lobby, self._settings._replace(seed=seed)
        if self.peers.status.match or self._discovery.offer():
            raise RuntimeError("the match has already started")
        if not 0 < len(players) <= MOST_SLOTS:
            raise RuntimeError(f"a match has 1 to {MOST_SLOTS} players, not {len(players)}")
        slots = [PlayerSlot.of(self.peers.applicant(p.id), n, 0) for n, p in enumerate(players)]
        self.peers.status = self.peers.status._replace(match=settings.id)
        self._discovery.update(self._peer.host.id)
        self._open(JoinSnapshot(settings, MatchRoster(0, tuple(slots)), ()), now)

    def _look_for_match(self) -> None:
        peers, offer = self.peers, self._discovery.offer()
        if offer is not None and offer.fingerprint != peers.status.fingerprint:
            self._fail("the match is played with another version of the game", Cause.SCHEMA)
        elif offer is not None:
            peers.set_phase(MatchPhase.WAITING, offer.match)

    def _open(self, snapshot: JoinSnapshot, now: float) -> None:
        self._stepper.open(snapshot)
        if self.session is None:
            parts = self.peers, self._stepper, self.outbox, self._options
            self.session = MatchSession(*parts, snapshot, self._recorder, now)
            phase = MatchPhase.PLAYING if self.session.playing else MatchPhase.WATCHING
            self.peers.set_phase(phase)
        else:
            self.session.jump(snapshot)
        self._dispatcher.dispatch(Ready())

    # Traffic and updates

    def _transmit(self, player: Player, data: bytes, reliable: bool) -> bool:
        return self._peer._transmit(player, data, reliable)

    def _refresh(self) -> None:
        if not self.peers.id and self._peer.ready:
            self.peers.identify(self._peer.player.id)
        if self.peers.id:
            self.peers.refresh(self._peer.players)
        if self.peers.id and not self.closed:
            away = (player.id for player in self._peer.players if self._peer.is_away(player))
            self._discovery.update(self._peer.host.id, away)

    def receive(self, player: Player, data: bytes) -> None:
        """Queue a note from another peer until the next update."""
        self._inbox.append((player, data))

    def update(self, now: float) -> None:
        """Handle the queued notes, advance the match, and raise any errors from the game's
        handlers.
        """
        inbox, self._inbox = self._inbox, []
        self._updating = True
        try:
            self._refresh()
            if self.peers.id:
                self._update(inbox, now)
            self._dispatcher.drain()
        finally:
            self._updating = False
        if self.closed:
            self._shut_down()
        if self._dispatcher.errors:
            self._dispatcher.raise_errors()

    def _update(self, inbox: list[tuple[Player, bytes]], now: float) -> None:
        peers = self.peers
        if self.session is not None:
            self.session.exchange.review()  # so that notes from departed players are ignored
        for player, data in inbox:
            try:
                self._take(player.id, *unpack_note(data), now)
            except Malformed as error:
                peers.report_violation(player, str(error))
        if not peers.status.match:
            self._look_for_match()
        if peers.status.match and not (self.session and self.session.playing):
            self._follow(now)
        if self.session is not None and not self.closed:
            self.session.update(now, self._spectator_client.source)

    def _take(self, sender: int, tag: bytes, note: Note, now: float) -> None:
        peers, session = self.peers, self.session
        if isinstance(note, PeerStatus):
            peers.receive(sender, note)
        elif not peers.status.match or tag != tag_of(peers.status.match):
            return
        elif not isinstance(note, JoinSnapshot | Turns):
            if session is not None:
                session.receive(sender, note, now)
        elif sender == self._spectator_client.source and not (session and session.playing):
            self._spectator_client.heard(now)
            if isinstance(note, JoinSnapshot):
                self._take_snapshot(note, now)
            elif session is not None:
                session.follow(note)

    def _take_snapshot(self, snapshot: JoinSnapshot, now: float) -> None:
        if self.session is not None and snapshot.roster.turn <= self.session.history.confirmed:
            return
        try:
            if snapshot.settings.id != self.peers.status.match:
                raise Malformed("it is of another match")
            self._open(snapshot, now)
        except Malformed as error:
            self._fail(f"the match's snapshot cannot be used: {error}", Cause.PROTOCOL)

    def _follow(self, now: float) -> None:
        peers, session, stepper = self.peers, self.session, self._stepper
        if session is None:
            self._spectator_client.ask(None, 0, now)
            if peers.in_phase(*UNDER_WAY):
                self._give_up_at = now + PATIENCE
            abandoned = now >= self._give_up_at
        else:
            confirmed, window = session.history.confirmed, stepper.settings.turns_in(WINDOW)
            if confirmed - stepper.turn < window:
                self._spectator_client.ask(confirmed, window, now)
            slots = session.history.roster.playing(confirmed)
            abandoned = session.runner.blocked and all(map(peers.has_gone, slots))
            abandoned &= self._spectator_client.source is None and session.history.halt is None
        if abandoned:
            self._fail("every player has left the match", Cause.CLOSED)

    # Ending

    def _fail(self, text: str, cause: Cause) -> None:
        if not self.closed:
            self._dispatcher.dispatch(Disconnected(Reason(text, cause)))
            self.close()

    def close(self) -> None:
        """Leave the match. If a handler calls this, it takes effect when the update ends."""
        was_closed, self.closed = self.closed, True
        if not was_closed and not self._updating:
            self._shut_down()

    def _shut_down(self) -> None:
        if self.session is not None and self.session.exchange.slot is not None:
            self.session.exchange.send_last()
        if self.peers.id:
            self.peers.set_phase(MatchPhase.GONE)
        self._peer._detach()
        if self._recorder is not None:
            self._recorder.close()
