"""The client, which connects, applies the host's frames and presents them."""
