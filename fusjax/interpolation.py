"""Cubic interpolation, for NumPy and JAX arrays alike."""

from typing import Any


def cubic_weights(t: Any) -> list[Any]:
    """Lagrange weights of the points at -1, 0, 1 and 2, for a position `t` in [0, 1]."""
    a, b, c = t + 1, t - 1, t - 2
    return [-t * b * c / 6, a * b * c / 2, -a * t * c / 2, a * t * b / 6]
