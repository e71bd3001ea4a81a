"""`Server` and `Client`, which run replication over encrypted connections.

`shared` has what every node needs: the update loop, sessions, events, calls and the object manager.
`client` and `server` build the two roles from those parts.
"""
