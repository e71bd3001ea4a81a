"""The vector types that fields can hold. Pickles made with version 0.1.0 name this module."""

from replicast.kernel.vectors.vectors import Quat, Vec2, Vec3

__all__ = ["Quat", "Vec2", "Vec3"]
