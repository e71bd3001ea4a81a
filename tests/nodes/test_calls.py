"""Methods that run on other nodes, and their replies."""

import asyncio

import pytest
from games import ADDRESS, copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.testing import Network

DESTINATIONS = {
    "host": rc.HOST,
    "authority": rc.AUTHORITY,
    "owner": rc.OWNER,
    "everyone": rc.EVERYONE,
}


class Door(rc.Replica):
    ran: list[object] = rc.local(default_factory=list)

    @rc.call(by=rc.EVERYONE, timeout=5)
    def divide(self, a: int, b: int = 2) -> int:
        self.ran.append(a)
        return a // b

    @rc.call(to=rc.OWNER, by=rc.EVERYONE, timeout=5)
    def whose(self) -> str:
        return self.net.node.address

    @rc.call(by=rc.EVERYONE)
    def echo(self, other: "Door | None") -> "Door | None":
        return other

    @rc.call(to=rc.OWNER)
    def ring(self, n: int) -> None:
        self.ran.append(n)

    @rc.call(by=rc.EVERYONE)
    def lie(self) -> int:
        return "seven"

    @rc.call(to=rc.EVERYONE)
    def slam(self, n: int) -> None:
        self.ran.append(n)

    @rc.call(to=rc.EVERYONE, delivery="unordered")
    def knock(self, n: int) -> None:
        self.ran.append(n)

    @rc.call(to=rc.EVERYONE, delivery="unreliable")
    def creak(self, n: int) -> None:
        self.ran.append(n)


class Knock(rc.Message):
    pass


def game(net, cls=Door):
    """The server's object, its owner's copy and another player's."""
    server, schema = serve(net, cls, Knock)
    ada, bo = join(net, schema), join(net, schema, "bo")
    obj = server.spawn(cls(), player_of(ada, server))
    net.run_until(lambda: copy_of(obj, ada) and copy_of(obj, bo))
    return obj, copy_of(obj, ada), copy_of(obj, bo)


def result(net, reply):
    net.run_until(lambda: reply.done)
    return reply.result()


@pytest.mark.parametrize("authority", [rc.HOST, rc.OWNER])
@pytest.mark.parametrize("to", DESTINATIONS)
def test_a_call_runs_where_it_is_addressed_and_knows_its_caller(net, to, authority):
    class Bell(rc.Replica, authority=authority):
        ran: list[object] = rc.local(default_factory=list)

        @rc.call(to=DESTINATIONS[to], by=rc.EVERYONE)
        def ring(self, n: int) -> None:
            self.ran.append((n, self.net.caller and self.net.caller.name))

    copies = game(net, Bell)
    for n, copy in enumerate(copies):
        copy.ring(n)
    assert not any(copy.ran for copy in copies)
    net.run(3)
    at_owner = to == "owner" or (to == "authority" and authority is rc.OWNER)
    where = [0, 1, 2] if to == "everyone" else [1] if at_owner else [0]
    for n, copy in enumerate(copies):
        assert sorted(copy.ran) == ([(0, None), (1, "ada"), (2, "bo")] if n in where else [])
        assert copy.net.caller is None


@pytest.mark.parametrize(
    ("to", "by", "allowed"),
    [(rc.HOST, None, 2), (rc.HOST, rc.HOST, 1), (rc.OWNER, None, 1), (rc.EVERYONE, rc.OWNER, 2)],
)
def test_a_caller_without_the_right_is_stopped_where_it_calls(to, by, allowed):
    class Bell(rc.Replica):
        @rc.call(to=to, by=by)
        def ring(self) -> None: ...

    copies = game(Network(), Bell)
    for copy in copies[:allowed]:
        copy.ring()
    for copy in copies[allowed:]:
        with pytest.raises(rc.AuthorityError, match=r"Bell\.ring"):
            copy.ring()


def test_replies_come_back_from_the_host_and_from_the_owner(net):
    copies = game(net)
    for copy in copies:
        reply = copy.divide(9, b=3)
        with pytest.raises(rc.CallError, match="not arrived"):
            reply.result()
        assert result(net, reply) == 3
        assert result(net, copy.whose()) == copies[1].net.node.address
        assert result(net, copy.echo(copy)) is copy


def test_a_call_to_the_owner_of_an_unowned_object_runs_on_the_host(net):
    door, _, others = game(net)
    door.net.node.give(door, None)
    assert result(net, others.whose()) == door.net.node.address


def loading_owner(net, **options):
    server, schema = serve(net, Door, **options)
    connected = record(server, rc.Connected)
    client = rc.Client(schema, ADDRESS, network=net, loading=True)
    net.run_until(lambda: connected)
    return server, client, connected[0].player


def test_calls_to_an_owner_wait_for_their_download(net):
    server, client, player = loading_owner(net)
    door, doomed = server.spawn(Door(), player), server.spawn(Door(), player)
    for n in (1, 2):
        door.ring(n)
        door.slam(-n)  # for those who hold it now
        doomed.ring(n)
        net.run(0.3)
    reply = door.whose()
    server.despawn(doomed)
    net.run(0.3)
    door.ring(3)
    client.loaded()
    assert result(net, reply) == client.address
    settle(net)
    assert copy_of(door, client).ran == [1, 2, 3]


