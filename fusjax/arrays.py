"""What every physics model does with its arrays."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fusjax.errors import InputError

NOT_NEGATIVE = -1e-300
_TURNS = np.cos(np.linspace(0, np.pi / 2, 32)) / 2
_COSINE = np.polyfit(_TURNS**2, np.cos(2 * np.pi * _TURNS), 6).tolist()
_SINC = np.polyfit(_TURNS**2, np.sinc(2 * _TURNS), 6).tolist()


def _traced(value: Any) -> bool:
    return any(isinstance(item, jax.core.Tracer) for item in jax.tree.leaves(value))


def real(value: Any) -> Array:
    """A float array, so that gradients reach it and its type never changes between calls."""
    if _traced(value) or isinstance(value, jax.Array):
        return jnp.asarray(value, float)
    return jax.device_put(np.array(value, float))  # `jnp.asarray` would compile a conversion.


def check(value: Any, name: str, above: float = -np.inf) -> None:
    """Refuse a value that is not finite and `above` a bound. Traced values pass unseen."""
    if _traced(value):
        return
    seen = np.asarray(value, float)
    if not np.all(np.isfinite(seen) & (seen > above)):
        bound = {-np.inf: "", NOT_NEGATIVE: " and not negative"}.get(above, f" and above {above:g}")
        raise InputError(f"{name} must be finite{bound}, got {value}")


def leaf(value: Any, name: str, above: float = -np.inf, shape: Any = None) -> Array:
    """`real` of a value that passes `check`, broadcast to `shape`."""
    check(value, name, above)
    xp = jnp if _traced(value) else np
    return real(value if shape is None else xp.broadcast_to(xp.asarray(value, float), shape))


def root(square: Array) -> Array:
    """The square root, with a value and a gradient of zero from zero down."""
    return jnp.where(square <= 0, 0.0, jnp.sqrt(jnp.where(square <= 0, 1.0, square)))


def phasor(turns: Array) -> tuple[Array, Array]:
    """cos and sin of 2π `turns`. In float32 they are polynomials, which XLA can vectorise."""
    if turns.dtype == jnp.float64:
        return jnp.cos(2 * np.pi * turns), jnp.sin(2 * np.pi * turns)
    turns = turns - jnp.round(turns)
    cos, sinc = (
        functools.reduce(lambda total, term: total * turns**2 + term, series)
        for series in (_COSINE, _SINC)
    )
    return cos, 2 * np.pi * turns * sinc


def in_chunks(function: Callable[..., Any], *arrays: Any, size: int) -> Any:
    """Apply `function` to `size` rows of `arrays` at a time, so that any count compiles once."""
    count, given = len(arrays[0]), [np.asarray(array) for array in arrays]

    def chunk(start: int) -> Any:
        rows = np.minimum(np.arange(start, start + size), count - 1)
        return jax.device_get(function(*(array[rows] for array in given)))

    # One chunk cannot fill a device, so after the one that compiles, two run at once.
    with ThreadPoolExecutor(2) as pool:
        results = [chunk(0), *pool.map(chunk, range(size, count, size))]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)
