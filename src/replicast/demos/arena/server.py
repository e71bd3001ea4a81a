"""The rules, which run on whichever node is the host.

They keep no state of their own. Each tick reads the world and updates it, so the rules can be
installed on a node in the middle of a game.
"""

from random import Random
from typing import Final

import replicast as rc
from replicast.demos.arena import bots
from replicast.demos.arena.game import (
    GOAL,
    HEALTH,
    MAX_NAME,
    RADIUS,
    SECOND,
    Item,
    Line,
    Match,
    Mine,
    Pickup,
    Ship,
    match_in,
    printable,
)
from replicast.demos.arena.terrain import MIDDLE, open_spot

HUES: Final = (190, 335, 95, 25, 270, 155, 225, 55, 300, 0, 125, 245)
KILL_POINTS: Final = 3
REACH: Final = 2 * RADIUS  # the distance at which a ship touches a pickup or a mine
MINE_RADIUS: Final = 95.0
NOVA_RADIUS: Final = 260.0
KNOCKBACK: Final = 650.0
ITEM_TICKS: Final = 12 * SECOND  # how long a trident or a shield lasts


class Rules:
    """Runs the bots, pickups, mines, respawns and scoring on each of the host's ticks."""

    def __init__(self, node: rc.Node, crowd: int, seed: int | None = None) -> None:
        """Take charge of the match in `node`'s world, or start one with `crowd` ships."""
        self._node = node
        self._rng = Random(seed)
        if not node.world.all(Match):
            node.spawn(Match(crowd=crowd))
            for item in Item:
                self._put_back(node.spawn(Pickup(item=item)), 0)
        node.on(rc.Tick)(self._tick)

    def remove(self) -> None:
        """Stop running the rules, when the node is no longer the host."""
        self._node.off(self._tick)

    @property
    def _match(self) -> Match:
        return match_in(self._node.world)

    @property
    def _flying(self) -> list[Ship]:
        return [ship for ship in self._node.world.all(Ship) if ship.health]

    def _tick(self, tick: rc.Tick) -> None:
        world, match = self._node.world, self._match
        if match.paused:
            return
        match.clock += 1
        self._assign_ships()
        for ship in self._flying:
            if ship.net.owner is None:
                ship.fly(bots.steer(ship), tick.dt)
        for pickup in world.all(Pickup):
            self._update_pickup(pickup)
        for mine in world.all(Mine):
            self._update_mine(mine)
        for ship in world.all(Ship):
            self._update_ship(ship)
        for line in world.all(Line):
            if match.clock > line.made + 9 * SECOND:
                self._node.despawn(line)
        self._keep_score()

    def _assign_ships(self) -> None:
        node = self._node
        owners = [ship.net.owner for ship in node.world.all(Ship)]
        for player in node.players:
            if player not in owners:
                name = printable(player.name)[:MAX_NAME] or f"pilot {player.id}"
                self._match.announce(self._launch(name, player), " joined")
        ships = node.world.all(Ship)
        unmanned = [ship for ship in ships if ship.net.owner is None]
        if len(ships) > self._match.crowd and unmanned:
            node.despawn(min(unmanned, key=lambda ship: ship.score))
        elif len(ships) < self._match.crowd:
            taken = {ship.name for ship in ships}
            self._launch(next(name for name in bots.NAMES if name not in taken), None)

    def _launch(self, name: str, player: rc.Player | None) -> Ship:
        hue = min(HUES, key=[ship.hue for ship in self._node.world.all(Ship)].count)
        ship = Ship(name=name, hue=hue, pos=self._lonely_spot(), returns=self._match.clock)
        return self._node.spawn(ship, player)

    def _lonely_spot(self) -> rc.Vec2:
        return open_spot(self._rng, [ship.pos for ship in self._flying])

    def _update_ship(self, ship: Ship) -> None:
        clock = self._match.clock
        if ship.health:
            if clock > ship.hurt_at + 3 * SECOND and not ship.holds(Item.CROWN):
                ship.health = min(HEALTH, ship.health + 1)
        elif ship.returns < ship.hurt_at:  # it has been flying since it last returned
            self._wreck(ship)
        elif clock >= ship.returns:
            ship.pos, ship.velocity, ship.health = self._lonely_spot(), rc.Vec2(), HEALTH
            ship.net.teleport()

    def _wreck(self, ship: Ship) -> None:
        match = self._match
        ship.deaths += 1
        ship.returns = match.clock + 2 * SECOND
        match.blast(ship.pos, ship.hue, 70)
        if killer := ship.attacker:
            killer.kills += 1
            killer.score += KILL_POINTS
            match.announce(killer, f" destroyed {ship.name}")

    def _update_pickup(self, pickup: Pickup) -> None:
        holder, age = pickup.holder, self._match.clock - pickup.since
        if holder is None:
            near = (ship for ship in self._flying if ship.pos.distance(pickup.pos) < REACH)
            if age >= 0 and (finder := next(near, None)):
                self._hand(pickup, finder)
        elif not holder.health:
            self._hand(pickup, None)
            pickup.pos = holder.pos
        elif pickup.item is Item.CROWN:
            holder.score += age % SECOND == 0 and not holder.protected
        elif pickup.item is Item.NOVA:
            if pickup.triggered or (holder.net.owner is None and bots.is_cornered(holder)):
                self._explode(holder.pos, NOVA_RADIUS, 150, holder)
                self._put_back(pickup, 8 * SECOND)
        elif age >= ITEM_TICKS:
            self._put_back(pickup, 5 * SECOND)

    def _hand(self, pickup: Pickup, ship: Ship | None) -> None:
        pickup.holder, pickup.since, pickup.triggered = ship, self._match.clock, False
        self._node.give(pickup, ship.net.owner if ship else None)

    def _put_back(self, pickup: Pickup, delay: int) -> None:
        self._hand(pickup, None)
        pickup.pos = MIDDLE if pickup.item is Item.CROWN else self._lonely_spot()
        pickup.since += delay

    def _update_mine(self, mine: Mine) -> None:
        mine.laid = mine.laid or self._match.clock
        others = (ship for ship in self._flying if ship is not mine.layer)
        tripped = any(ship.pos.distance(mine.pos) < REACH for ship in others)
        if tripped:
            self._explode(mine.pos, MINE_RADIUS, 90, mine.layer)
        if tripped or mine.layer is None or self._match.clock > mine.laid + 12 * SECOND:
            self._node.despawn(mine)

    def _explode(self, pos: rc.Vec2, radius: float, damage: int, cause: Ship | None) -> None:
        """Damage and push the nearby ships.

        Clients cannot predict the push, so it causes corrections.
        """
        self._match.blast(pos, cause.hue if cause else 0, radius)
        for ship in self._flying:
            if ship is not cause and (force := 1 - ship.pos.distance(pos) / radius) > 0:
                ship.velocity += (ship.pos - pos).normalized() * KNOCKBACK
                ship.hurt(round(damage * force), cause)

    def _keep_score(self) -> None:
        match, ships = self._match, self._node.world.all(Ship)
        leader = max(ships, key=lambda ship: ship.score, default=None)
        if match.clock == match.resumes:
            match.winner = None
            for ship in ships:
                ship.score = ship.kills = ship.deaths = 0
            for pickup in self._node.world.all(Pickup):
                self._put_back(pickup, 0)
        elif match.clock > match.resumes and leader and leader.score >= GOAL:
            match.winner, match.resumes = leader, match.clock + 5 * SECOND
