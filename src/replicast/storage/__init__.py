"""Object snapshots and their framing, for all that outlives a connection."""
