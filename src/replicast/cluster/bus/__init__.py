"""The message bus: its interface, a local one, NATS, and the messages on it."""
