import pytest
from mesh_simulation.once import Stamp
from mesh_simulation.run import Run
from mesh_simulation.scene import Scene

from replicast.mesh.state.applier import MeshFrameApplier
from replicast.mesh.state.managers import Tombstones
from replicast.nodes.client.applier import FrameApplier


@pytest.mark.parametrize("seed", range(16))
def test_a_random_game_ends_with_one_host_and_equal_worlds(seed):
    Run(seed).play()


def test_a_peer_that_stalls_in_a_random_game_is_back_as_the_same_player():
    run = Run(2, Scene(events=0, tick_rate=10, updates=20, grace=4))
    gather = run.gather
    run.gather = lambda: (gather(), run.events.stall(), run.events.stall())
    run.play()
    assert run.interrupted


def calm(**options):
    run = Run(0, Scene(peers=3, tick_rate=10, updates=10, timeout=1.2, **options))
    run.gather()
    run.net.run(1)
    return run, [player.peer for player in run.players]


def test_the_simulation_notices_a_once_field_that_is_sent_again():
    run, (_, guest, _) = calm()
    guest.refresh(*guest.world.all(Stamp))
    run.net.run(1)
    assert "more than once" in run.faults[0]


@pytest.mark.parametrize("grace", [0, 2])
def test_the_simulation_notices_a_timeout_that_no_fault_explains(grace):
    run, (_, guest, _) = calm(grace=grace)
    run.net.pause(guest)
    run.net.run(2.5)
    assert "no fault explains" in run.faults[0]


@pytest.mark.parametrize(
    ("cls", "method", "sabotage", "likeliest"),
    [
        (Tombstones, "all", lambda tombstones: (), 1),
        (MeshFrameApplier, "bind", FrameApplier.bind, 1),
    ],
)
def test_the_simulation_notices_a_broken_migration(monkeypatch, cls, method, sabotage, likeliest):
    monkeypatch.setattr(cls, method, sabotage)
    with pytest.raises(AssertionError):
        for seed in dict.fromkeys([likeliest, *range(40)]):
            Run(seed).play()
