"""The checker of `delivery="once"`: a peer keeps the value from when the object reached it."""

import replicast as rc


class Stamp(rc.Replica):
    """The host counts both fields up in every tick."""

    born: int = rc.field(default=0, delivery="once")
    age: int = 0


class SentOnce:
    """Only a new host's world, or the download after an absence, may bring a later `born`."""

    def __init__(self, player):
        self.player, self.peer = player, player.peer
        self.peer.on(rc.Spawned, Stamp)(self._spawned)
        self.peer.on(rc.Changed, Stamp)(self._changed)
        self.peer.on(rc.Tick)(self._tick)

    def _is_resent(self):
        return self.peer.is_host or self.player.rewound or self.player.is_changing_host()

    def _spawned(self, event):
        """A new host that has no backup may have taken the two fields from different ticks."""
        stamp = event.obj
        if not stamp.born or (stamp.born > stamp.age and not self.player.run.upsets):
            self.player.fail(f"got {stamp!r}, whose fields were equal when it was sent")

    def _changed(self, event):
        if "born" in event.old and not self._is_resent():
            self.player.fail(f"was sent {event.obj!r}.born more than once")

    def _tick(self, _):
        if self.peer.is_host and self.player.run.playing:
            [stamp] = self.peer.world.all(Stamp) or [self.peer.spawn(Stamp())]
            stamp.born = stamp.age = stamp.age + 1
