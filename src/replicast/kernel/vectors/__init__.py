"""Vectors and rotations, whose arithmetic gives the same bits on every platform."""
