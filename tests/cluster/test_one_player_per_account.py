"""An account has one player in the whole cluster, whatever is down when it logs in."""

from concurrent.futures import Future

import pytest
from cluster.realm import Rig, atlas, record, setup

import replicast as rc
from replicast.cluster.bus.local import LocalConnection
from replicast.cluster.persistence.log_store import LogStore
from replicast.cluster.zone.handoff_state import ZoneOutbox


def cluster(**options):
    joined = []

    def with_logins(zone):
        setup(zone)
        zone.on(rc.JoinRequested)(lambda request: request.admit(account=request.name))
        zone.on(rc.Joined)(lambda event: joined.append(event.player.name))

    game = atlas(with_logins, columns=1, tick_rate=10, lease=1, timeout=3, **options)
    return Rig(game, step=0.05), joined


def test_a_login_is_refused_while_its_players_zone_is_down_and_others_are_not():
    rig, joined = cluster()
    first = rig.join(zone="cave")
    rig.join("bob", zone="cave").close()
    rig.net.run(0.5)
    rig.net.crash(rig.worker_of("cave"))
    second = rig.connect()
    rig.join("bob")
    rig.net.run_until(lambda: second.closed, timeout=15)

    assert second.reason.cause is rc.Cause.NO_ZONE and "'cave'" in second.reason
    rig.worker(zones=["cave"])
    assert rig.join().player.id == first.player.id and joined == ["ada", "bob", "bob"]


@pytest.mark.parametrize("dies", ["0,0", "cave"])
def test_a_login_waits_for_a_player_who_is_between_zones(dies):
    rig, joined = cluster()
    first, zone = rig.join(), rig["0,0"]
    zone.hand_off(zone.players[0], "cave")
    rig.net.run_until(lambda: not zone.players)
    rig.crash(dies)
    second = rig.join(zone="cave" if dies == "0,0" else "0,0")

    assert second.player.id == first.player.id and joined == ["ada"]


@pytest.mark.parametrize("other", ["0,0", "cave"])
def test_two_logins_at_once_make_one_player(other):
    rig, joined = cluster()
    clients = [rig.connect(zone="0,0"), rig.connect(zone=other, gateway=1)]
    rig.net.run(2)

    assert joined == ["ada"]
    assert [each.reason.cause for each in clients if not each.ready] == [rc.Cause.REPLACED]


def test_a_takeover_that_a_crash_undoes_is_made_again(monkeypatch):
    rig, joined = cluster()
    first = rig.join(zone="cave")
    rig.net.run(0.3)
    with monkeypatch.context() as patch:
        append = LocalConnection.append
        patch.setattr(  # none of the zone's writes gets through
            LocalConnection,
            "append",
            lambda it, log, *rest: Future() if log == "zone.cave" else append(it, log, *rest),
        )
        connected, second = record(rig["cave"], rc.Connected), rig.connect(zone="cave")
        rig.net.run_until(lambda: connected)
        rig.net.run(0.15)
        rig.crash("cave")
    rig.net.run(3)

    assert second.ready and second.player.id == first.player.id and joined == ["ada"]


def test_a_stale_player_from_a_revived_zone_leaves_the_account_to_the_live_one():
    rig, joined = cluster(grace=1)
    first, cave = rig.join(zone="cave"), rig["cave"]
    rig.net.crash(first)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ZoneOutbox, "commit", lambda *_: ())  # the handoff is stored, but not sent
        reply = cave.hand_off(cave.players[0], "0,0")
        rig.net.run_until(lambda: reply.done)
        rig.net.crash(rig.worker_of("cave"))
    live, left = rig.join(), record(rig["0,0"], rc.Left)
    rig.worker(zones=["cave"])
    rig.net.run_until(lambda: left)

    assert [(it.player.id, it.reason.cause) for it in left] == [
        (first.player.id, rc.Cause.REPLACED)
    ]
    assert rig.join(zone="cave").player.id == live.player.id
    assert rig.join().player.id == live.player.id and joined == ["ada", "ada"]


def test_a_takeover_waits_for_slow_storage(monkeypatch):
    rig, _ = cluster()
    first = rig.join(zone="cave")
    rig.net.run(0.3)
    interruptions = []
    rig["cave"].on(rc.Interrupted)(interruptions.append)
    with monkeypatch.context() as patch:
        patch.setattr(LogStore, "busy", True)
        second = rig.connect(zone="cave")
        rig.net.run(4)  # which is longer than the timeout
    rig.net.run(1)

    assert second.ready and second.player.id == first.player.id
    assert interruptions == []
