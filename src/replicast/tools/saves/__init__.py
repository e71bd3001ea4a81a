"""Reads saved games with none of the game's code, for `replicast store` and the inspector."""
