"""The file itself: wrong ones, who may read it, and `replicast store`."""

import json
import os
import shutil
import sqlite3
import stat
import time
from contextlib import closing

import pytest
from saves.market import SCHEMA, Bank, Hero, log_in, log_out, start

import replicast as rc
from replicast import cli
from replicast.testing import Network
from replicast.tools.saves.viewer import view_save

HOSTILE = "\x1b[2J\u202eeve\n"
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions")


@pytest.fixture
def net():
    return Network(step=1 / 30)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my wörld #1?%20.db"


@pytest.fixture
def running(net, path):
    server, bank = start(net, path)
    client, hero = log_in(net, server, HOSTILE)
    hero.bag.append(bank.bag.pop())
    log_out(net, server, client)
    log_in(net, server, "ada")[1].gold = 5
    net.run(1)
    with server:
        yield server


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def files_beside(path):
    return {each.name: each.read_bytes() for each in path.parent.iterdir()}


def another_game(path):
    path.unlink()
    rc.Server(rc.Schema("chess", []), store=path, network=Network()).close()


def another_program(path):
    path.unlink()
    run_sql(path, "CREATE TABLE records (name)")


def setting(name, value):
    return lambda path: run_sql(
        path, f"UPDATE records SET value = {value} WHERE name LIKE '{name}'"
    )


SPOILED = {
    "a save of the game 'chess', and not of 'market'": another_game,
    "another program's SQLite database": another_program,
    "format 2, and this replicast reads format 1": lambda it: run_sql(it, "PRAGMA user_version=2"),
    "has encoding 99, and this": setting("encoding", "'99'"),
    "not a saved game, nor any SQLite": lambda path: path.write_text('{"gold": 5}\n' * 50),
    "damaged or cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "is damaged: Bank.gold is stored in 1 bytes": setting("gold%", "x'00'"),
    "is damaged: its key cannot": setting("key", "'\"abc\"'"),
}


@pytest.mark.parametrize("words", SPOILED)
def test_a_wrong_file_is_refused_and_left_as_it_is(net, path, words):
    start(net, path)[0].close()
    SPOILED[words](path)
    path.with_name(f"{path.name}-lock").unlink()
    before = files_beside(path)
    with pytest.raises(rc.StoreError, match=words) as error:
        start(net, path)
    assert str(path) in str(error.value) and files_beside(path) == before


def test_a_damaged_account_cannot_join_and_keeps_its_record(net, path, running):
    running.close()
    run_sql(path, "UPDATE records SET value = substr(value, 1, 30) WHERE space LIKE '@%'")
    with start(net, path)[0] as server:
        client = rc.Client(SCHEMA, server.invite, name=HOSTILE, network=net)
        net.run_until(lambda: client.closed)
        assert "saved objects cannot be read" in client.reason
        with pytest.raises(rc.StoreError, match="cannot be read"), server.offline(HOSTILE):
            pass
        assert log_in(net, server, "ada")[1].gold == 5


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("saves/world.db", "there is no folder"),
        (".", "is a folder"),
        ("saves/", "is a folder"),
        ("", "the name of a file"),
        (":memory:", "the name of a file"),
        ("sqlite:///world.db", "the name of a file"),
        ("w" * 300, "too long"),
    ],
)
def test_a_wrong_path_is_refused_and_nothing_is_made(net, tmp_path, monkeypatch, name, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rc.StoreError, match=words):
        start(net, name)
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.skipif(os.name == "posix" and not os.geteuid(), reason="root can write anywhere")
@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_read_only_store_is_refused_and_can_still_be_listed(net, path, what):
    start(net, path)[0].close()
    before = path.read_bytes()
    (path if what == "file" else path.parent).chmod(0o500)
    with pytest.raises(rc.StoreError, match="read-only"):
        start(net, path)
    assert cli.main(["store", "list", str(path)]) == 0 and path.read_bytes() == before
    assert len(list(path.parent.iterdir())) == 2  # itself and its lock
    path.parent.chmod(0o700)


