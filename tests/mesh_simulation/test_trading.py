"""Gold and secrets outlast one crashed host after another, and the checks notice if they do not."""

import pytest
from mesh_game import TIMEOUT

from mesh_simulation.run import Run
from mesh_simulation.scene import Scene
from replicast.mesh.roles.visibility_recovery import VisibilityRecovery
from replicast.mesh.state.backup_store import BackupStore
from replicast.mesh.state.rollback import Rollback


def crash_hosts(seed, peers=4):
    """Crash each host in turn until one peer is left, some of them as soon as they take over."""
    run = Run(seed, Scene(peers, tick_rate=20, updates=20))
    run.gather()
    run.net.run_until(run.is_at_peace, 30)
    for gap in [TIMEOUT, *(run.random.choice([0.02, 0.3, TIMEOUT]) for _ in range(peers - 2))]:
        run.net.run(gap)
        run.net.crash(run.events.remove("crash", next(p for p in run.players if p.peer.is_host)))
        run.net.run_until(run.is_at_peace, 30)
    run.net.run(0.1)
    assert not run.faults, run.faults[0]


def test_gold_and_secrets_outlast_every_host():
    crash_hosts(0)


@pytest.mark.parametrize(
    ("cls", "method", "noticed", "likeliest"),
    [
        (Rollback, "return_to", "its books say", 0),
        (VisibilityRecovery, "restore_objects", "hidden from it", 1),
        (BackupStore, "keys_for", "has lost a part", 0),
    ],
)
def test_the_checks_notice_a_broken_restore(monkeypatch, cls, method, noticed, likeliest):
    monkeypatch.setattr(cls, method, lambda *_: ())
    with pytest.raises(AssertionError, match=noticed):
        for seed in dict.fromkeys([likeliest, *range(8)]):
            crash_hosts(seed)
