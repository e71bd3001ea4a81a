import pytest
from lockstep.arena import SCHEMA, Table, Unit, describe, heard, rules
from lockstep.soak import SAMPLE

import replicast as rc
from replicast.lockstep import Confirmed, MatchFileError, Replay
from replicast.testing import Network


def replayed(path, **options):
    replay, checksums = rules(Replay(path, SCHEMA, **options)), {}
    replay.on(Confirmed)(lambda it: checksums.update({it.turn: it.checksum}))
    replay.run()
    return replay, checksums


def test_the_sample_match_still_replays_to_its_checksum():
    replay, _ = replayed(SAMPLE, sync_test=True)
    assert (replay.turn, replay.checksum, replay.damage) == (118, 0xCEBA5C5A, None)


def test_a_players_file_and_a_late_spectators_replay_to_the_same_end(net, tmp_path):
    table = Table(net, 1, busy=True, rollback=4)
    player = table.add(record=tmp_path / "player")
    table.start()
    table.play(20)
    spectator = table.add(spectator=True, record=tmp_path / "spectator")
    table.play(20)
    ends = {}
    spectator.on(Confirmed)(lambda it: ends.update({it.turn: describe(spectator)}))
    table.play(2)
    player.close(), spectator.close()
    for match, name in ((player, "player"), (spectator, "spectator")):
        replay, checksums = replayed(tmp_path / name)
        assert checksums == table.checksums[match] and replay.damage is None
        assert (replay.turn, replay.checksum, replay.seed) == (match.confirmed, match.checksum, 1)
    assert describe(replay) == ends[replay.turn - 1]


def test_a_crash_loses_no_turn(tmp_path):
    table = Table(Network(), 1, busy=True, record=tmp_path / "crashed")
    with table.start()[0] as match:
        table.play(20)
        replay, _ = replayed(tmp_path / "crashed")
    assert (replay.turn, replay.checksum) == (match.confirmed, match.checksum)
    assert replay.damage.endswith(f"damaged after {match.confirmed} whole turns: it ends too soon")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, at: data[:at],
        lambda data, at: data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :],
        lambda data, at: data[:at] + bytes(len(data) - at),
    ],
    ids=["cut", "flipped", "zeroed"],
)
def test_a_damaged_file_plays_to_its_last_whole_turn_and_says_so(tmp_path, caplog, damage):
    data, (_, whole), reached = SAMPLE.read_bytes(), replayed(SAMPLE), []
    for at in (600, 601, 1000, 2000, len(data) - 1):
        (path := tmp_path / str(at)).write_bytes(damage(data, at))
        replay, checksums = replayed(path)
        assert checksums.items() <= whole.items() and len(checksums) == replay.turn
        assert f"damaged after {replay.turn} whole turns" in replay.damage
        assert replay.damage in caplog.text and not replay.step()
        reached.append(replay.turn)
    assert 0 < reached[0] < reached[2] < reached[3] < reached[4] == len(whole)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"PK\3\4" + data, "not a replicast match file"),
        (lambda data: data.replace(b"\n", b"\r\n"), "not a replicast match file"),
        (
            lambda data: data[:16] + b"\4" + data[17:],
            "has format 4, and .* reads format 3",
        ),
        (lambda data: data[:40], "has no whole turn"),
    ],
)
def test_what_is_no_match_is_refused(tmp_path, change, words):
    (path := tmp_path / "odd.match").write_bytes(change(SAMPLE.read_bytes()))
    with pytest.raises(MatchFileError, match=f"odd.match .*{words}"):
        Replay(path, SCHEMA)


def test_arguments_in_the_wrong_order_are_explained():
    with pytest.raises(TypeError, match="a Replay takes a path and then its Schema"):
        Replay(SCHEMA, SAMPLE)


def test_other_classes_or_other_rules_are_noticed():
    with pytest.raises(MatchFileError, match="not played with this version"):
        Replay(SAMPLE, rc.Schema("arena", SCHEMA.classes[:-1]))
    replay = rules(Replay(SAMPLE, SCHEMA))
    turns = heard(replay, Confirmed)
    replay.on(rc.Tick)(lambda it: replay.turn == 7 and replay.spawn(Unit()))
    with pytest.raises(MatchFileError, match=r"turn 7 of .* came out differently"):
        replay.run()
    assert len(turns) == 8


def test_an_earlier_match_is_not_overwritten(tmp_path):
    (path := tmp_path / "final.match").write_bytes(b"precious")
    with pytest.raises(FileExistsError):
        Table(Network(), 1, record=path)
    assert path.read_bytes() == b"precious"


def test_a_path_may_begin_at_home(net, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    with Table(net, 1, record="~/final.match").start()[0] as match:
        pass
    assert replayed("~/final.match")[0].checksum == match.checksum
