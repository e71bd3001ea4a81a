"""The table of peers, multiplexing, relay routing and control messages."""
