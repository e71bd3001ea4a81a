"""One seeded run: what is done to the peers, and what must hold when it is over."""

import itertools
from contextlib import suppress
from random import Random

from mesh_game import TIMEOUT, Door, Ship, settled

import replicast as rc
from mesh_simulation.logins import STRANGER, LoginService, Takeover
from mesh_simulation.outages import GRACE, Stall, deafen
from mesh_simulation.player import TOO_HEAVY, Player
from mesh_simulation.scouting import SCHEMA, Keys, Runner, Scout
from mesh_simulation.trading import Market, Purse
from replicast.testing import Network

MOST_PEERS = 8


class Run:
    def __init__(self, seed, trace=None, stalls=False):
        """Only with `stalls` is there a grace period."""
        self.random = random = Random(seed)
        self.net = Network(
            seed=seed,
            latency=random.uniform(0.005, 0.06),
            jitter=random.uniform(0, 0.02),
            loss=0.1,
            duplicate=0.01,
            step=1 / 60,
        )
        self.players = []
        self.grace = GRACE if stalls else 0
        self.stalls = []
        self.interrupted = set()  # the ids of the players who have been away
        self.playing = True
        self.faults, self.replies, self.unresolved = [], [], []
        self.given, self.named = set(), {}
        self.gone_at, self.crashed = {}, []  # by players' ids
        self.scouts = random.random() < 0.5
        self.hidden, self.roamers = {}, set()  # by a scout's and a viewer's id; scouts' ids
        self.logged_in_again = set()  # players' ids
        self.greedy = False  # whether a peer has written past max_weight
        self.upsets = 0  # crashes, leavings and changes of host
        self.market = Market(self, seed)
        self.cleared, self.revived = {}, set()  # by id: the follower that despawned it; ids
        self.logins = LoginService(self)
        self.net.attach(self.logins)
        self._strangers = []
        self._treasures = {}  # by id: the count of upsets when its host closed
        self._is_cut = False
        self._deafens = seed % 3 == 2  # whether a host goes deaf before it crashes
        self._started = 0
        self._trace = trace

    def play(self):
        net, random = self.net, self.random
        for _ in range(random.randint(2 if self.grace else 3, MOST_PEERS)):
            self.join()
        net.run_until(lambda: all(player.peer.ready for player in self.players), 30)
        if random.random() < 0.3 and len(self.players) > 2:
            self.cut()
        count = random.randint(1, 4)
        stall_before = self.grace and random.randint(0, count)
        for number in range(count):
            if self.grace and number == stall_before:
                self.stall()
            net.run(random.choice([0.02, 0.1, 0.3, 1, TIMEOUT]) + random.uniform(0, 0.2))
            goings = [self.crash_host, self.crash, self.leave, self.hand_over]
            comings = [self.join, self.take_over, self.join_as_a_stranger]
            weights = [4, 2, 2, 2, *([0, 0, 0] if self._is_cut else [2, 4, 1])]
            random.choices(goings + comings, weights)[0]()
        if self.grace and not self.stalls:
            net.run(random.choice([0.02, 0.1, TIMEOUT]))
            self.stall()
        net.run_until(self.is_at_peace, 30)
        net.run(0.5)
        for stranger in self._strangers:
            assert not stranger.ready
            stranger.close()
        self.playing = False
        for player in self.players:  # so that each count ends on a note that cannot be lost
            player.write()
        self._race() if self.scouts else self._overload()
        net.run(2)
        with suppress(TimeoutError):
            net.run_until(self._is_quiet, 10)
        net.assert_converged()
        assert self._is_quiet(), [*self._undelivered()] or "a reply is still awaited"
        self._judge()

    # What happens

    def _say(self, what, player):
        if self._trace is not None:
            self._trace.write(f"{self.net.now:6.2f} {what} {player.peer}\n")

    def _inside(self):
        away = [stall.player for stall in self.stalls if not stall.is_over]
        return [p for p in self.players if p.peer.ready and not p.outgoing and p not in away]

    def join(self, former=None):
        """Join through the newest peer, which is spared until the joiner knows of others."""
        self._started += 1
        inside = self._inside() or self.players
        self._guide = inside[-1] if inside else None
        player = Player(self, f"p{self._started}", self._guide and self._guide.peer.invite, former)
        player.guide = self._guide
        self.players.append(player)
        self._say("join", player)
        return player

    def take_over(self):
        """Log in again as any player but the first, who has no account."""
        candidates = [p for p in self._victims() if p.peer.ready and p.peer.player.id > 1]
        candidates = [p for p in candidates if self.grace or not p.peer.is_host]
        if candidates:
            former = self.random.choice(candidates)
            self._say("take over", former)
            takeover, former.outgoing = Takeover(self, former), True
            self.logged_in_again.add(former.peer.player.id)
            takeover.watch(self.join(former))
            if self.random.random() < 0.5 and not former.peer.is_host:
                self.net.crash(self._remove("crash", [former]))
                self.upsets -= 1

    def stall(self):
        """Pause a peer or cut it off, or pause them all. What happens next happens meanwhile."""
        random, inside = self.random, self._inside()
        guides = [player.guide for player in self.players if not player.peer.ready]
        inside = [p for p in inside if p not in (*guides, *getattr(self, "_relays", ()))]
        hosts = [player for player in inside if player.peer.is_host]
        if inside:
            how = random.choice(["pause", "pause", "unplug"] if not self._is_cut else ["pause"])
            one = [
                random.choice(hosts or inside) if random.random() < 0.6 else random.choice(inside)
            ]
            victims = self.players if how == "pause" and random.random() < 0.15 else one
            seconds = TIMEOUT + random.choice([-0.1, 0.05, 0.5, GRACE / 2])
            for victim in victims:
                self._say(f"{how} for {seconds:g} s", victim)
                self.stalls.append(Stall(self, victim, how, seconds))
            self.upsets += 1

    def join_as_a_stranger(self):
        if inside := self._inside():
            address, invite = f"{STRANGER}{len(self._strangers)}:7777", inside[-1].peer.invite
            options = {"name": STRANGER, "token": STRANGER, "network": self.net}
            self._strangers.append(rc.Peer(SCHEMA, address, join=invite, **options))

    def _victims(self):
        guides = [player.guide for player in self.players if not player.peer.ready]
        guides += [stall.player for stall in self.stalls if not stall.is_over]
        spared = [*guides, *getattr(self, "_relays", ()), *(p for p in self.players if p.outgoing)]
        return [p for p in self.players if p not in spared] if len(self._inside()) > 1 else []

    def _remove(self, what, victims):
        self._say(what, victim := victims[0])
        self.players.remove(victim)
        self.upsets += 1
        if victim.readies:
            self.gone_at[id := victim.peer.player.id] = self.net.now
            self.crashed += [id] * (what == "crash")
        return victim.peer

    def crash_host(self):
        """Crash the host, or between hosts the peer that is next in line."""
        inside = [player for player in self._victims() if player.peer.ready]
        inside.sort(key=lambda player: (not player.peer.is_host, player.peer.player.id))
        if not inside:
            return
        can_split = inside[0].peer.is_host and len(self.players) > 2 and self.is_at_peace()
        if can_split and self._deafens:
            self.deafen(inside[0])
        else:
            self.net.crash(self._remove("crash", inside))

    def deafen(self, host):
        """Nothing reaches the host, though all that it sends arrives, until it is alone."""
        self._say("deafen", host)
        deafen(self.net, host.peer)
        self.net.run_until(lambda: len(host.peer.players) == 1, 2 * TIMEOUT + self.grace)
        self.net.crash(self._remove("crash", [host]))

    def crash(self):
        if victims := self._victims():
            self.net.crash(self._remove("crash", [self.random.choice(victims)]))

    def leave(self):
        if victims := self._victims():
            victim = self.random.choice([victims[0], *victims])
            treasure = (
                self._bury(victim.peer) if victim.peer.is_host and self.is_at_peace() else None
            )
            self._remove("leave", [victim]).close()
            if treasure is not None:
                self._treasures[treasure] = self.upsets

    def _bury(self, host):
        """Spawn an object that only the host sees, which a clean close must pass on."""
        scout = host.spawn(Scout())
        scout.net.groups = {"nobody"}
        return scout.net.id

    def hand_over(self):
        for player in self.players:
            if player.peer.is_host and player in self._inside():
                self._say("hand over from", player)
                self.upsets += 1
                player.peer.hand_over(self.random.choice(player.peer.players))

    def cut(self):
        """Two peers cannot reach each other. A third, which is spared, can reach everyone."""
        one, other, relay = self.random.sample(self.players, 3)
        self._say("cut", one)
        self._say("from", other)
        self._relays = [relay]
        self.net.partition(one.peer, other.peer)
        self._is_cut = True  # so nobody joins, as the host might be one of the two

    # The end

    def _race(self):
        """Whoever has been host, everyone's inputs still move their runner."""
        self.net.run_until(self.is_at_peace, 30)
        [host] = [player for player in self.players if player.peer.is_host]
        host.scouting.enter()
        starts = {runner: runner.x for runner in host.peer.world.all(Runner)}
        for player in self.players:
            player.peer.set_input(Keys(right=True))
        self.net.run_until(lambda: all(runner.x > x + 0.2 for runner, x in starts.items()), 3)
        for player in self.players:
            player.peer.set_input(Keys())

    def _overload(self):
        """Whoever has been host, no peer takes a write that is past max_weight."""
        for player in self.players:
            ships = [ship for ship in player.peer.world.all(Ship) if ship.net.mine]
            if ships and not player.peer.is_host and not self.greedy:
                self.greedy, ships[0].name = True, TOO_HEAVY

    def is_at_peace(self):
        assert not self.faults, self.faults[0]
        peers = [player.peer for player in self.players]
        if not all(stall.is_over for stall in self.stalls):
            return False
        return all(peer.ready and not any(map(peer.is_away, peer.players)) for peer in peers) and (
            settled(peers)
        )

    def _is_quiet(self):
        try:
            self.net.assert_converged()
        except AssertionError:
            return False
        awaited = (reply for player, reply in self.replies if player in self.players)
        return all(reply.done for reply in awaited) and not any(self._undelivered())

    def _undelivered(self):
        for one, other in itertools.permutations(self.players, 2):
            sent, received = one.sent[other.peer.player.id], other.received[one.peer.player.id]
            if sent != received:
                yield f"{other.peer} got {received} of {sent} notes from {one.peer}"

    def _judge(self):
        assert not self.faults, self.faults[0]
        assert self.is_at_peace()
        [host] = [player.peer for player in self.players if player.peer.is_host]
        held = {scout.net.id for scout in host.world.all(Scout)}
        for id, upsets in self._treasures.items():
            assert id in held or upsets < self.upsets, "a host closed, and an object was lost"
        for stall in self.stalls:
            stall.judge()
        accounts = {player.peer.player.id: player.account for player in self.players}
        assert all(each.account == accounts[each.id] for each in host.players if each.id > 1)
        assert len(set(accounts.values())) == len(accounts), "an account has two players"
        worlds = [
            {obj.net.id for obj in player.peer.world if not isinstance(obj, Scout | Purse)}
            for player in self.players
        ]
        destroyed = set().union(*(player.destroyed for player in self.players))
        assert all(world == worlds[0] for world in worlds)
        assert not destroyed & worlds[0], "an object that a survivor saw destroyed is back"
        for player in self.players:
            assert player.readies == 1
            assert player.joined == list(player.peer.players)
            assert len(player.peer.world.all(Door)) <= 3, "a level object is doubled"
        for player, id in self.unresolved:
            assert id not in worlds[0] - self.revived or player not in self.players, (
                f"a note overtook #{id}"
            )
