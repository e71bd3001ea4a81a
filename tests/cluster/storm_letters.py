"""The objects of a cluster's storm that are hidden, despawned and sent once, with their checkers.

Each value that no client may be sent is negative, so a copy shows by itself whether it has leaked.
"""

from collections import Counter, defaultdict

import replicast as rc

DOWNLOAD_TIME = 0.5  # seconds, on a clear line
MOST_LETTERS = 3  # in a zone that spawns another


class Letter(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    text: int = 0  # negative while it is in a group that has no player
    seal: int = rc.field(default=0, visible=rc.OWNER)  # negative, as it has no owner
    barred: str = ""  # the account that it is hidden from
    born: int = rc.field(default=0, delivery="once")


class Letters:
    """Spawns, hides, moves and despawns letters, and gives each write a number of its own."""

    def __init__(self, dice, spot):
        self.dice, self.spot = dice, spot
        self.stamp = 0
        self.borns = defaultdict(set)  # by id: every value that `born` has had

    def write(self, letter):
        self.stamp = letter.born = stamp = self.stamp + 1
        letter.text, letter.seal = -stamp if letter.net.groups else stamp, -stamp
        self.borns[letter.net.id].add(stamp)

    def spawn(self, zone):
        player = self.dice.choice([None, None, *zone.players])
        near = [ship.pos for ship in zone.world if getattr(ship, "name", "")]
        letter = zone.spawn(Letter(pos=self.dice.choice([self.spot(), *near])))
        if player is not None:
            letter.barred = player.account
            zone.hide(letter, player)
        self.write(letter)

    def play(self, zone, names):
        dice, letters = self.dice, zone.world.all(Letter)
        if len(letters) < MOST_LETTERS and dice.random() < 1 / (1 + 2 * len(letters)):
            self.spawn(zone)
        if not letters:
            return
        letter, roll = dice.choice(letters), dice.random()
        if roll < 0.25:
            letter.net.groups = () if letter.net.groups else ["nobody"]
        elif roll < 0.45:
            letter.pos = self.spot()
        elif roll < 0.5:
            zone.hand_off(letter, dice.choice(names))
        self.write(letter)
        if roll > 0.88:
            zone.despawn(letter)


class Secrecy:
    """A client holds nothing that was hidden from it, in its world or in a despawned object."""

    def __init__(self, fail):
        self.fail = fail
        self.despawned = []  # with the account and the player of each one's client

    def saw(self, account, client, event):
        if isinstance(event, rc.Despawned):
            self.despawned.append((account, client, event.obj))
        self.check(account, client, event.obj)

    def check(self, account, client, obj):
        if isinstance(obj, Letter):
            leaked = obj.text < 0 or obj.seal or obj.barred == account
        else:
            leaked = getattr(obj, "gold", 0) and obj.name != account
        if leaked:
            state = "" if obj.net.alive else "despawned "
            self.fail(f"secrecy: {account}, in {client.zone}, has the {state}{obj!r:.150}")

    def judge(self, clients):
        """Catch what was written into a copy without an event."""
        held = [(name, client, obj) for name, client in clients.items() for obj in client.world]
        for each in held + self.despawned:
            self.check(*each)


class SentOnce:
    """A copy's `born` is one that the letter has had. It changes only when its view is sent again.

    That is when its player enters a zone, by a handoff or a restore.
    """

    def __init__(self, letters, fail):
        self.letters, self.fail = letters, fail
        self.entries = defaultdict(list)  # by account: when its player entered a zone
        self.changes = Counter()  # by client and id

    def saw(self, account, client, event):
        if not isinstance(letter := event.obj, Letter) or isinstance(event, rc.Despawned):
            return
        if letter.born not in self.letters.borns[letter.net.id]:
            self.fail(f"sent once: {account} has a value that {letter!r} never had")
        if isinstance(event, rc.Changed) and "born" in event.old:
            self.changes[client, letter.net.id] += 1
            if self.changes[client, letter.net.id] > len(self.entries[account]):
                self.fail(f"sent once: {account} was sent {letter!r} again")

    def rewrite_in_calm(self, zones, now):
        """Write every letter. No copy may follow, unless its view may still be on its way."""
        self.changes.clear()
        for times in self.entries.values():
            times[:] = [time for time in times if now - time < DOWNLOAD_TIME]
        for zone in zones:
            for letter in zone.world.all(Letter):
                self.letters.write(letter)

    def judge_download(self, client, zone):
        """A client that has just logged in has the present values of its own zone's letters."""
        for letter in zone.world.all(Letter):
            if (copy := client.world.get(letter.net.id)) and copy.born != letter.born:
                self.fail(f"sent once: a new client has {copy!r}, and not {letter.born}")
