"""Heroes carry containers over a border, while items move and the other side watches."""

from random import Random

import inventory
import pytest
from cluster.realm import Rig, atlas
from inventory import Hero, Item

import replicast as rc
from replicast.replication.containment.index import Containment


def setup(zone):
    @zone.on(rc.Joined)
    def welcome(event):
        event.player.see_around(zone.spawn(inventory.equipped(), event.player), 20)
        inventory.label(zone.world)


def realm(seed):
    rig = Rig(atlas(setup, inventory.SCHEMA, zones=[], tick_rate=10), seed, step=1 / 20)
    return rig, [rig.join(name) for name in ("ada", "bob", "cy")]


def play(seed):
    (rig, clients), dice, visited = realm(seed), Random(seed), set()
    for step in range(90):
        rig.net.run(1 / 20)
        own = [item.net.id for zone in rig.zones.values() for item in zone.world.all(Item)]
        assert len(own) == len(set(own)), "an item is in two zones, and not in one place"
        for zone in rig.zones.values():
            inventory.check_places(zone.world)
            for hero in zone.world.all(Hero):
                visited.add((hero.net.id, zone.name))
                if dice.random() < 0.15:
                    hero.pos = dice.choice([30, 92, 92, 108, 108, 170]), 50
            if step < 80:
                inventory.act(zone, dice)
        for client in clients:
            inventory.check_secrets(client)
    assert len(visited) > len(clients), "nobody crossed"
    for name in list(rig.zones)[:1]:
        rig.net.run(1.5)
        rig.crash(name)
        rig.wait_for_zones()
        inventory.check_places(rig[name].world)
    rig.net.run_until(lambda: all(client.ready for client in clients))
    rig.net.run(3)
    rig.net.assert_converged()
    for client in clients:
        inventory.check_secrets(client)
        inventory.check_places(client.world)


@pytest.mark.parametrize("seed", range(2))
def test_containers_cross_borders_and_outlast_a_crash(seed):
    play(seed)


@pytest.mark.parametrize(
    ("sabotage", "noticed"),
    [
        (inventory.forget_received_contents, "one place|leaked"),
        (lambda patch: patch.setattr(Containment, "expect", lambda *_: None), "leaked"),
    ],
)
def test_the_checks_notice(monkeypatch, sabotage, noticed):
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match=noticed):
        play(0)


def test_a_ghosts_secret_stays_hidden_when_it_moves_to_a_container_far_from_the_border():
    rig, (ada, _, cy) = realm(0)
    (zone,) = [zone for zone in rig.zones.values() if zone.world.all(Hero)]
    watcher, near, far = zone.world.all(Hero)
    watcher.pos, near.pos = (108, 50), (95, 50)
    rig.net.run(2)
    (other,) = [each for each in rig.zones.values() if each is not zone]
    ghost = other.world.get(near.hand.net.id)
    assert ada.world.get(ghost.net.id)
    with pytest.raises(rc.AuthorityError, match=r"Hero\.pack"):
        other.world.all(Hero)[0].pack.append(ghost)
    with pytest.raises(ValueError, match=r"is in Hero\.hand"):
        zone.hand_off(near.hand, other.name)

    far.pack.append(secret := near.pack.pop())
    for _ in range(30):
        rig.net.run(1 / 20)
        assert ada.world.get(secret.net.id) is None
    assert cy.world.get(secret.net.id).net.mine
