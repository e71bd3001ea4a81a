"""Keeps the *standbys*, the two followers that are next in line to host, supplied with backups.

Each standby's backup is sealed with its own keys, which go to every other follower and come back in
their nominations. So a standby reads what is hidden from it only when it is elected.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.state import backup_format as layout
from replicast.mesh.state.backup_cuts import Cut, CutWriter
from replicast.mesh.state.backup_store import KEYS_KEPT
from replicast.mesh.state.saved_interest import interest_of
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.replication.world_state import WorldState
from replicast.storage.account_records import AccountRecords

MAX_BACKUP_RATE: Final = 64 << 10  # bytes a second to one standby
USUAL_RATE: Final = 4 << 10  # bytes a second, above which cuts are spaced further apart
LINE_SHARE: Final = 0.25  # of what a player's line carries, or of their budget if that is less
SHORTEST_INTERVALS: Final = (0.1, 0.5)  # seconds between cuts, for each standby
LONGEST_INTERVAL: Final = 2.0
BURST: Final = 0.125  # seconds of unused rate that can be saved up
IN_FLIGHT: Final = 32 << 10  # unacknowledged reliable bytes on a link, at which pieces wait
PASS_FLOOR: Final = 64 << 10  # bytes by which a log may outgrow twice its last pass

Interests = Callable[[], Mapping[int, protocol.PlayerInterest]]
Proofs = Callable[[], Mapping[int, bytes]]  # of the players' accounts, by player id


class StandbyFeed:
    """Sends one standby its cuts, each piece when the rate and the link have room for it."""

    def __init__(self, member: Member, writer: CutWriter, key: bytes) -> None:
        self.writer = writer
        self.keys = deque([key], maxlen=KEYS_KEPT)
        self.has_passed = False  # whether a whole backup has been sent
        self._confirmed = 0
        self._member = member
        self._pieces: Iterator[protocol.BackupPiece] | None = None
        self._cut_tick, self._cut_at, self._cut_bytes = 0, -math.inf, 0
        self._pass_bytes = self._later_bytes = 0
        self._unconfirmed: deque[tuple[int, int]] = deque()  # a message's serial, and a tick
        self._serial = 0  # of the last piece on the link
        self._sealed = 0  # how many pieces have been
        self._credit = 0.0
        member.tell(protocol.BackupRestart())

    def rotate(self, key: bytes) -> None:
        """Seal with a new key from now on, and write again all that the former keys open."""
        self.keys.append(key)
        self.writer.request_pass()

    def hurry(self) -> None:
        """Make the next cut as soon as the rate allows."""
        self._cut_at = -math.inf

    def is_due(self, now: float, shortest: float) -> bool:
        """Return whether the next cut should be made, now that a tick has been published."""
        if self._pieces is not None or self._credit < 0:
            return False
        interval = min(max(self._cut_bytes / USUAL_RATE, shortest), LONGEST_INTERVAL)
        return self.writer.in_pass or now - self._cut_at >= interval * 0.99

    def cut(self, now: float, tick: int, interests: Interests, proofs: Proofs) -> None:
        """Capture the changes up to `tick`, unless the last cut is still being sent."""
        if self._pieces is None:
            in_pass, cut = self.writer.in_pass, self.writer.cut(tick, interests(), proofs())
            self._cut_tick, self._cut_at, self._cut_bytes = tick, now, 0
            self._pieces = iter(()) if cut is None else self._pieces_of(cut, in_pass)

    def send(self, rate: float, dt: float) -> None:
        """Send as many pieces as `rate` bytes a second allow in a tick of `dt` seconds."""
        channels = self._member.link.channels
        self._credit = min(self._credit + rate * dt, rate * max(BURST, dt))
        while self._pieces is not None and self._credit > 0 and channels.queued < IN_FLIGHT:
            piece = next(self._pieces, None)
            if piece is not None:
                self._member.tell(piece)
                self._serial = channels.ordered_sent
                self._credit -= len(piece.data)
                self.has_passed |= piece.ends_pass
            if piece is None or piece.ends_cut:
                self._pieces = None
                if self.has_passed:
                    self._unconfirmed.append((self._serial, self._cut_tick))
        self.confirm()

    def confirm(self) -> int:
        """Return the tick up to which the standby is known to have a whole backup, or 0."""
        delivered = self._member.link.channels.delivered
        while self._unconfirmed and self._unconfirmed[0][0] <= delivered:
            self._confirmed = self._unconfirmed.popleft()[1]
        return self._confirmed

    def _pieces_of(self, cut: Cut, in_pass: bool) -> Iterator[protocol.BackupPiece]:
        """Compress and seal a cut slice by slice, so that a large one costs no tick much."""
        slices = [
            (sealed, is_text, part, at)
            for sealed, is_text, part in (
                (False, False, cut.open_part),
                (False, True, cut.open_text),
                (True, False, cut.sealed_part),
                (True, True, cut.sealed_text),
            )
            for at in range(0, len(part), layout.SLICE_BYTES)
        ]
        if cut.begins_pass:
            self._pass_bytes = self._later_bytes = 0
        for number, (sealed, is_text, part, at) in enumerate(slices, 1):
            data = layout.compress(part[at : at + layout.SLICE_BYTES], is_text)
            if sealed:
                self._sealed += 1
                data = layout.seal(self.keys[-1], self._sealed, data)
            self._count(len(data), in_pass)
            first, last = number == 1, number == len(slices)
            yield protocol.BackupPiece(
                data, sealed, first and cut.begins_pass, last, last and cut.ends_pass
            )

    def _count(self, size: int, in_pass: bool) -> None:
        """Ask for a pass once the log has grown enough, so that the standby can drop the rest."""
        self._cut_bytes += size
        if in_pass:
            self._pass_bytes += size
            return
        self._later_bytes += size
        if self._later_bytes > self._pass_bytes + PASS_FLOOR:
            self.writer.request_pass()


class Backups:
    """Chooses the standbys, feeds each of them, and hands out their keys."""

    def __init__(
        self,
        world_state: WorldState,
        host: int,
        dt: float,
        entropy: Callable[[int], bytes],
        proofs: Proofs,
        records: AccountRecords,
    ) -> None:
        self._records = records
        self._world_state = world_state
        self._host = host
        self._dt = dt
        self._entropy = entropy
        self._proofs = proofs
        self._feeds: dict[Member, StandbyFeed] = {}
        self._line: list[Member] = []  # the followers, in the order in which they would be elected

    @property
    def standbys(self) -> list[Member]:
        """The followers that are supplied with backups."""
        return self._line[: len(SHORTEST_INTERVALS)]

    def lacking(self, tick: int) -> list[Member]:
        """Return the standbys that may have a whole backup from before `tick`, and no later."""
        feeds = self._feeds.items()
        return [member for member, feed in feeds if feed.has_passed and feed.confirm() < tick]

    def confirmed(self, tick: int) -> bool:
        """Return whether every standby is known to have a whole backup of `tick`, or a later."""
        feeds = map(self._feeds.get, self.standbys)
        return all(feed is not None and feed.confirm() >= tick for feed in feeds)

    def update(
        self,
        followers: Mapping[Member, HostedPlayer],
        touched: Collection[Entity],
        now: float,
        tick: int,
        last: bool,
    ) -> None:
        """Back up a tick that has just been published. The `last` of a term is cut at once.

        `touched` is the objects that it spawned, despawned or changed in more than their fields.
        """

        def interests() -> dict[int, protocol.PlayerInterest]:
            viewers = (each for each in followers.values() if each.joined and each.session.link)
            return {each.player.id: interest_of(each) for each in viewers}

        self._arrange(followers)
        for member, shortest in zip(self._line, SHORTEST_INTERVALS, strict=False):
            if feed := self._feeds.get(member):
                feed.writer.notice(touched, tick)
                if followers[member].session.sender.is_downloading:
                    continue  # the game resumes sooner if the download has the link to itself
                if last or feed.is_due(now, shortest):
                    feed.cut(now, tick, interests, self._proofs)
                line = min(followers[member].session.budget or math.inf, member.link.rate)
                feed.send(min(line * LINE_SHARE, MAX_BACKUP_RATE), self._dt)

    def _arrange(self, followers: Mapping[Member, HostedPlayer]) -> None:
        """Follow the comings and goings of peers, each of which may change who needs which keys."""
        served = (
            m for m, each in followers.items() if m.reachable and each.session.link is not None
        )
        line = sorted(served, key=lambda member: member.id)
        former, feeds = self._feeds, {}
        for member in line[: len(SHORTEST_INTERVALS)]:
            # Only a peer further back in the line will be there to bring a standby its keys.
            view, sealed = followers[member].session.sender.view, member is not line[-1]
            feed = former.get(member)
            if feed is not None and feed.writer.view is view and feed.writer.sealed is sealed:
                feeds[member] = feed
                if sealed and line != self._line and not set(self._line) <= set(line):
                    feed.rotate(self._entropy(layout.SEAL_KEY_BYTES))
            elif view is not None:
                writer = CutWriter(self._world_state, view, self._host, sealed, self._records)
                feeds[member] = StandbyFeed(member, writer, self._entropy(layout.SEAL_KEY_BYTES))
        if line != self._line or feeds != former:
            self._line, self._feeds = line, feeds
            self._hand_out_keys()
            for feed in feeds.values():  # a new player's download waits for it
                feed.hurry()

    def _hand_out_keys(self) -> None:
        standbys = tuple(each.id for each in self.standbys)
        for member in self._line:
            keys = tuple(
                (standby.id, tuple(feed.keys))
                for standby, feed in self._feeds.items()
                if standby is not member
            )
            member.tell(protocol.BackupKeys(standbys, keys))
