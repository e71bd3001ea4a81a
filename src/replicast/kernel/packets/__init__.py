"""Acks, loss detection, pacing and encryption."""
