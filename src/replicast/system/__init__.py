"""What a network is: datagrams, a clock, entropy and name lookup.

This is the only layer that touches the operating system. Everything above is handed its time and
its bytes, which is what lets the simulator run the real code.
"""

from replicast.system.addresses import Address, AddressError, format_address, parse_address
from replicast.system.faults import Conditions, Route
from replicast.system.impaired import Impaired
from replicast.system.keys import load_or_create_key
from replicast.system.network import (
    RECEIVE_BATCH,
    Attached,
    Closing,
    Interface,
    Lan,
    Lookup,
    Network,
    Resolved,
    Socket,
)
from replicast.system.real import RealNetwork
from replicast.system.wrappers import Steady, Wrapper

__all__ = [
    "RECEIVE_BATCH",
    "Address",
    "AddressError",
    "Attached",
    "Closing",
    "Conditions",
    "Impaired",
    "Interface",
    "Lan",
    "Lookup",
    "Network",
    "RealNetwork",
    "Resolved",
    "Route",
    "Socket",
    "Steady",
    "Wrapper",
    "format_address",
    "load_or_create_key",
    "parse_address",
]