def test_calls_that_wait_for_a_download_count_towards_the_backlog(net):
    server, client, player = loading_owner(net, backlog=10_000)
    door = server.spawn(Door(), player)
    server.on(rc.Tick)(lambda tick: player.connected and door.ring(0))
    net.run_until(lambda: client.closed)
    assert client.reason.cause is rc.Cause.OVERFLOW


def test_a_reply_can_be_awaited(net):
    _, door, _ = game(net)

    async def ask():
        with pytest.raises(rc.CallError, match="ZeroDivisionError"):
            await door.divide(1, 0)
        return await door.divide(8)

    async def main():
        task = asyncio.create_task(ask())
        while not task.done():
            net.run(0.05)
            await asyncio.sleep(0)
        return task.result()

    assert asyncio.run(main()) == 4


def test_a_call_that_raises_or_returns_the_wrong_type_fails_its_reply(net, caplog):
    _, door, _ = game(net)
    with pytest.raises(rc.CallError, match=r"^Door\.divide raised ZeroDivisionError$"):
        result(net, door.divide(1, 0))
    with pytest.raises(rc.CallError, match=r"Door\.lie raised TypeError"):
        result(net, door.lie())
    assert [each.exc_info[0] for each in caplog.records] == [ZeroDivisionError, TypeError]


def test_a_reply_times_out_and_a_late_answer_changes_nothing(net):
    door, copy, _ = game(net)
    net.pause(door.net.node)
    reply = copy.divide(8)
    net.run(4.9)
    assert not reply.done
    net.run(0.2)
    assert reply.done
    net.resume(door.net.node)
    net.run(2)
    assert door.ran == [8]
    with pytest.raises(rc.CallError, match=r"Door\.divide timed out"):
        reply.result()


def test_replies_fail_as_soon_as_the_one_who_was_asked_leaves(net):
    door, owners, others = game(net)
    net.pause(owners.net.node)
    replies = door.whose(), others.whose()
    net.run(2)
    door.net.owner.kick()
    for reply in replies:
        with pytest.raises(rc.CallError, match="lost its connection"):
            result(net, reply)


def test_no_reply_is_left_waiting_on_a_closed_node():
    for copy in game(Network()):
        before = copy.divide(1), copy.whose()
        copy.net.node.close()
        for reply in (*before, copy.divide(1), copy.whose()):
            with pytest.raises(rc.CallError, match=r"closed|lost its connection"):
                reply.result()


def test_calls_to_a_despawned_object_never_reach_the_next_one(net):
    door, copy, _ = game(net)
    server, client = door.net.node, copy.net.node
    net.latency = 0.5
    reply = copy.divide(1)
    door.knock(1)
    door.creak(2)
    net.run(0.05)
    net.latency = 0.01
    server.despawn(door)
    replacement = server.spawn(Door(), door.net.owner)
    with pytest.raises(rc.CallError, match="gone"):
        result(net, reply)
    settle(net)
    assert door.ran == [1, 2] and replacement.ran == copy_of(replacement, client).ran == []
    with pytest.raises(rc.CallError, match="not spawned"):
        copy.divide(1)


def test_calls_in_the_tick_of_a_spawn_or_of_a_despawn_arrive(net):
    door, copy, _ = game(net)
    server = door.net.node
    door.slam(1)
    server.despawn(door)
    fresh = server.spawn(Door())
    fresh.slam(2)
    fresh.knock(3)
    settle(net)
    assert copy.ran == [1] and sorted(copy_of(fresh, copy.net.node).ran) == [2, 3]


def test_reliable_calls_and_messages_share_one_order(net):
    door, copy, _ = game(net)
    copy.net.node.on(Knock)(copy.ran.append)
    for n in range(10):
        door.slam(n)
        door.net.node.send(Knock())
    net.run(3)
    assert copy.ran == [each for n in range(10) for each in (n, Knock())]


def test_a_player_who_cannot_see_an_object_gets_none_of_its_calls(net):
    door, owners, others = game(net)
    server = door.net.node
    server.hide(door, player_of(others.net.node, server))
    door.slam(1)
    net.run(3)
    assert (owners.ran, others.ran) == ([1], [])


def test_a_registered_subclass_overrides_a_call_and_reaches_the_original(net):
    class ServerDoor(Door):
        def divide(self, a, b=2):
            return 100 + super().divide(a, b)

    server, schema = serve(net, Door)
    server.register(Door, ServerDoor)
    door = server.spawn(ServerDoor())
    copy = copy_of(door, join(net, schema))
    assert type(copy) is Door
    assert result(net, copy.divide(8)) == result(net, door.divide(8)) == 104


def test_wrong_arguments_raise_at_the_call():
    _, door, _ = game(Network())
    for arguments in [(), ("one",), (1, 2, 3)]:
        with pytest.raises(TypeError, match=r"Door\.divide"):
            door.divide(*arguments)


def test_a_reply_never_overtakes_what_its_call_wrote_to_a_reliable_class(net):
    class Board(rc.Replica, delivery="reliable"):
        moves: int = 0
        clock: float = rc.field(default=0.0, delivery="latest", smooth=True)

        @rc.call(by=rc.EVERYONE)
        def move(self) -> int:
            self.moves += 1
            return self.moves

    server, schema = serve(net, Board)
    server.spawn(Board())
    (board,) = join(net, schema).world.all(Board)
    for _ in range(40):
        reply = board.move()
        net.run_until(lambda reply=reply: reply.done)
        assert board.moves == reply.result()
