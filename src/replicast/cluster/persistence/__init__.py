"""Zone logs, leases, checkpoints and recovery."""
