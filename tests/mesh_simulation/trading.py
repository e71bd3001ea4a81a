"""The part of a peer's game in which the host moves gold about, and keeps some of it secret.

Gold is in numbers, slow numbers, private numbers, lists and coins, so a new host that mixed two
ticks would have the wrong sum. A purse lists whom it is hidden from, written in the tick that hides
it and cleared in the tick that shows it, so a peer can tell for itself when it sees too much.
"""

from random import Random

import replicast as rc

PURSES, GOLD = 6, 100
PLAYER_IDS = range(32)  # each player is in the group of their id
CALM = 1.5  # seconds without an upset, after which the standbys must have their backups
PIN, GROUP, RULE = range(3)


class Wealth(rc.Replica, orphans="host"):
    pass


class Purse(Wealth):
    gold: int = 0
    saved: int = rc.field(default=0, rate=2)
    private: int = rc.field(default=0, visible=rc.OWNER)
    notes: list[int] = rc.field(default_factory=list)
    barred: int = 0  # the id of the player who must not see it
    means: int = PIN


class Coin(Wealth):
    worth: int = 0


class Ledger(Wealth):
    total: int = 0


CLASSES = [Purse, Coin, Ledger]
NUMBERS = "gold", "saved", "private"


def total_in(world):
    purses = (p.gold + p.saved + p.private + sum(p.notes) for p in world.all(Purse))
    return sum(purses) + sum(coin.worth for coin in world.all(Coin))


class Market:
    """What the run knows about how long its host has been left in peace."""

    def __init__(self, run, seed):
        self.random = Random(seed)
        self._run = run
        self._state, self._since, self._until = None, 0, 0

    def observe(self, host):
        state = self._run.upsets, host, {player.id for player in host.players}
        if state != self._state:
            self._state, self._since = state, self._run.net.now
        self._until = self._run.net.now

    def must_be_intact(self):
        """Whether a calm host is all that has gone, and has left a standby and a key holder."""
        if self._state is None or self._until - self._since < CALM or self._run.outages.began:
            return False
        upsets, host, ids = self._state
        peers = [each.peer for each in self._run.players if each.peer.ready and not each.outgoing]
        left = {peer.player.id for peer in peers if peer is not host}
        alone = self._run.upsets == upsets + 1 and left >= ids - {host.player.id}
        return alone and len(ids) > 2


class Trading:
    def __init__(self, player):
        self.player, self.peer = player, player.peer
        self.market, self.random = player.run.market, player.run.market.random
        self.has_hosted = False
        self.leaks = []  # which are excused if the same update makes this peer the host
        self.peer.rule(Purse)(lambda purse, to: (purse.means, purse.barred) != (RULE, to.id))
        for kind in (rc.Spawned, rc.Changed, rc.Despawned):
            self.peer.on(kind, Purse)(self._look)
        self.peer.on(rc.Ready)(lambda _: self.peer.is_host and self._open_books())
        self.peer.on(rc.Joined)(self._joined)
        self.peer.on(rc.HostChanged)(self._host_changed)
        self.peer.on(rc.Tick)(self._tick)

    # Checks

    def _look(self, event):
        purse = event.obj
        if purse.barred == self.peer.player.id or "vault" in purse.net.groups:
            self.leaks.append(f"sees {purse!r}, which is hidden from it, in {event}")

    def _host_changed(self, event):
        if self.peer.is_host:
            if event.intact:
                self._audit()
            elif self.market.must_be_intact():
                self.player.fail("has lost a part of the world with nothing to excuse it")
            self._open_books()

    def _audit(self):
        total, ledgers = total_in(self.peer.world), self.peer.world.all(Ledger)
        if [ledger.total for ledger in ledgers] != [total]:
            self.player.fail(f"has {total} gold, and its books say {ledgers}")

    def _tick(self, _):
        if self.leaks and not self.has_hosted:
            self.player.fail(self.leaks[0])
        self.leaks.clear()
        if self.peer.is_host:
            self.market.observe(self.peer)
            self._audit()
            if self.player.run.playing:
                acts = [self.pay, self.pay, self.write, self.cash, self.mint, self.melt, self.veil]
                self.random.choice(acts)(*self.random.sample(self.peer.world.all(Purse), 2))

    # Play

    def _joined(self, event):
        if self.peer.is_host:
            event.player.groups = {event.player.id}

    def _open_books(self):
        """Make good what is missing, as a game does when its new host is not intact."""
        peer, self.has_hosted = self.peer, True
        for number in range(len(peer.world.all(Purse)), PURSES):
            purse = peer.spawn(Purse(gold=GOLD))
            purse.net.groups = {"vault"} if number % 3 == 2 else set()
        [ledger] = peer.world.all(Ledger) or [peer.spawn(Ledger())]
        ledger.total = total_in(peer.world)

    def _take(self, purse):
        name, amount = self.random.choice(NUMBERS), self.random.randint(1, 9)
        setattr(purse, name, getattr(purse, name) - amount)
        return amount

    def pay(self, one, other):
        name, amount = self.random.choice(NUMBERS), self._take(one)
        setattr(other, name, getattr(other, name) + amount)

    def write(self, one, other):
        other.notes.append(self._take(one))

    def cash(self, one, other):
        other.gold += one.notes.pop() if one.notes else 0

    def mint(self, one, _):
        self.peer.spawn(Coin(worth=self._take(one)))

    def melt(self, one, _):
        for coin in self.peer.world.all(Coin)[:1]:
            one.saved += coin.worth
            self.peer.despawn(coin)

    def veil(self, purse, _):
        """Hide a purse from a player, or show it again. Some are replaced as they are hidden."""
        peer, players = self.peer, {player.id: player for player in self.peer.players}
        if "vault" in purse.net.groups:
            return
        if purse.barred:
            player, purse.barred, purse.net.groups = players.get(purse.barred), 0, set()
            if player and purse.means == PIN:
                peer.show(purse, player)
            return
        player = self.random.choice(peer.players)
        if player is peer.player:
            return
        purse.barred, purse.means = player.id, purse.net.id % 3
        if purse.means == PIN:
            peer.hide(purse, player)
        elif purse.means == GROUP:
            purse.net.groups = set(PLAYER_IDS) - {player.id}
        if self.random.random() < 0.3:
            peer.spawn(Purse(gold=sum([*(getattr(purse, n) for n in NUMBERS), *purse.notes])))
            peer.despawn(purse)
