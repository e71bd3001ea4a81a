"""What is done to the peers of a run, at random moments."""

from collections import Counter

from mesh_simulation.logins import STRANGER, Takeover
from mesh_simulation.outages import DEAFEN, MUTE, PAUSE, UNPLUG
from mesh_simulation.scouting import Scout


class Events:
    """Each event returns whether it could happen. None may take the last peer that is awake."""

    def __init__(self, run, trace):
        self.done = Counter()
        self.treasures = {}  # by id: the count of upsets when its host closed
        self._run, self._net, self._random = run, run.net, run.random
        self._outages, self._timeout = run.outages, run.scene.timeout
        self._strangers = []
        self._trace = trace

    def cause_one(self):
        run, joinable = self._run, not self._outages.cut  # the host might be one of the two
        weights = {
            self.crash_host: 5,
            self.crash: 2,
            self.leave: 2,
            self.hand_over: 2,
            self.stall: 8 * bool(run.grace),
            self.hiccup: 2,
            self.narrow: 1,
            self.shrink_mtu: 1.5,
            self.cut: 2,
            self.crash_relay: 6 * (not joinable),
            self.crash_rendezvous: 6 * run.scene.rendezvous,
            self.crash_first_contact: joinable,
            self.join: 2 * joinable,
            self.take_over: 3 * joinable,
            self.join_as_a_stranger: 0.7 * joinable,
        }
        for event in self._random.choices([*weights], [*weights.values()], k=8):
            if event():
                self.done[event.__name__] += 1
                return

    def _say(self, what, player=None):
        if self._trace is not None:
            self._trace.write(f"{self._net.now:6.2f} {what} {player.peer if player else ''}\n")

    def _inside(self):
        players, stalled = self._run.players, self._outages.stalled
        return [p for p in players if p.peer.ready and not p.outgoing and p not in stalled]

    def _victims(self):
        inside = self._inside()
        joining = [player for player in self._run.players if not player.peer.ready]
        return inside + [p for p in joining if not p.former] if len(inside) > 1 else []

    # Comings

    def join(self, former=None):
        guides = [p for p in self._inside() or self._run.players if p.peer.invite]
        if guides:
            self._say("join", player := self._run.join(self._random.choice(guides), former))
            return player
        return None

    def take_over(self):
        """Log in again as any player but the first, who has no account."""
        run = self._run
        candidates = [p for p in self._victims() if p.peer.ready and p.peer.player.id > 1]
        if candidates := [p for p in candidates if run.grace or not p.peer.is_host]:
            self._say("take over", former := self._random.choice(candidates))
            takeover, former.outgoing = Takeover(run, former), True
            run.logged_in_again.add(former.peer.player.id)
            takeover.watch(self.join(former))
            if self._random.random() < 0.5 and not former.peer.is_host:
                self._net.crash(self.remove("crash", former))
                run.upsets -= 1
        return candidates

    def join_as_a_stranger(self):
        if inside := self._inside():
            name = f"{STRANGER}{len(self._strangers)}"
            self._strangers.append(self._run.start_peer(name, inside[-1], token=STRANGER))
        return inside

    def send_strangers_away(self):
        for stranger in self._strangers:
            assert not stranger.ready
            stranger.close()

    # Goings

    def remove(self, what, victim):
        run = self._run
        self._say(what, victim)
        run.players.remove(victim)
        run.upsets += 1
        if victim.readies:
            run.gone_at[id := victim.peer.player.id] = self._net.now
            run.crashed += [id] * (what == "crash")
        return victim.peer

    def _crash_one_of(self, players):
        if victims := [each for each in self._victims() if each in players]:
            self._net.crash(self.remove("crash", self._random.choice(victims)))
        return victims

    def crash(self):
        return self._crash_one_of(self._run.players)

    def crash_host(self):
        """Crash the host, or between hosts the peer that is next in line. Some go deaf first."""
        run, inside = self._run, [player for player in self._victims() if player.peer.ready]
        inside.sort(key=lambda player: (not player.peer.is_host, player.peer.player.id))
        if len(inside) > 2 and run.is_at_peace() and self._random.random() < 0.25:
            self._deafen_for_good(inside[0])
            return True
        return self._crash_one_of(inside[:1])

    def _deafen_for_good(self, host):
        """Nothing reaches the host, though all that it sends arrives, until it is alone."""
        seconds = 2 * self._timeout + self._run.grace
        self._outages.stall(host, DEAFEN, seconds, long=True)
        peer = self.remove("crash", host)
        host.is_doomed = True
        self._net.run_until(lambda: len(peer.players) == 1, seconds)
        self._net.crash(peer)
        self._outages.end_stall(host)

    def crash_relay(self):
        return self._crash_one_of({*self._inside()} - {*self._outages.cut})

    def crash_first_contact(self):
        """A peer starts to join, and the one that invited it crashes within a few round trips."""
        if len(self._inside()) > 1 and (player := self.join()):
            self._net.run(self._random.uniform(0, 0.4))
            self._crash_one_of([player.guide])
            return True
        return False

    def crash_rendezvous(self):
        self._say("crash the rendezvous")
        self._outages.crash_rendezvous(self._random.uniform(0, 2 * self._timeout))
        return True

    def leave(self):
        if victims := self._victims():
            victim = self._random.choice([victims[0], *victims])
            calm = victim.peer.is_host and self._run.is_at_peace()
            treasure = self._bury(victim.peer) if calm else None
            self.remove("leave", victim).close()
            if treasure is not None:
                self.treasures[treasure] = self._run.upsets
        return victims

    def _bury(self, host):
        """Spawn an object that only the host sees, which a clean close must pass on."""
        scout = host.spawn(Scout())
        scout.net.groups = {"nobody"}
        return scout.net.id

    def hand_over(self):
        hosts = [player for player in self._inside() if player.peer.is_host]
        for host in hosts:
            successor = self._random.choice(host.peer.players)
            self._say(f"hand over to {successor.name} from", host)
            self._run.upsets += 1
            host.peer.hand_over(successor)
        return hosts

    # Outages

    def stall(self):
        """Stop a peer or cut it off for about the timeout or longer, or pause them all."""
        extra = self._random.choice([-0.1, 0.05, 0.5, self._run.grace / 2])
        stalled = self._stall(self._timeout + extra, long=True)
        self._run.upsets += bool(stalled)
        return stalled

    def hiccup(self):
        """Do so too briefly for anyone to time out."""
        return self._stall(self._random.uniform(0.1, self._timeout / 4), long=False)

    def _stall(self, seconds, long):
        random, inside = self._random, self._inside()
        if not inside or (not long and self._outages.stalled):
            return False
        hosts = [player for player in inside if player.peer.is_host]
        how = random.choice([PAUSE, PAUSE, UNPLUG, DEAFEN, MUTE])
        victims = [random.choice((hosts or inside) if random.random() < 0.6 else inside)]
        if how == PAUSE and random.random() < 0.15 and not self._outages.stalled:
            victims = self._run.players
        for victim in victims:
            self._say(f"{how} for {seconds:.2f} s", victim)
            self._outages.stall(victim, how, seconds, long)
        return True

    def narrow(self):
        return self._limit("narrow")

    def shrink_mtu(self):
        return self._limit("shrink_mtu")

    def _limit(self, how):
        self._say(how, player := self._random.choice(self._run.players))
        self._outages.limit(player, how, self._random.uniform(0.5, 2) * self._timeout, self._random)
        return True

    def cut(self):
        """Two peers cannot reach each other, for as long as a third can relay between them."""
        inside = self._inside()
        if len(inside) < 3 or self._outages.cut or len(inside) < len(self._run.players):
            return False
        self._outages.cut = one, other = tuple(self._random.sample(inside, 2))
        self._say(f"cut {one.peer} from", other)
        return True
