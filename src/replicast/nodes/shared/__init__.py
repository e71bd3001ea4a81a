"""What every node needs: the update loop, sessions, event dispatch, calls and the object manager."""
