"""A running zone: its players, its ghosts of other zones' objects, and its handoffs."""
