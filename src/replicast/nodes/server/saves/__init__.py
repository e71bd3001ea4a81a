"""Saved games: a host's worlds in a store, and the objects that wait for offline accounts."""
