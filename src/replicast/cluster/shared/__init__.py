"""Tiles, events, statistics and the loop of a cluster's processes."""
