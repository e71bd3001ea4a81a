"""Keeps a player who joins again from starting with an empty quota."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from replicast.replication.weights import Quota

SLACK = 64  # entries that may be added before the empty quotas are swept out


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
