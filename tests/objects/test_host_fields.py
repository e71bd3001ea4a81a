"""Fields with `visible=rc.HOST`, and `rc.fields`."""

import dataclasses

import pytest
from games import copy_of, join, serve, settle

import replicast as rc
from replicast.cluster import Atlas, Gateway, Worker
from replicast.testing import Bus, Network


class Chest(rc.Replica, authority=rc.OWNER, owner_spawn=True, orphans="host", rate=10):
    lid: int = rc.field(default=0, min=0, max=9, was="top")
    code: int = rc.field(default=0, visible=rc.HOST)
    loot: list[str] = rc.field(default_factory=list, visible=rc.HOST)
    cache: int = rc.local(default=0)


SCHEMA = rc.Schema("test", [Chest])
SECRETS = {"code": 1234, "loot": ["ruby"]}


def secrets(chest):
    return {"code": chest.code, "loot": chest.loot}


def is_blank(chest):
    return secrets(chest) == {"code": 0, "loot": []}


@pytest.fixture
def net():
    return Network(seed=1, latency=0.02, step=1 / 30)


def test_no_player_reads_or_writes_one_and_it_takes_no_bytes(net):
    server, schema = serve(net, Chest)
    owner, local = join(net, schema), server.local_client()
    chest = server.spawn(Chest(**SECRETS), owner=server.players[0])
    proposed = owner.spawn(Chest(code=5))
    settle(net, 1)
    before = owner.stats.bytes_received
    chest.loot.append("x" * 100_000)
    settle(net, 1)
    assert owner.stats.bytes_received - before < 5000
    assert all(is_blank(copy_of(chest, each)) for each in (owner, local))
    assert is_blank(copy_of(proposed, server)) and is_blank(proposed)
    with pytest.raises(rc.AuthorityError):
        copy_of(chest, owner).code = 1


@pytest.mark.parametrize("ending", ["crash", "close", "hand_over"])
def test_a_peer_reads_one_only_while_it_is_the_host(net, ending):
    host = rc.Peer(SCHEMA, "host:1", network=net)
    peers = [rc.Peer(SCHEMA, join=host.invite, network=net) for _ in range(2)]
    net.run_until(lambda: all(peer.ready for peer in peers))
    chest = host.spawn(Chest(), owner=host.players[1])
    net.run(0.5)
    chest.code = 1234
    chest.loot.append("ruby")
    net.run(2)
    assert all(is_blank(copy_of(chest, peer)) for peer in peers)
    if ending == "hand_over":
        host.hand_over(host.players[1])
    else:
        net.crash(host) if ending == "crash" else host.close()
    net.run_until(lambda: any(peer.is_host for peer in peers), timeout=60)
    settle(net, 1)
    for peer in [*peers, host] if ending == "hand_over" else peers:
        seen = copy_of(chest, peer)
        assert secrets(seen) == SECRETS if peer.is_host else is_blank(seen)


def test_zones_store_one_and_hand_it_over(net):
    Gateway("server:7777", bus=(bus := Bus(net)), network=net)
    atlas = Atlas(SCHEMA, lambda zone: None, zones=["a", "b"], start="b", checkpoint=1)
    worker = Worker(atlas, bus=bus, network=net)
    net.run_until(lambda: len(worker.zones) == 2)
    chest = worker.zones["a"].spawn(Chest(**SECRETS))
    id = chest.net.id
    worker.zones["a"].hand_off(chest, "b")
    net.run(3)
    net.crash(worker)
    worker = Worker(atlas, bus=bus, network=net)
    net.run_until(lambda: "b" in worker.zones, timeout=60)
    assert secrets(worker.zones["b"].world.get(id)) == SECRETS
    assert is_blank(join(net, SCHEMA).world.get(id))


@pytest.mark.parametrize(
    "options", [{"authority": rc.OWNER}, {"smooth": True}, {"predicted": True}]
)
def test_options_that_need_a_player_are_refused(options):
    with pytest.raises(rc.SchemaError, match=r"Safe\.code: "):

        class Safe(rc.Replica):
            code: float = rc.field(default=0.0, visible=rc.HOST, **options)


def test_fields_lists_the_replicated_fields_with_the_options_in_effect():
    lid, code, loot = rc.fields(Chest)
    assert (lid.name, lid.type, lid.default, lid.max, lid.was) == ("lid", int, 0, 9, "top")
    assert (lid.authority, lid.rate, code.authority, code.visible) == (
        rc.OWNER,
        10,
        rc.HOST,
        rc.HOST,
    )
    assert (loot.type, loot.default, loot.delivery) == (list[str], dataclasses.MISSING, "reliable")
    assert rc.fields(Chest()) == (lid, code, loot)

    class Say(rc.Message):
        about: "Chest | None"

    assert [(each.name, each.type) for each in rc.fields(Say)] == [("about", Chest | None)]
    with pytest.raises(TypeError, match="Replica or Message"):
        rc.fields(3)
