"""Joining, following and hosting, and the election of the next host."""
