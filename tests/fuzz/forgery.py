"""Offers a plot what replicast encodes, at the last moment. No sender knows that it has lied."""

import contextlib
from unittest.mock import patch

from fuzz.lies import Plot, nothing_swallowed
from replicast.link import Channels, Connection
from replicast.schema import records


class Forgery(contextlib.ExitStack):
    """Within it, each of the `kinds` of record is a topic by its name.

    So are the bytes of each reliable "message" and each "state", by the act that they are sent in.
    """

    def __init__(self, plot: Plot, kinds):
        super().__init__()
        self.plot, self.act = plot, ""
        self.enter_context(nothing_swallowed())
        for cls in kinds:
            self._intercept_record(cls)
        self.intercept(Channels, "send", self._send_message)
        self.intercept(Connection, "send", self._send_states)

    def intercept(self, owner, name, instead):
        """`instead` is given the real function, and then its arguments."""
        real = getattr(owner, name)
        self.enter_context(patch.object(owner, name, lambda *it: instead(real, *it)))

    def _intercept_record(self, cls):
        def write(real, out, record):
            def checked(told):
                real(type(out)(), told)
                return told

            real(out, self.plot.tell(cls.__name__, record, checked))

        self.intercept(records._kind_of(cls), "write", write)

    def _send_message(self, real, channels, channel, data):
        return real(channels, channel, self.plot.tell(f"message {self.act}", data))

    def _send_states(self, real, connection, now, states=()):
        told = [self.plot.tell(f"state {self.act}", each)[: len(each)] for each in states]
        return real(connection, now, told)


def topics_of(kinds, acts):
    bytewise = [f"{form} {act}" for act in acts for form in ("message", "state")]
    return [cls.__name__ for cls in kinds] + bytewise
