"""The sessions between zones, which carry ghosts, handoff requests and deliveries."""
