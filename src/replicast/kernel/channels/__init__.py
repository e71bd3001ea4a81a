"""The per-packet work of the channels: queueing messages, and writing and reading frames."""
