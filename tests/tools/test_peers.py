"""The tools on a peer, whose role changes under them."""

import pytest
from prometheus_client import CollectorRegistry

import replicast as rc
from replicast.testing import Network
from replicast.tools import Inspector, Metrics, Playback, Recorder


class Pawn(rc.Replica, authority=rc.OWNER, orphans="host"):
    x: int = 0
    banner: bytes = b""


class Score(rc.Replica):
    log: list[int] = rc.field(default_factory=list)


class Shout(rc.Message):
    text: str


schema = rc.Schema("board", [Pawn, Score, Shout])


def picture(node):
    pawns = {(p.net.id, p.net.owner and p.net.owner.id, p.x) for p in node.world.all(Pawn)}
    return pawns, [list(score.log) for score in node.world.all(Score)]


def gather(net, count=3):
    peers = []
    for n in range(count):
        peers.append(
            peer := rc.Peer(schema, f"p{n}:1", "p0:1" if n else None, f"p{n}", grace=0, network=net)
        )
        net.run_until(lambda: peers[-1].ready, timeout=60)
        peers[0].spawn(Pawn(), peers[0].players[-1])

        @peer.on(rc.Tick)
        def play(tick, peer=peer):
            for pawn in peer.world.all(Pawn):
                if pawn.net.owner is peer.player:
                    pawn.x, pawn.banner = tick.tick, bytes([tick.tick % 256]) * 100
            for score in peer.world.all(Score) if peer.is_host and tick.tick % 10 == 0 else ():
                score.log.append(peer.player.id)

    peers[0].spawn(Score())
    return peers


def test_a_recording_goes_on_while_its_peer_becomes_the_host_and_steps_down(net, tmp_path):
    first, second, third = gather(net)
    recorder, pictures = Recorder(second, tmp_path / "game.rec"), {}
    Metrics(second, registry=(registry := CollectorRegistry()))

    def watch(done, seconds=1.0):
        deadline = net.now + 60
        while (seconds := seconds - 0.005 * done()) > 0 and net.now < deadline:
            net.run(0.005)
            if (
                not second.is_host or second.tick not in pictures
            ):  # a host's tick ends as it is sent
                pictures[second.tick] = picture(second)
        assert done()

    watch(lambda: True)
    net.crash(first)
    watch(lambda: second.is_host and third.host.id == second.player.id)
    third.send(Shout(text="to the host"))
    watch(lambda: True, 2)
    assert registry.get_sample_value("replicast_tick_duration_seconds_count") > 30
    second.hand_over(second.players[-1])
    watch(lambda: third.is_host and not second.is_host)
    recorder.close()

    assert recorder.error is None
    with Playback(tmp_path / "game.rec", schema) as playback:
        heard = []
        for kind in (rc.Spawned, rc.Despawned, rc.Left, Shout):
            playback.on(kind)(heard.append)
        differing = []
        while not playback.ended:
            playback.step()
            if picture(playback) != pictures.get(playback.tick, picture(playback)):
                differing.append(playback.tick)
        assert not differing
        assert set(playback.world.all(Score)[0].log) == {1, 2, 3}
    assert [type(event) for event in heard] == [rc.Spawned] * 4 + [rc.Left, Shout]


def test_the_inspector_follows_a_peer_s_direct_sessions_and_its_rise(ask):
    net = Network(seed=1, latency=0.02)
    first, second, third = gather(net)
    third.on(rc.Tick)(lambda _: third.send(Shout(text="x" * 50)))
    with second:
        inspector = Inspector(second)
        net.run(11)
        overview = ask(inspector, "overview")
        received = {it["name"]: dict(it["fields"]) for it in overview["traffic"]["received"]}
        assert received["Pawn"]["banner"] == pytest.approx(2 * 30 * 100, rel=0.1)
        assert received["Shout"]["(message)"] == pytest.approx(30 * 52, rel=0.1)
        assert [player["name"] for player in overview["players"] if "rtt" in player] == ["p0", "p2"]

        first.close()
        net.run_until(lambda: second.is_host)
        net.run(1)
        assert ask(inspector, "overview")["hosting"]
        viewers = ask(inspector, "object", id=second.world.all(Score)[0].net.id)["viewers"]
        assert {viewer["name"]: viewer["sees"] for viewer in viewers} == {"p1": True, "p2": True}
