"""Sends long values in fewer bytes: compressed, or as patches of what the viewer has."""
