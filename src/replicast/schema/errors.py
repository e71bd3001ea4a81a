"""The errors raised for a game's own mistakes. Bad data from another node never raises these."""


class SchemaError(TypeError):
    """A class, field or call is declared in a way that cannot be replicated."""


class AuthorityError(RuntimeError):
    """This node tried to change or control an object without having authority over it."""


class CallError(RuntimeError):
    """A call has no result: it was refused, failed, timed out or lost its connection."""
