"""Builds a wheel for another platform or Python, and tests it there: `python -m platforms -h`."""
