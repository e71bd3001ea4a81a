"""What a game handles: replicas, messages, the schema, players, worlds and events."""
