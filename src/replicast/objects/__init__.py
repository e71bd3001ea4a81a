"""The classes that a game handles: replicas, messages, schemas, players, worlds and events."""
