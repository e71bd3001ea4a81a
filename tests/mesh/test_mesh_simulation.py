import pytest
from mesh_simulation.run import Run

from replicast.mesh.state.applier import MeshFrameApplier
from replicast.mesh.state.managers import Tombstones
from replicast.nodes.client.applier import FrameApplier


@pytest.mark.parametrize("seed", [*range(8), 9])  # in 9, an owner despawns between two terms
def test_a_random_game_ends_with_one_host_and_equal_worlds(seed):
    Run(seed).play()


def test_a_peer_that_stalls_in_a_random_game_is_back_as_the_same_player():
    Run(2, stalls=True).play()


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
