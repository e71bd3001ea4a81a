"""A trading game in which coins and items only ever change hands."""

import replicast as rc

ADDRESS = "server:7777"
ACCOUNTS = ["ada", "bob", 3, "dee"]
COINS, ITEMS = 1000, 12


class Item(rc.Replica):
    number: int = 0


class Charm(rc.Component):
    power: int = 0


class Hero(rc.Replica, orphans="store"):
    gold: int = 0
    bag: list[Item | None] = rc.field(default_factory=list, contains=True)
    friend: "Hero | None" = None


class Bank(rc.Replica):
    gold: int = 0
    bag: list[Item | None] = rc.field(default_factory=list, contains=True)
    members: list[Hero | None] = rc.field(default_factory=list)
    trades: int = 0


class Spark(rc.Replica, saved=False):
    bag: list[Item | None] = rc.field(default_factory=list, contains=True)


SCHEMA = rc.Schema("market", [Item, Charm, Hero, Bank, Spark])


def admit(request):
    request.admit(account=int(request.name) if request.name.isdigit() else request.name or None)


def hero_of(player):
    return next((hero for hero in player.world.all(Hero) if hero.net.owner is player), None)


def add_rules(node):
    """Admit players under their names, and give a hero to each who has none."""
    node.on(rc.JoinRequested)(admit)

    @node.on(rc.Joined)
    def welcome(event):
        if getattr(node, "is_host", True) and hero_of(event.player) is None:
            node.spawn(Hero(), event.player)

    return node


def new_bank():
    return Bank(gold=COINS, bag=[Item(number=number) for number in range(ITEMS)])


def start(net, store, address=ADDRESS, **options):
    """A server with the same start-up code at every start, and its bank."""
    server = add_rules(rc.Server(SCHEMA, address, store=store, network=net, **options))
    return server, server.place(new_bank(), "bank")


def log_in(net, server, account):
    """A client that is ready, and the server's hero for it."""
    client = rc.Client(SCHEMA, server.invite, name=str(account), network=net)
    net.run_until(lambda: client.ready, timeout=60)
    return client, hero_of(next(each for each in server.players if each.id == client.player.id))


def log_out(net, server, client):
    client.close()
    net.run_until(lambda: client.player.id not in [each.id for each in server.players], timeout=60)


def trade(random, buyer, seller):
    price = random.randint(0, buyer.gold)
    buyer.gold -= price
    if seller.bag:
        buyer.bag.append(seller.bag.pop(random.randrange(len(seller.bag))))
    seller.gold += price


def trade_at_random(random, server, bank):
    """Make one trade between any two of the bank, the heroes, and an offline hero."""
    online = {player.account for player in server.players}
    traders = [bank, *(hero for world in server.worlds.values() for hero in world.all(Hero))]
    if (account := random.choice(ACCOUNTS)) in online:
        if len(traders) > 1:
            trade(random, *random.sample(traders, 2))
    else:
        with server.offline(account) as world:
            traders = [each for each in traders if each.net.alive]
            for hero in world.all(Hero):
                trade(random, *random.sample([hero, random.choice(traders)], 2))
    bank.trades += 1


def holdings(server, bank):
    """The coins and item numbers of the bank and of each account, online or not."""

    def of(holders):
        return [(each.gold, sorted(item.number for item in each.bag)) for each in holders]

    found = {"the bank": of([bank])}
    for account in ACCOUNTS:
        if any(player.account == account for player in server.players):
            heroes = (hero for world in server.worlds.values() for hero in world.all(Hero))
            found[account] = of(hero for hero in heroes if hero.net.owner.account == account)
        else:
            with server.offline(account) as world:
                found[account] = of(world.all(Hero))
    return found


def assert_conserved(server, bank):
    found = holdings(server, bank)
    held = [each for holders in found.values() for each in holders]
    assert all(len(holders) <= 1 for holders in found.values()), found
    assert sum(gold for gold, _ in held) == COINS, found
    assert sorted(number for _, numbers in held for number in numbers) == list(range(ITEMS)), found
    items = [item for world in server.worlds.values() for item in world.all(Item)]
    assert all(item.net.container is not None for item in items)
    return found
