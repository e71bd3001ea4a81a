"""The services that a node needs from outside: a clock, entropy, name lookup and sockets.

Only this layer and `transport` touch the operating system. The layers above are given their time
and their datagrams, so the simulator can run the real code.
"""

from replicast.system.conditioner import ConditionedNetwork
from replicast.system.faults import Conditions, FaultyRoute
from replicast.system.keys import load_or_create_key
from replicast.system.network import (
    Closing,
    Interface,
    Lan,
    Lookup,
    NetworkBackend,
    Resolved,
    SimulatedNode,
)
from replicast.system.real import RealNetwork
from replicast.system.wrappers import MonotonicNetwork, NetworkWrapper
from replicast.transport.addresses import Address, AddressError, format_address, parse_address
from replicast.transport.base import RECEIVE_BATCH, Socket

__all__ = [
    "RECEIVE_BATCH",
    "Address",
    "AddressError",
    "Closing",
    "ConditionedNetwork",
    "Conditions",
    "FaultyRoute",
    "Interface",
    "Lan",
    "Lookup",
    "MonotonicNetwork",
    "NetworkBackend",
    "NetworkWrapper",
    "RealNetwork",
    "Resolved",
    "SimulatedNode",
    "Socket",
    "format_address",
    "load_or_create_key",
    "parse_address",
]
