"""The part of a match that its peer carries: it finds the game, and hands notes to the session."""

from __future__ import annotations

from replicast.kernel.bits import Malformed
from replicast.link import Cause
from replicast.lockstep.simulation.match_file import MatchWriter
from replicast.lockstep.simulation.stepper import Stepper
from replicast.lockstep.simulation.turns import (
    MOST_SEATS,
    JoinSnapshot,
    MatchRoster,
    MatchSettings,
    PlayerSlot,
)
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


class MeshAdapter:
    def __init__(
        self, peer: Peer, engine: Stepper, ticket: bytes, spectator: bool, choices: LocalOptions
    ) -> None:
        self._dispatcher = engine.keeper.dispatcher
        self.party = MatchPeers(
            peer, ticket, engine.fingerprint, spectator, self._dispatcher.dispatch
        )
        self.outbox = Outbox(engine.commands)
        self.session: MatchSession | None = None
        self.recorder: MatchWriter | None = None
        self.closed = False
        self._engine = engine
        self._choices = choices
        self._follower = SpectatorClient(self.party)
        self._inbox: list[tuple[Player, bytes]] = []
        self._first_host: Player | None = None
        self._updating = False
        engine.keeper.player_id = -1  # until it has a seat, nothing is `mine`
        engine.known = lambda id: self.party.members.get(id)
        peer._attach(self)

    # Starting

    @property
    def lobby(self) -> list[Player]:
        party = self.party
        if self.session is not None:
            return [self._engine.keeper.cast[s.player] for s in self.session.ledger.standing.seats]
        party.refresh()
        return [
            party.members[id]
            for id in party.at(MatchPhase.WAITING)
            if not party.hellos[id].spectator
        ]

    def start(self, terms: MatchSettings) -> None:
        players = self.lobby
        if self.party.hello.match or self._offer():
            raise RuntimeError("the match has already started")
        if not 0 < len(players) <= MOST_SEATS:
            raise RuntimeError(f"a match has 1 to {MOST_SEATS} players, not {len(players)}")
        seats = [PlayerSlot.of(self.party.applicant(p.id), n, 0) for n, p in enumerate(players)]
        self.party.hello = self.party.hello._replace(match=terms.id)
        self._open(
            JoinSnapshot(terms, MatchRoster(0, tuple(seats)), ()), self.party.peer._network.now
        )

    def _offer(self) -> PeerStatus | None:
        """The match to join: the host's, or another's if the host that started it has gone."""
        party, host = self.party, self.party.peer.host
        self._first_host = self._first_host or host
        theirs = party.hellos.get(host.id)
        trusted = (
            host is self._first_host and theirs is not None and theirs.stage is not MatchPhase.GONE
        )
        offers = [h for h in party.hellos.values() if h.stage in UNDER_WAY and h.match]
        return theirs if theirs in offers else None if trusted else next(iter(offers), None)

    def _look_for_match(self) -> None:
        party, offer = self.party, self._offer()
        if offer is not None and offer.fingerprint != party.hello.fingerprint:
            self._fail("the match is played with another version of the game", Cause.SCHEMA)
        elif offer is not None:
            party.become(MatchPhase.WAITING, offer.match)

    def _open(self, opening: JoinSnapshot, now: float) -> None:
        self._engine.open(opening)
        if self.session is None:
            parts = self.party, self._engine, self.outbox, self._choices
            self.session = MatchSession(*parts, opening, self.recorder, now)
            self.party.become(MatchPhase.PLAYING if self.session.playing else MatchPhase.WATCHING)
        else:
            self.session.jump(opening)
        self._dispatcher.dispatch(Ready())

    # The peer's side

    def receive(self, player: Player, data: bytes) -> None:
        self._inbox.append((player, data))

    def update(self, now: float) -> None:
        inbox, self._inbox = self._inbox, []
        self._updating = True
        try:
            self.party.refresh()
            if self.party.id:
                self._update(inbox, now)
            self._dispatcher.drain()
        finally:
            self._updating = False
        if self.closed:
            self._shut_down()
        if self._dispatcher.errors:
            self._dispatcher.raise_errors()

    def _update(self, inbox: list[tuple[Player, bytes]], now: float) -> None:
        party = self.party
        if self.session is not None:
            self.session.exchange.review()  # nothing more is taken from those who have gone
        for player, data in inbox:
            try:
                self._take(player.id, *unpack_note(data), now)
            except Malformed as error:
                party.blame(player, str(error))
        if not party.hello.match:
            self._look_for_match()
        if party.hello.match and not (self.session and self.session.playing):
            self._follow(now)
        if self.session is not None and not self.closed:
            self.session.update(now, self._follower.source)

    def _take(self, sender: int, tag: bytes, note: Note, now: float) -> None:
        party, session = self.party, self.session
        if isinstance(note, PeerStatus):
            party.hear(sender, note)
        elif not party.hello.match or tag != tag_of(party.hello.match):
            return
        elif not isinstance(note, JoinSnapshot | Turns):
            if session is not None:
                session.receive(sender, note, now)
        elif sender == self._follower.source and not (session and session.playing):
            self._follower.heard(now)
            if isinstance(note, JoinSnapshot):
                self._take_opening(note, now)
            elif session is not None:
                session.follow(note)

    def _take_opening(self, opening: JoinSnapshot, now: float) -> None:
        if self.session is not None and opening.standing.turn <= self.session.ledger.confirmed:
            return
        try:
            if opening.terms.id != self.party.hello.match:
                raise Malformed("it is of another match")
            self._open(opening, now)
        except Malformed as error:
            self._fail(f"the match's snapshot cannot be used: {error}", Cause.PROTOCOL)

    def _follow(self, now: float) -> None:
        party, session, engine = self.party, self.session, self._engine
        if session is None:
            self._follower.ask(None, 0, now)
            deserted = not party.at(*UNDER_WAY)
        else:
            confirmed, window = session.ledger.confirmed, engine.terms.turns_in(WINDOW)
            if confirmed - engine.turn < window:
                self._follower.ask(confirmed, window, now)
            seats = session.ledger.standing.playing(confirmed)
            deserted = session.runner.blocked and all(map(party.has_gone, seats))
            deserted &= self._follower.source is None and session.ledger.halt is None
        if deserted:
            self._fail("every player has left the match", Cause.CLOSED)

    # Ending

    def _fail(self, text: str, cause: Cause) -> None:
        if not self.closed:
            self._dispatcher.dispatch(Disconnected(Reason(text, cause)))
            self.close()

    def close(self) -> None:
        """In a handler, it takes effect when the update is over."""
        was_closed, self.closed = self.closed, True
        if not was_closed and not self._updating:
            self._shut_down()

    def _shut_down(self) -> None:
        if self.session is not None and self.session.exchange.seat is not None:
            self.session.exchange.send_last()
        if self.party.id:
            self.party.become(MatchPhase.GONE)
        self.party.peer._detach()
        if self.recorder is not None:
            self.recorder.close()
