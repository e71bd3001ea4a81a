"""The spatial grid and the visibility filter."""
