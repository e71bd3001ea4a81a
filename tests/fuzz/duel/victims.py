"""A server or a client that is put through a script, and what must be true of it afterwards."""

import contextlib
import copy

import replicast as rc
from fuzz.duel import game
from fuzz.duel.game import CLIENT, SERVER
from fuzz.duel.impostor import Impostor
from fuzz.duel.script import Kind
from fuzz.lies import nothing_swallowed
from replicast.testing import Network

LONGEST_WAIT = 120  # ticks, which is well within the bystander's timeout
OUT_OF_TURN = (rc.AuthorityError, LookupError, RuntimeError, ValueError)  # what a move may raise


class Victim:
    address: str
    node: rc.Node

    def __init__(self):
        self.net = Network(step=game.TICK)
        self.impostor = Impostor(self.net, self.address)

    def endure(self, cues):
        moves = list(game.MOVES[self.address].values())
        with nothing_swallowed():
            for kind, data in cues:
                number = data[0] if data else 0
                if kind is Kind.UPDATE:
                    self.update(min(number, LONGEST_WAIT))
                elif kind is Kind.MOVE:
                    with contextlib.suppress(*OUT_OF_TURN):
                        moves[number % len(moves)](self.node)
                else:
                    self.impostor.perform(kind, data)
            self.update()
            self.check()
            for obj in self.node.world.all(rc.Replica):
                copy.copy(obj)  # which checks every value against its field
            self.node.close()

    def update(self, late=0):
        self.impostor.flush()
        self.net.advance(late * game.TICK)
        self.net.run(game.TICK)


class Server(Victim):
    address = SERVER

    def __init__(self):
        super().__init__()
        self.node = game.start_server(self.net)
        self.bystander = game.start_client(self.net, "bystander")
        self.bystander.smoothing = "off"  # or the checks would wait for what it draws to settle
        self.bystander.prediction = False
        self.departures, self.violations, self.heard = [], [], []
        self.node.on(rc.Left)(self.departures.append)
        self.node.on(rc.Abandoned)(self.departures.append)
        self.node.on(rc.Violation)(self.violations.append)
        self.bystander.on(game.Chat)(lambda chat: self.heard.append(chat.text))

    def check(self):
        bystander = self.bystander
        self.net.run_until(lambda: bystander.ready, timeout=1)
        bystander.send(game.Chat(text="all is well"))
        self.net.run_until(lambda: "all is well" in self.heard, timeout=1)
        self.net.assert_converged()
        assert not bystander.closed and not bystander.stats.refused
        assert all(event.player.id != bystander.player.id for event in self.violations)
        for event in self.departures:
            assert event.player.id != bystander.player.id and event.reason
            if event.reason.cause is rc.Cause.PROTOCOL and self.impostor.ending:
                assert self.impostor.ending[0] == "protocol"


class Client(Victim):
    address = CLIENT

    def __init__(self):
        super().__init__()
        self.node = game.start_client(self.net)
        self.farewells = []
        self.node.on(rc.Disconnected)(self.farewells.append)

    def check(self):
        client = self.node
        assert [event.reason for event in self.farewells] == (
            [client.reason] if client.reason else []
        )
        assert client.closed or client.reason is None
