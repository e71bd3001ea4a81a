"""One encrypted connection: handshake, packets, acks, channels and congestion control.

An `Endpoint` is a socket with its connections, and a `Dial` makes a connection from the client's
side. A `Connection` carries the messages of a player's `Channels`, which outlive it, and *states*,
which are sent once and reported as delivered or lost. This layer never reads their contents.
"""

from replicast.link.channels import Channels
from replicast.link.connection import Connection
from replicast.link.dial import Dial
from replicast.link.disconnect import Cause, CloseReason
from replicast.link.endpoint import Endpoint
from replicast.link.frames import STATE, Channel
from replicast.link.pipes import Link, Pipe, pipe
from replicast.link.server_handshake import Deferral, Hello, Refusal, Verdict, Welcome
from replicast.link.socket_context import Counters
from replicast.link.tunnel import Tunnel
from replicast.link.wire import MAX_DATAGRAM, MAX_HELLO, MAX_STATE

__all__ = [
    "MAX_DATAGRAM",
    "MAX_HELLO",
    "MAX_STATE",
    "STATE",
    "Cause",
    "Channel",
    "Channels",
    "CloseReason",
    "Connection",
    "Counters",
    "Deferral",
    "Dial",
    "Endpoint",
    "Hello",
    "Link",
    "Pipe",
    "Refusal",
    "Tunnel",
    "Verdict",
    "Welcome",
    "pipe",
]
