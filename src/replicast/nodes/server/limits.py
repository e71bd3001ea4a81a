"""The limits on what a host spends on its players: the settings, player slots and quotas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from replicast.link import Cause, Refusal
from replicast.replication.weights import Quota
from replicast.system.validation import setting
from replicast.transport.addresses import is_this_machine, origin_of, share_of

LOCAL = "local"  # in place of an IP address, for a player in the host's own process

SLACK = 64  # entries that may be added before the empty quotas are swept out


@dataclass(frozen=True, kw_only=True)
class HostLimits:
    """The limits of a server, a mesh's host or a zone. The docstring of `Server` explains each."""

    tick_rate: float
    max_players: int
    max_per_address: int | None
    max_owned: int
    max_weight: int
    message_rate: float
    backlog: int
    grace: float
    audit: float | None
    timeout: float
    load_timeout: float
    max_rewind: float

    def checked(self) -> HostLimits:
        """Return these limits, or raise an error that names the first invalid option."""
        setting("tick_rate", self.tick_rate, 1e-3, 1000)
        setting("max_players", self.max_players, 1)
        check_per_address(self.max_per_address)
        setting("max_owned", self.max_owned, 0)
        setting("max_weight", self.max_weight, 0)
        setting("message_rate", self.message_rate, 1)
        setting("backlog", self.backlog, 1)
        setting("timeout", self.timeout, 0.5)
        setting("load_timeout", self.load_timeout, 0.5)
        setting("max_rewind", self.max_rewind, 0, 1)
        setting("grace", self.grace, 0, 1e9)
        if self.audit is not None:
            setting("audit", self.audit, 1e-3)
        return self


class PlayerSlots:
    """Counts players, in total and by the IP address that they joined from.

    `place` is the name in "the server is full".
    """

    def __init__(self, place: str, most: int, most_per_address: int | None) -> None:
        self.taken = 0
        self._place = place
        self._most = most
        self._most_per_address = share_of(most) if most_per_address is None else most_per_address
        self._by_origin = Counter[str]()

    def refusal_for(self, host: str, promised: int = 0) -> Refusal | None:
        """Return the refusal for one more player from `host`, or None if there is a free slot.

        `promised` is how many slots are reserved for players who are on their way.
        """
        if (present := self.taken + promised) >= self._most:
            return Refusal(Cause.FULL, f"{self._place} is full, with {present} players")
        count = self._by_origin[origin_of(host)]
        if count >= self._most_per_address and host != LOCAL and not is_this_machine(host):
            detail = f"{self._place} has {count} players from this address, and takes no more"
            return Refusal(Cause.FULL, detail)
        return None

    def take(self, host: str) -> None:
        """Count a player who joins from the IP address `host`."""
        self.taken += 1
        self._by_origin[origin_of(host)] += 1

    def free(self, host: str) -> None:
        """Stop counting a player who joined from the IP address `host`."""
        self.taken -= 1
        self._by_origin[origin := origin_of(host)] -= 1
        if not self._by_origin[origin]:
            del self._by_origin[origin]


def check_per_address(max_per_address: int | None) -> int | None:
    """Return `max_per_address`, or raise an error unless it is None or at least 1."""
    return None if max_per_address is None else setting("max_per_address", max_per_address, 1)


class DepartedQuotas:
    """Keeps the quotas of players who have left, for as long as anything is charged to them.

    Each is stored under every key by which its player might be recognized, and passes to the next
    player who matches. So a key never has more quotas than it once had players at the same time.
    """

    def __init__(self) -> None:
        self._keys: dict[Quota, Sequence[Hashable]] = {}
        self._quotas: dict[Hashable, dict[Quota, None]] = {}
        self._kept = 0  # how many the last sweep left

    def put(self, quota: Quota, keys: Sequence[Hashable]) -> None:
        """Keep the quota of a player who is leaving."""
        if len(self._keys) > 2 * self._kept + SLACK:
            for empty in [each for each in self._keys if each.is_empty]:
                self._remove(empty)
            self._kept = len(self._keys)
        if keys and not quota.is_empty:
            self._keys[quota] = keys
            for key in keys:
                self._quotas.setdefault(key, {})[quota] = None

    def take(self, keys: Sequence[Hashable]) -> Quota | None:
        """Remove and return the newest quota under the first of these keys that has one."""
        for key in keys:
            while key in self._quotas:
                self._remove(quota := next(reversed(self._quotas[key])))
                if not quota.is_empty:
                    return quota
        return None

    def _remove(self, quota: Quota) -> None:
        for key in self._keys.pop(quota):
            del self._quotas[key][quota]
            if not self._quotas[key]:
                del self._quotas[key]
