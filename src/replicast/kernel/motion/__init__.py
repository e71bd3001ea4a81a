"""The arithmetic of interpolation and rewinding."""
