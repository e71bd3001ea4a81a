"""Outages: a peer that stalls for a while, and one that nothing reaches."""

from mesh_game import Ship

GRACE = 4.0


class Stall:
    """Pauses a peer, or cuts it off, for less than the grace period."""

    def __init__(self, run, player, how, seconds):
        self.player, self.is_over = player, False
        self._run, self._how, self._until = run, how, run.net.now + seconds
        self._as = player.peer.ready and player.peer.player
        self._ships = [ship for ship in player.peer.world.all(Ship) if ship.net.owner is self._as]
        if how == "pause":
            run.net.pause(player.peer)
        run.net.attach(self)

    def update(self):
        """The network calls this at each step, as it does a node's."""
        net, peer = self._run.net, self.player.peer
        if net.now < self._until and self._how == "unplug":
            net.partition(peer, [n for n in net.nodes if n is not peer and hasattr(n, "address")])
        elif net.now >= self._until:
            self.is_over = True
            net.detach(self)
            if self._how == "unplug":
                net.heal()
            elif peer in net.nodes:
                net.resume(peer)

    def judge(self):
        """Nobody saw the player leave, and they still have their ships."""
        run, peer = self._run, self.player.peer
        if not self._as or self.player not in run.players:
            return
        assert peer.player is self._as
        for other in run.players:
            assert self._as.id not in other.left, f"{other.peer} saw {peer} leave"
        for ship in self._ships:
            if ship.net.id not in run.given:
                assert ship.net.alive and ship.net.owner is self._as, f"{peer} has lost {ship!r}"


def deafen(net, peer):
    """Drop all that the other nodes send to `peer`, until `net.heal()`. What it sends arrives."""
    others = [node for node in net.nodes if node is not peer and hasattr(node, "address")]
    net._cuts |= {(net._socket_of(other), net._socket_of(peer)) for other in others}
