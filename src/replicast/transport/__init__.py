"""Addresses, and the sockets that carry datagrams between machines."""
