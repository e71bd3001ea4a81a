"""Crazy Eights under asyncio: turns, hidden hands and awaited calls.

    python examples/cards.py deal 127.0.0.1:7777 --players 2
    python examples/cards.py play "INVITE" --name ada
    python examples/cards.py play "INVITE" --name bot --auto

The dealer prints the command with its invite. Match the top card's rank or suit, play an eight, or
draw. The first empty hand wins.
"""

import argparse
import asyncio
import random
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import NamedTuple

import replicast as rc


class Card(NamedTuple):
    rank: str
    suit: str

    def __str__(self) -> str:
        return self.rank + self.suit

    def goes_on(self, top: "Card") -> bool:
        return self.rank in ("8", top.rank) or self.suit == top.suit


class Table(rc.Replica, delivery="reliable"):  # everyone sees every move, in order
    top: Card
    turn: "Hand | None" = None
    winner: str | None = None
    stock: list[Card] = rc.local(default_factory=list)  # never leaves the dealer

    def pass_turn(self) -> None:
        hands = self.net.world.all(Hand)
        at = hands.index(self.turn) if self.turn else -1
        self.turn = hands[(at + 1) % len(hands)]


class Hand(rc.Replica, delivery="reliable"):
    name: str
    cards: list[Card] = rc.field(default_factory=list, visible=rc.OWNER)
    size: int  # all that the others learn

    @rc.call
    def play(self, card: Card | None) -> bool:
        """Lay a card, or with None draw one. Only its owner may call, and it runs on the dealer."""
        (table,) = self.net.world.all(Table)
        if table.turn is not self:
            return False
        if card is None:
            if table.stock:
                self.cards.append(table.stock.pop(random.randrange(len(table.stock))))
        elif card in self.cards and card.goes_on(table.top):
            self.cards.remove(card)
            table.stock.append(table.top)
            table.top = card
        else:
            return False
        self.size = len(self.cards)
        if self.cards:
            table.pass_turn()
        else:
            table.turn, table.winner = None, self.name
        return True


schema = rc.Schema("eights", [Table, Hand])
Chooser = Callable[[Hand, Card], Awaitable[Card | None]]


async def deal(server: rc.Server, players: int) -> None:
    stock = [Card(rank, suit) for rank in "A23456789TJQK" for suit in "cdhs"]
    random.shuffle(stock)
    table = server.spawn(Table(top=stock.pop(), stock=stock))
    print(f'to join: python examples/cards.py play "{server.invite}"', flush=True)
    await server.wait_until(lambda: len(server.players) == players)

    for player in server.players:
        cards = [table.stock.pop() for _ in range(5)]
        name = "".join(filter(str.isprintable, player.name))  # it is shown in others' terminals
        server.spawn(Hand(name=name, cards=cards, size=len(cards)), owner=player)
    table.pass_turn()
    server.on(rc.JoinRequested)(lambda request: request.refuse("the game has begun"))

    @server.on(rc.Left)
    def fold(event: rc.Left) -> None:  # their hand goes with them
        if table.turn and table.turn.net.owner is event.player:
            table.pass_turn()

    await server.wait_until(lambda: not server.players)


async def play(client: rc.Client, choose: Chooser) -> None:
    await client.wait_until(lambda: client.world.all(Hand))
    (table,) = client.world.all(Table)
    (mine,) = [hand for hand in client.world.all(Hand) if hand.net.mine]
    while True:
        await client.wait_until(lambda: table.turn is mine or table.winner is not None)
        if table.winner is not None:
            print(table.winner, "wins")
            return
        for hand in client.world.all(Hand):
            print(f"{hand.name}:", *(hand.cards or "?" * hand.size))
        if not await mine.play(await choose(mine, table.top)):
            print("that card does not go on", table.top)


async def first_that_fits(hand: Hand, top: Card) -> Card | None:
    return next((card for card in hand.cards if card.goes_on(top)), None)


async def ask(hand: Hand, top: Card) -> Card | None:
    choices = {"": None} | {str(card).lower(): card for card in hand.cards}
    while True:
        print(f"your card on {top}, or Enter to draw:", flush=True)
        typed = (await read_line()).strip().lower()
        if typed in choices:
            return choices[typed]


async def read_line() -> str:
    """On a daemon thread, since `asyncio.to_thread` would hold up Ctrl-C until Enter."""
    line: Future[str] = Future()
    threading.Thread(target=lambda: line.set_result(sys.stdin.readline()), daemon=True).start()
    return await asyncio.wrap_future(line)


async def run(node: rc.Node, game: Awaitable[None]) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(node.run_async())
        with node:  # closing it ends its task
            try:
                await game
            except (ConnectionError, rc.CallError) as error:
                print(error)


def main() -> None:
    parser = argparse.ArgumentParser(description="Crazy Eights")
    parser.add_argument("role", choices=["deal", "play"])
    parser.add_argument("address", help="where to deal, or the dealer's invite")
    parser.add_argument("--players", type=int, choices=range(2, 8), default=2)
    parser.add_argument("--name", default="player")
    parser.add_argument("--auto", action="store_true", help="play the first card that fits")
    options = parser.parse_args()
    node: rc.Server | rc.Client
    try:
        if options.role == "deal":
            node = rc.Server(schema, options.address, max_players=options.players)
            game = deal(node, options.players)
        else:
            node = rc.Client(schema, options.address, name=options.name)
            game = play(node, first_that_fits if options.auto else ask)
    except (ValueError, OSError) as error:  # a damaged invite, or a port in use
        sys.exit(str(error))
    asyncio.run(run(node, game))


if __name__ == "__main__":
    main()
