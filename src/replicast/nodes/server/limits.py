"""The settings that limit how much memory and time a host spends on its players."""

from __future__ import annotations

from dataclasses import dataclass

from replicast.nodes.server.slots import check_per_address
from replicast.system.validation import setting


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
        """Return these limits, or raise TypeError or ValueError with the first invalid option's
        name.
        """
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
