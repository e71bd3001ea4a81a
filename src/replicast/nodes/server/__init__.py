"""The server, which admits players, validates what they send and runs the ticks."""
