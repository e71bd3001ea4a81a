"""A zone, its ghosts and its handoffs."""
