"""One peer's game, which plays at random and checks the promises that it can see for itself."""

import math
from collections import defaultdict

from mesh_game import Bullet, Crate, Door, Note, Shield, Ship

import replicast as rc
from mesh_simulation.logins import STRANGER
from mesh_simulation.once import SentOnce, Stamp
from mesh_simulation.scouting import Runner, Scout, Scouting
from mesh_simulation.trading import Purse, Trading, Wealth

DOORS = 3
MAX_WEIGHT = 400
TOO_HEAVY = "x" * 128 * (MAX_WEIGHT + 1)
IN_FLIGHT = 0.3  # seconds by which an owner's last state has been presented
DOWNLOAD = 2.0  # seconds by which a new host's world has arrived, unless a line is faulty
SILENCES = (rc.Cause.TIMED_OUT, rc.Cause.OVERFLOW, rc.Cause.STALLED, rc.Cause.EXPIRED)


class Player:
    def __init__(self, run, name, guide, former=None):
        """It joins through `guide`. `former` has the same account, and is to be taken over."""
        self.run, self.random = run, run.random
        self.account = former.account if former else name
        self.former = former
        self.is_doomed = False  # whether it is a host that will hear nobody again
        self.outgoing = False  # whether its account is logging in again
        self.guide, self.started_at = guide, run.net.now
        self.peer = peer = run.start_peer(name, guide, token=self.account, max_weight=MAX_WEIGHT)
        peer.smoothing = self.random.choice(["interpolate", "off"])
        self.objects = {}  # every object that it has had, by id
        self.destroyed = set()
        self.written_by = {}  # by id: the owner's id when it last looked
        self.copied_from = {}  # by id: the host that last sent a departed player's object
        self.sent = former.sent if former else defaultdict(int)  # by the receiver's id
        self.received = defaultdict(int)
        self.joined = []
        self.left = set()  # players' ids
        self.away = set()
        self.readies = 0
        self.joined_a_side = False  # whether it joined without meeting those who were away
        self.host_changed_at, self._term = -math.inf, 0
        for number in range(DOORS):
            peer.place(Door(), number)
        peer.on(rc.Spawned)(self._spawned)
        peer.on(rc.Despawned)(self._despawned)
        peer.on(rc.Changed)(self._changed)
        peer.on(rc.Joined)(self._joined)
        peer.on(rc.Left)(self._left)
        peer.on(rc.Interrupted)(self._interrupted)
        peer.on(rc.Resumed)(lambda event: self.away.remove(event.player))
        peer.on(rc.Ready)(self._ready)
        peer.on(rc.HostChanged)(self._host_changed)
        peer.on(rc.Tick)(self._tick)
        peer.on(Note)(self._note)
        peer.on(rc.JoinRequested)(run.logins.ask)
        peer.on(rc.Disconnected)(self._disconnected)
        for kind in (rc.Violation, rc.Unmatched):
            peer.on(kind)(self._upset)
        self.trading = Trading(self)
        self.sent_once = SentOnce(self)
        self.scouting = Scouting(self) if run.scouts else None

    def fail(self, what):
        self.run.faults.append(f"at {self.run.net.now:.2f} s, {self.peer} {what}")

    # Checks

    def _upset(self, event):
        if not (self.run.greedy and "past max_weight" in getattr(event, "detail", "")):
            self.fail(f"was told {event}")

    def _left(self, event):
        self.joined.remove(event.player)
        self.left.add(event.player.id)
        self.away.discard(event.player)
        explained = self.is_doomed or self.run.has_lost(event.player) or self._strands(event.player)
        if event.reason.cause in SILENCES and not explained:
            self.run.notice_split(self, event.player)
            self.fail(f"was told {event}, which no fault explains")

    def _strands(self, player):
        """Whether this peer's side has given way, and that player joined it during the split."""
        newcomers = (each.peer.player.id for each in self.run.players if each.joined_a_side)
        return self.peer.is_away(self.peer.player) and player.id in newcomers

    def _interrupted(self, event):
        if not self.run.grace or event.player in self.away:
            self.fail(f"was told {event}")
        alone = event.player is self.peer.player and self.run.crashed  # so it blames itself
        if not alone and not self.run.explains_absence(event.player):
            self.fail(f"was told {event}, which no fault explains")
        self.away.add(event.player)
        self.run.interrupted.add(event.player.id)

    def _host_changed(self, event):
        """With no backup, a new host hides what a player lacks. This game shows its open kinds."""
        peer, self.host_changed_at = self.peer, self.run.net.now
        if not self.run.upsets:
            self.fail(f"was told {event}, which no fault explains")
        for obj in peer.world if peer.is_host and not event.intact else ():
            for player in () if isinstance(obj, Scout | Purse | Shield) else peer.players:
                peer.reset_visibility(obj, player)

    @property
    def rewound(self):
        """Whether it has been away, so that what it saw or did may have been undone."""
        return self.readies and self.peer.player.id in self.run.interrupted

    def _disconnected(self, event):
        """Of two peers with one account, the former goes, unless it hosts alone."""
        if self.outgoing and event.reason.cause is rc.Cause.REPLACED:
            self.run.players.remove(self)
        elif self.former and "this account is hosting the game" in event.reason:
            self.run.players.remove(self)
            self.former.outgoing = False
        elif event.reason.cause is rc.Cause.EXPIRED and self._strands(self.peer.player):
            self.run.events.remove("strand", self)
        elif not self.readies and self.run.explains_failed_join(self, event.reason.cause):
            self.run.players.remove(self)
            self.run.retries.append(self)
        else:
            self.fail(f"was told {event}")

    def is_changing_host(self):
        """Whether it may yet be sent a new host's world."""
        if self._term != (term := self.peer._mesh.term):  # a failed handover has no `HostChanged`
            self._term, self.host_changed_at = term, self.run.net.now
        until = self.run.outages.delay(self.host_changed_at, DOWNLOAD)
        return self.run.net.now < until or not self.peer.has_host

    def _is_rolling_back(self):
        """Whether it is being given the whole tick from which a crashed host's successor starts."""
        return (self.run.crashed or self.run.outages.stalls) and self.is_changing_host()

    def _spawned(self, event):
        id, comes_and_goes = event.obj.net.id, isinstance(event.obj, Scout | Purse)
        despawner = self.run.cleared.get(id)
        stands = despawner in self.run.players and not despawner.rewound
        if self.rewound:
            self.destroyed.discard(id)
        elif id in self.destroyed and not stands and (self._is_rolling_back() or comes_and_goes):
            self.destroyed.remove(id)
            self.run.revived.add(id)
            if not self.run.crashed and not self.run.outages.stalls:
                self.fail(f"has {event.obj!r} #{id} back, with no crash to undo its despawn")
        elif id in self.destroyed or (id in self.objects and not comes_and_goes):
            self.fail(f"had {event.obj!r} #{id} spawned twice")
        self.objects[id] = event.obj
        self._note_source(event.obj)

    def _despawned(self, event):
        if (
            self.rewound or isinstance(event.obj, Scout | Purse)
        ) and event.reason is rc.DespawnReason.OUT_OF_VIEW:
            return
        if event.reason not in (rc.DespawnReason.DESTROYED, rc.DespawnReason.OWNER_LEFT):
            self.fail(f"lost {event.obj!r} #{event.obj.net.id}: {event.reason} {event.detail}")
        self.destroyed.add(event.obj.net.id)

    def _changed(self, event):
        """A gift or a takeover may go back to the host's copy, and a crash may undo that copy."""
        obj, id = event.obj, event.obj.net.id
        writers = {obj.net.owner and obj.net.owner.id, self.written_by.get(id)}
        away = obj.net.owner and self._was_away(obj.net.owner)
        taken_over = writers & self.run.logged_in_again or away
        excused = (
            self.rewound
            or taken_over
            or id in self.run.given
            or id == self.run.greedy  # the host's copy replaces a write that it has refused
            or self.copied_from.get(id) in self.run.crashed
        )
        owner = obj.net.owner
        hosts = isinstance(obj, Crate) or owner is None or owner.id in self.run.gone_at
        hosts = hosts or (self.run.outages.stalls and owner.id in self.run.hosts)
        excused = excused or (hosts and self._is_rolling_back())
        if not excused and getattr(obj, "beat", 0) < event.old.get("beat", 0):
            self.fail(f"saw {obj!r} #{id} go back from {event.old['beat']}")
        self._note_source(obj)
        if isinstance(obj, Ship) and len(obj.name) >= len(TOO_HEAVY) and not obj.net.mine:
            self.fail(f"holds more of #{id} than max_weight")

    def _was_away(self, owner):
        """Whether a player has been away, or has given up on the host that this peer follows."""
        peers = (each.peer for each in self.run.players if each.readies)
        hostless = (peer for peer in peers if peer.player.id == owner.id and not peer.has_host)
        gave_up = self.peer.has_host and any(it.host.id == self.peer.host.id for it in hostless)
        return owner.id in self.run.interrupted or (gave_up and self.run.explains_absence(owner))

    def _note_source(self, obj):
        """What comes well after its owner has gone can only be a host's copy."""
        self.copied_from.pop(obj.net.id, None)
        now, owner = self.run.net.now, obj.net.owner
        self.written_by[obj.net.id] = owner and owner.id
        if owner and now > self.run.gone_at.get(owner.id, now) + IN_FLIGHT:
            self.copied_from[obj.net.id] = self.peer.host.id

    def _joined(self, event):
        if event.player in self.joined:
            self.fail(f"heard twice that {event.player} joined")
        if event.player.name.startswith(STRANGER):
            self.fail("heard that a stranger has joined")
        self.joined.append(event.player)

    def _ready(self, event):
        self.readies += 1
        self.joined_a_side = any(not each.linked for each in self.peer._mesh.peers.members.values())
        if self.former:
            self.run.logged_in_again.add(self.peer.player.id)
        self.peer.spawn(Ship(name=self.peer.player.name), self.peer.player)

    def _note(self, note):
        sender = note.net.sender.id
        self.received[sender] += 1
        stalled = (stall.player for stall in self.run.outages.stalls if stall.player.readies)
        given_up = {each.peer.player.id for each in stalled} & self.run.hosts
        lossy = self.run.logged_in_again | self.run.interrupted | given_up
        if {sender, self.peer.player.id} & lossy:  # some may have been lost
            self.received[sender] = max(self.received[sender], note.number)
        if note.number != self.received[sender]:
            self.fail(f"got note {note.number} from {sender}, not {self.received[sender]}")
        named = self.run.named.get((sender, self.peer.player.id, note.number))
        if (
            named
            and note.about is None
            and not {sender, self.peer.player.id} & self.run.interrupted
        ):
            self.run.unresolved.append((self, named))

    # Play

    def _tick(self, event):
        peer, random = self.peer, self.random
        if not self.run.playing:
            return
        for obj in peer.world.all(rc.Replica):
            writes = peer.is_host if isinstance(obj, Crate) else obj.net.mine
            if (
                writes
                and not isinstance(obj, Door | Runner | Wealth | Stamp)
                and random.random() < 0.7
            ):
                obj.beat += 1
        if random.random() < 0.5:
            random.choice(HOSTS if peer.is_host and random.random() < 0.5 else ANYONES)(self)
        if self.scouting:
            self.scouting.act()

    def pick(self, cls, mine=False):
        objects = [obj for obj in self.peer.world.all(cls) if obj.net.mine or not mine]
        return self.random.choice(objects) if objects else None

    def fly(self):
        if ship := self.pick(Ship, mine=True):
            ship.pos += (1, self.random.random())
            ship.log.append(ship.beat)
            del ship.log[:-5]
            ship.name = f"ship {ship.beat}"
            ship.target, ship.secret = self.pick(Crate), ship.beat

    def shoot(self):
        bullet = self.peer.spawn(Bullet(shooter=self.pick(Ship, mine=True)), self.peer.player)
        self.write(bullet)

    def clear(self):
        if bullet := self.pick(Bullet, mine=True):
            if not self.peer.is_host:
                self.run.cleared[bullet.net.id] = self
            self.peer.despawn(bullet)

    def write(self, about=None):
        about = about or self.pick(Crate)
        for player in self.peer.players:
            if player is not self.peer.player:
                self.sent[player.id] += 1
                key = self.peer.player.id, player.id, self.sent[player.id]
                self.run.named[key] = about and about.net.id
                self.peer.send(Note(number=self.sent[player.id], about=about), to=player)

    def claim(self):
        if crate := self.pick(Crate):
            self.run.replies.append((self, self.peer.claim(crate)))

    def call(self):
        if ship := self.pick(Ship):
            self.run.replies.append((self, ship.hail("hi")))
        if crate := self.pick(Crate):
            self.run.replies.append((self, crate.knock()))

    def give(self):
        if self.random.random() < 0.3 and (
            obj := self.pick(self.random.choice([Ship, Crate]), True)
        ):
            self.run.given.add(obj.net.id)
            self.peer.give(obj, self.random.choice([None, *self.peer.players]))

    def stock(self):
        crate = self.peer.spawn(Crate(friend=self.pick(Crate), items={"gold": 1}))
        if self.random.random() < 0.3:
            crate.net.add(Shield(charge=3))
        self.write(crate)

    def loot(self):
        if crate := self.pick(Crate):
            crate.items[self.random.choice("abc")] = crate.beat
            crate.friend = self.pick(Crate)
        if ship := self.pick(Ship):
            ship.score += 1

    def smash(self):
        cls = self.random.choices([Crate, Bullet, Shield, Door], [8, 4, 2, 1])[0]
        if obj := self.pick(cls):
            self.peer.despawn(obj)

    def swing(self):
        if door := self.pick(Door):
            door.open = not door.open


ANYONES = [
    Player.fly,
    Player.shoot,
    Player.clear,
    Player.write,
    Player.claim,
    Player.call,
    Player.give,
]
HOSTS = [Player.stock, Player.loot, Player.smash, Player.swing]
