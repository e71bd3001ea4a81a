"""Stores each world's objects, sends their changes to viewers, and applies received changes.

A `WorldState` stores one world's objects. A `Sender` turns its changes into frames and state
packets for one viewer, and a `Receiver` applies what one sender wrote. Hosts and clients use the
same classes, and differ only in the `Rights` that the receiver consults. This package does not know
how the bytes travel.
"""
