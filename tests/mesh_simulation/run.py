"""One seeded run: what is done to the peers, and what must hold when it is over."""

import itertools
from collections import Counter
from contextlib import suppress
from random import Random

from mesh_game import Door, Ship, settled

import replicast as rc
from mesh_simulation.events import Events
from mesh_simulation.logins import LoginService
from mesh_simulation.outages import IN_FLIGHT, RENDEZVOUS, MeshOutages
from mesh_simulation.player import TOO_HEAVY, Player
from mesh_simulation.scene import Scene
from mesh_simulation.scouting import SCHEMA, Keys, Runner, Scout
from mesh_simulation.trading import CALM, Market, Purse
from replicast.testing import Network

REGISTRATION = 6.0  # seconds by which a restarted rendezvous has been told of a room
RETURN = 2.0  # seconds after a fault, besides two timeouts, in which a peer may be found absent


class SplitForGoodError(Exception):
    """Ends a run whose stalls have outlasted a grace period, which rightly leaves two games."""


class Run:
    def __init__(self, seed, scene=None, trace=None):
        self.random = random = Random(seed)
        self.scene = scene = scene or Scene.drawn(seed)
        self.net = Network(
            seed=seed,
            latency=random.uniform(0.005, 0.06),
            jitter=random.uniform(0, 0.02),
            loss=0.1,
            duplicate=0.01,
            step=1 / scene.updates,
        )
        self.players, self.retries = [], []  # the latter failed to join, and will try again
        self.grace, self.scouts = scene.grace, scene.scouts
        self.outages = MeshOutages(self.net, self.players, scene.rendezvous)
        self.events = Events(self, trace)
        self.interrupted = set()  # the ids of the players who have been away
        self.playing = True
        self.faults, self.replies, self.unresolved = [], [], []
        self.given, self.named = set(), {}
        self.gone_at, self.crashed = {}, []  # by players' ids
        self.hidden, self.roamers = {}, set()  # by a scout's and a viewer's id; scouts' ids
        self.logged_in_again = set()  # players' ids
        self.greedy = 0  # the id of the ship that a peer has written past max_weight
        self.upsets = 0  # crashes, leavings, long stalls and changes of host
        self.market = Market(self, seed)
        self.cleared, self.revived = {}, set()  # by id: the follower that despawned it; ids
        self.logins = LoginService(self)
        self.net.attach(self.logins)
        self.hosts = {1}  # the ids of the players who have been the host
        self.term_began_at = 0  # for the last peer that heard of it
        self._started = self._terms = self._failed_joins = 0
        self._was_unlucky = self.is_split = False

    def play(self):
        with suppress(SplitForGoodError):
            self._play()

    def _play(self):
        net, random = self.net, self.random
        self.gather()
        net.run(random.choice([0.2, 0.4, 0.8, CALM]))
        for _ in range(self.scene.events):
            gap = random.choice([0, 0, 0.05, 0.15, 0.5, 1]) * self.scene.timeout
            net.run(gap + random.uniform(0, 0.2))
            self.events.cause_one()
        self.settle()
        net.run(0.3)
        self.events.send_strangers_away()
        self.playing = False
        for player in self.players:  # so that each count ends on a note that cannot be lost
            player.write()
        self._race() if self.scouts else self._overload()
        for _ in range(40):
            net.run(0.3)
            if self._is_quiet():
                break
        else:
            assert not self.faults, self.faults[0]
            net.assert_converged()
            raise AssertionError([*self._undelivered()] or "a reply or a peer is still awaited")
        self._judge()

    def gather(self):
        """Start the scene's peers. In a small scene they gather quickly, and then begin to play."""
        busy, loss, latency = self.playing, self.net.loss, self.net.latency
        if self.scene.updates < 60:
            self.playing, self.net.loss, self.net.latency = False, 0, 0
        first = self.join()
        self.net.run_until(lambda: first.peer.invite)
        for _ in range(self.scene.peers - 1):
            self.join(first)
        self.net.run_until(lambda: all(player.peer.ready for player in self.players), 30)
        self.playing, self.net.loss, self.net.latency = busy, loss, latency

    def settle(self):
        """Wait for peace, while those who could not join try again."""
        while True:
            self.net.run_until(self.is_at_peace, 30)
            if not self.retries:
                return
            former = self.retries.pop().former
            self._failed_joins += 1
            self.outages.cut = None
            self.events.join(former if former in self.players else None)

    def join(self, guide=None, former=None):
        self._started += 1
        self.players.append(player := Player(self, f"p{self._started}", guide, former))
        player.peer.on(rc.HostChanged)(lambda _: self._count_term(player.peer))
        return player

    def _count_term(self, peer):
        self._terms += peer.is_host
        self.hosts.add(peer.host.id)
        self.term_began_at = self.net.now

    def start_peer(self, name, guide, **options):
        scene, network, address = self.scene, self.net, f"{name}:7777"
        if scene.rendezvous:
            network, address, options["rendezvous"] = self.net.nat(), "0.0.0.0:7777", RENDEZVOUS
        options |= {"timeout": scene.timeout, "grace": scene.grace, "tick_rate": scene.tick_rate}
        invite = guide and guide.peer.invite
        return rc.Peer(SCHEMA, address, invite, name=name, network=network, **options)

    def summary(self):
        totals = {"peers": self._started, "seconds": self.net.now, "changes of host": self._terms}
        totals |= {"failed joins": self._failed_joins, "splits for good": int(self.is_split)}
        return Counter(totals, events=self.events.done.total()) + self.events.done

    # What the faults explain

    def has_lost(self, player):
        """Whether a player's peer has gone, or has started its join again under another id."""
        peers = (each.peer for each in self.players if each.readies and not each.outgoing)
        return all(peer.player.id != player.id for peer in peers)

    def explains_absence(self, player):
        """Whether a player has gone, or a long stall has lately kept some peers apart."""
        since = self.net.now - 2 * self.scene.timeout - RETURN
        return self.has_lost(player) or any(each.until > since for each in self.outages.stalls)

    def notice_split(self, listener, player):
        """End the run if stalls have kept a player from a listener for a whole grace period."""
        patience = self.scene.timeout + self.grace - IN_FLIGHT
        for speaker in (each for each in self.players if each.readies):
            if speaker.peer.player.id == player.id and not self.faults:
                self.is_split |= self.outages.silence(speaker, listener) > patience

    def explains_failed_join(self, player, cause):
        """Whether its first contact, the rendezvous or the host failed while it was joining."""
        stalls = (each for each in self.outages.stalls if each.until > player.started_at)
        if cause.name not in ("NO_ANSWER", "NOT_HOST", "WRONG_CODE", "WRONG_KEY"):
            return cause is rc.Cause.TIMED_OUT and any(stalls)
        forgot = player.started_at < self.outages.rendezvous_back_at + REGISTRATION
        vacant = not any(each.peer.is_host for each in self.players)
        hostless = cause is rc.Cause.NOT_HOST and (vacant or self.term_began_at > player.started_at)
        unlucky = cause is rc.Cause.NO_ANSWER and self.scene.timeout < 2 and not self._was_unlucky
        if player.guide not in self.players or forgot or hostless or any(stalls):
            return True
        self._was_unlucky |= unlucky  # a few lost packets outlast so short a timeout, but seldom
        return unlucky

    # The end

    def _race(self):
        """Whoever has been host, everyone's inputs still move their runner."""
        self.settle()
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
                self.greedy, ships[0].name = ships[0].net.id, TOO_HEAVY

    def is_at_peace(self):
        if self.is_split:
            raise SplitForGoodError
        assert not self.faults, self.faults[0]
        peers = [player.peer for player in self.players]
        handing_over = (peer.is_host and peer._host_role.successor for peer in peers)
        if not self.outages.are_over or any(handing_over):
            return False
        return all(peer.ready and not any(map(peer.is_away, peer.players)) for peer in peers) and (
            settled(peers)
        )

    def _is_quiet(self):
        awaited = (reply for player, reply in self.replies if player in self.players)
        if not all(reply.done for reply in awaited) or any(self._undelivered()):
            return False
        try:
            self.net.assert_converged()
        except AssertionError:
            return False
        return self.is_at_peace()  # word of an absence may come after the absence has ended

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
        for id, upsets in self.events.treasures.items():
            assert id in held or upsets < self.upsets, "a host closed, and an object was lost"
        for stall in self.outages.stalls:
            stall.judge(self)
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
