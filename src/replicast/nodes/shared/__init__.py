"""What every node needs: the update loop, sessions, events, calls and the object manager."""
