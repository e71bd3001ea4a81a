"""Turns objects into snapshots and keyed records, for data that outlives a connection.

`WorldChanges` finds what has changed in a world, and a `ChangeStore` writes that atomically.
"""
