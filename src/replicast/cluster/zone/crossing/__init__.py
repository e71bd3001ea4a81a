"""What follows a player to their next zone, beside the stored handoff."""
