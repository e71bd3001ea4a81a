"""The deterministic world, its checkpoints and match files. It does no networking."""
