"""Peer-to-peer games, which have no server and go on when their host leaves.

Every peer has a link to every other. One of them is the host for a *term*: it runs the engine that
a server runs, and the others follow it as clients would. Messages, and the fields that an owner
writes, go directly from peer to peer.

    links/     the table of peers, multiplexing, relay routing and control messages
    state/     what outlives a host, and the traffic that bypasses it
    roles/     joining, following and hosting, host election and migration
    peer.py    the public `Peer`

Each of these imports only those listed before it.
"""
