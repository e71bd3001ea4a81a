"""What all checkers share: the moments that they are told of, and how they fail."""


class Broken(AssertionError):
    def __init__(self, promise, detail, game):
        self.promise, self.detail = promise, detail
        super().__init__(
            f"seed {game.seed} broke {promise!r} at {game.net.now:.3f} s: {detail}\n"
            f"replay it, from tests/: python -m simulation --seeds {game.seed} --trace"
        )


class Planted(Exception):
    """What a handler raises on purpose."""


class Checker:
    promise = ""

    def __init__(self, game):
        self.game = game

    def fail(self, detail):
        self.game.fail(self.promise, detail)

    def saw(self, machine, event):
        """A handler or a call runs on a node."""

    def despawning(self, machine, obj):
        """An action is about to despawn an object, and may then write to it or spawn it again."""

    def giving(self, obj):
        """The server's own code has given an object to a player, or to nobody."""

    def refreshing(self, machine, obj):
        """A client asks for an object again, or with None for its whole world."""

    def moving(self, player):
        """The server has moved a player to another world."""

    def kicking(self, player):
        """The server is about to kick a player, who is sent what this tick has written so far."""

    def triggered(self, gun, how):
        """A method or hook of a gun runs on the server."""

    def ticked(self):
        """The server is about to send a tick."""

    def stepped(self):
        """Every node has been updated."""

    def unmet(self):
        """What has yet to come true before a lull can end."""
        return ()

    def _players(self):
        """The server's players whose clients are running, with their machines."""
        pairs = ((player, self.game.machine_of(player)) for player in self.game.server.players)
        return [(player, machine) for player, machine in pairs if machine.running]
