"""Encodes objects as snapshots, and frames byte strings, for data that outlives a connection."""
