"""The mesh's simulation and the cluster's storm notice a login that fails to take a player over."""

import pytest
from cluster.storm import Storm
from cluster.storm_scene import SMALL

from mesh_simulation.run import Run
from mesh_simulation.scene import Scene
from replicast.cluster.zone.accounts import AccountDirectory
from replicast.cluster.zone.admission import ZoneAdmission
from replicast.nodes.server.roster import Roster


@pytest.fixture(autouse=True)
def accounts_are_forgotten(monkeypatch):
    enrol = Roster.enrol
    monkeypatch.setattr(Roster, "enrol", lambda r, hosted: (enrol(r, hosted), r.accounts.clear()))


def test_on_a_mesh():
    run = Run(0, Scene(peers=3, tick_rate=10, updates=10))
    run.playing = False
    run.gather()
    run.net.run_until(run.is_at_peace, 30)
    run.events.take_over()
    with pytest.raises(AssertionError, match="is a new player"):
        run.net.run_until(run.is_at_peace, 30)


def test_in_a_cluster(monkeypatch):
    monkeypatch.setattr(ZoneAdmission, "hear", lambda logins, message: None)
    monkeypatch.setattr(AccountDirectory, "_is_absent", lambda accounts, subject: True)
    storm = Storm(0, SMALL)
    storm.rig.ship_of(client := storm.clients["player0"]).pos = (150, 50)
    storm.rig.net.run_until(lambda: client.zone == "1,0" and client.ready)
    with pytest.raises(AssertionError, match="is a new player"):
        storm.take_over_in_calm()
