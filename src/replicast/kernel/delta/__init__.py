"""Delta encoding, baselines, priority and state packets."""