@posix
def test_a_second_server_is_refused_by_any_name(net, path, running, monkeypatch):
    (link := path.with_name("link.db")).symlink_to(path)
    monkeypatch.setenv("HOME", str(path.parent))
    for name in (path, link, f"~/{path.name}", path):
        with pytest.raises(rc.StoreError, match="another server has"):
            start(net, name, "other:1")
    reply = running.save()
    net.run(0.1)
    assert reply.result() is None


def test_a_server_that_cannot_listen_lets_go_of_its_store(net, path):
    start(net, None)
    with pytest.raises(OSError, match="in use"):
        start(net, path)
    with start(net, path, "other:1")[0] as server:
        assert not server.restored


@posix
def test_only_the_owner_may_read_the_files_even_of_a_copied_save(net, path):
    start(net, path)[0].close()
    path.chmod(0o664)
    with start(net, path)[0]:
        net.run(1)
        assert cli.main(["store", "backup", str(path), str(path.with_name("copy.db"))]) == 0
        modes = [stat.S_IMODE(each.stat().st_mode) for each in path.parent.iterdir()]
    assert modes == [0o600] * 5


def test_list_and_export_while_it_runs_show_a_players_text_as_text(path, running, capsys):
    for flags in ([], ["--accounts"]):
        assert cli.main(["store", "list", str(path), *flags]) == 0
    listed = capsys.readouterr().out
    assert cli.main(["store", "export", str(path)]) == 0
    exported = capsys.readouterr().out
    assert (listed + exported).replace("\n", "").isprintable()
    words = " ".join(listed.split())
    assert "world 'main' 1 Bank 1 Hero 11 Item offline 1 Hero 1 Item" in words
    assert f"1 'ada' 2 {HOSTILE!r}" in words
    about, *objects = map(json.loads, exported.splitlines())
    assert about.keys() == {"record", "version", "game", "tick", "schema"}
    ada, eve = (each for each in objects if each["class"] == "Hero")
    assert (ada["account"], ada["offline"], ada["fields"]["gold"]) == ("ada", False, 5)
    (item,) = (each for each in objects if each["offline"] and each is not eve)
    assert (eve["account"], eve["fields"]["bag"]) == (HOSTILE, [{"ref": item["id"]}])


def test_a_backup_made_while_it_runs_is_a_save_and_replaces_nothing(net, path, running, capsys):
    command = ["store", "backup", str(path), str(copy := path.with_name("copy.db"))]
    assert [cli.main(command), cli.main(command)] == [0, 1]
    assert cli.main(["store", "list", str(path.with_name("typo.db"))]) == 1
    errors = capsys.readouterr().err
    assert "exists already" in errors and "there is no store" in errors
    with start(net, copy, "other:1")[0] as server:
        assert server.public_key == running.public_key and log_in(net, server, "ada")[1].gold == 5


def test_a_backup_copied_over_a_crashed_store_is_not_mixed_with_its_log(net, path, running):
    copy = path.with_name("copy.db")
    cli.main(["store", "backup", str(path), str(copy)])
    shutil.copy(f"{path}-wal", log := path.with_name("copy.db-wal"))
    with pytest.raises(rc.StoreError, match=r"copy\.db-wal is left from the file that it replaced"):
        start(net, copy, "other:1")
    log.unlink()
    start(net, copy, "other:1")[0].close()


def test_the_inspector_is_given_every_object_with_none_of_the_games_code(path, running):
    with view_save(path) as node:
        node.update()
        (bank,) = (each for each in node.world if type(each).__name__ == "Bank")
        item, hero = node.worlds["offline accounts"]
        assert (bank.gold, [each.number for each in bank.bag]) == (1000, list(range(11)))
        assert (hero.bag, hero.net.owner.name) == ([item], HOSTILE)


def test_a_real_server_writes_on_a_thread(path):
    with rc.Server(SCHEMA, "127.0.0.1:0", store=path, tick_rate=200) as server:
        server.spawn(Bank(gold=3))
        reply, deadline = server.save(), time.monotonic() + 30
        while not reply.done and time.monotonic() < deadline:
            server.update()
            time.sleep(0.005)
        reply.result()
        with view_save(path) as node:
            assert [each.gold for each in node.world] == [3]
        server.spawn(Hero(gold=4))
    with rc.Server(SCHEMA, "127.0.0.1:0", store=path) as server:
        assert [each.gold for each in server.world] == [3, 4]
