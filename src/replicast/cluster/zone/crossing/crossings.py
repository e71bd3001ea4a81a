"""Gives a player's next zone their view's digests, their use of quotas, and their late replies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final

from replicast.cluster.zone.crossing.messages import LateAnswer, PlayerCrossing
from replicast.cluster.zone.crossing.quotas import restore_use, withdraw_use
from replicast.cluster.zone.manager import ZoneManager
from replicast.cluster.zone.players import ZonePlayer, ZonePlayers, zone_player
from replicast.kernel.tables.entity import Entity
from replicast.replication import notes
from replicast.replication.retained import FormerView, ViewDigests, describe_view

ARRIVAL_TIME: Final = 60.0  # seconds for which a player who was announced is expected
ANSWER_HOPS: Final = 64  # zones through which a reply follows its player
LAST_ANSWERS: Final = 1.0  # seconds that a departed player's replies are awaited, at least


@dataclass(slots=True)
class _ExpectedPlayer:
    """What has come for a player whose handoff has not been unpacked yet."""

    crossing: PlayerCrossing
    view: FormerView | None
    until: float
    answers: list[LateAnswer] = field(default_factory=list)


class Crossings:
    """Sends and receives what follows players. `tell` sends a message to the zone of that name."""

    def __init__(
        self, host: ZoneManager, players: ZonePlayers, tell: Callable[[str, tuple[Any, ...]], None]
    ) -> None:
        self._host = host
        self._players = players
        self._tell = tell
        self._expected: dict[int, _ExpectedPlayer] = {}
        self._departed: dict[ZonePlayer, float] = {}  # with when their last call must have ended

    def depart(self, hosted: ZonePlayer, leaving: list[Entity]) -> None:
        """Announce a player to their next zone. Call it after their session has been saved."""
        host = self._host
        crossing = PlayerCrossing(
            hosted.player.id,
            hosted.session_id,
            hosted.session.sender.frames,
            host.world_state.name,
            _view_of(hosted),
            withdraw_use(host, hosted, leaving),
        )
        self._tell(hosted.last_zone, crossing)
        last_call, _ = max(host.calls.deadlines, default=(host.network.now, 0))
        self._departed[hosted] = last_call + LAST_ANSWERS

    def arrive(self, hosted: ZonePlayer) -> None:
        """Apply what has come for a player, now that they and their objects are here."""
        if (expected := self._expected.pop(hosted.player.id, None)) is None:
            return
        crossing, sender = expected.crossing, hosted.session.sender
        restore_use(self._host, hosted, crossing.use)
        if (crossing.session, crossing.frames) == (hosted.session_id, sender.frames):
            sender.former_view = expected.view
        for late in expected.answers:
            self._deliver(late)

    def hear(self, message: PlayerCrossing | LateAnswer) -> None:
        """Take another zone's message. Raise Malformed if it cannot be read."""
        if isinstance(message, LateAnswer):
            self._deliver(message)
            return
        world_state, view = self._host.world_state, None
        if message.view is not None and message.world == world_state.name:
            view = FormerView(world_state, message.view)
        until = self._host.network.now + ARRIVAL_TIME
        self._expected[message.player] = _ExpectedPlayer(message, view, until)

    def poll(self, now: float) -> None:
        """Send on the replies that this tick has written to players who have left."""
        self._expected = {id: each for id, each in self._expected.items() if now < each.until}
        for hosted, until in list(self._departed.items()):
            sender = hosted.session.sender
            queued, sender.queued_notes = sender.queued_notes, []
            for each in queued:
                if notes.type_of(each.note) is notes.Answer:
                    answer = notes.unpack_note(each.note)
                    late = LateAnswer(hosted.player.id, hosted.session_id, answer, 0)
                    self._deliver(late, hosted.last_zone)
            if now > until:
                del self._departed[hosted]

    def _deliver(self, late: LateAnswer, went_to: str = "") -> None:
        hosted = zone_player(self._players.player(late.player))
        if not hosted.gone:
            if hosted.session_id == late.session:
                hosted.session.sender.post(late.answer)
        elif late.player in self._expected:
            self._expected[late.player].answers.append(late)
        elif (zone := hosted.last_zone or went_to) and 0 <= late.hops < ANSWER_HOPS:
            self._tell(zone, late._replace(hops=late.hops + 1))


def _view_of(hosted: ZonePlayer) -> ViewDigests | None:
    sender = hosted.session.sender
    if hosted.wants_world or hosted.agreement.converts_fields:  # conversion needs whole values
        return None
    if sender.former_view is not None:  # they leave before this zone has sent them anything
        return sender.former_view.described
    view = sender.view
    return None if view is None else describe_view(view, sender.large, hosted.session_id)
