"""Linear propagation: the angular spectrum, power-law attenuation and absorbing edges.

The convention is p = Re P exp(−iωt).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, ScalarLike

from fusjax.acoustics.media import Medium
from fusjax.arrays import check, leaf, phasor, real


def direction_cosine(transverse_squared: ArrayLike, wavenumber: ArrayLike) -> Float[Array, "..."]:
    """kz / k of each plane wave. It is zero, with a finite gradient, for evanescent ones."""
    square = 1 - jnp.asarray(transverse_squared) / jnp.square(wavenumber)
    return jnp.where(square > 1e-6, jnp.sqrt(jnp.where(square > 1e-6, square, 1.0)), 0.0)


def axial_rates(
    transverse_squared: ArrayLike, frequency: ArrayLike, medium: Medium
) -> tuple[Array, Array, Array]:
    """Of each plane wave: its direction cosine, kz − ω/c and its decay rate along z, in 1/m."""
    shift = medium.dispersion(frequency)
    wavenumber = medium.wavenumber(frequency) + shift
    cosine = direction_cosine(transverse_squared, wavenumber)
    # Subtracting ω/c from kz directly would lose the difference in float32.
    lag = shift - transverse_squared / (wavenumber * (1 + cosine))
    return cosine, lag, medium.attenuation(frequency) / jnp.where(cosine > 0, cosine, 1.0)


def propagate(
    pressure: Complex[Array, "x y"],
    medium: Medium,
    *,
    frequency: ScalarLike,
    spacing: ScalarLike,
    distance: ScalarLike | Float[ArrayLike, " z"],
) -> Complex[Array, "*z x y"]:
    """Carry a complex pressure plane [Pa] each `distance` [m] through the medium's first fluid.

    Exact at every angle, with attenuation and dispersion. A negative distance goes back towards
    the source, as in holography; losses are then undone up to a factor of 100. Evanescent waves
    are dropped. The plane is periodic: pad it with zeros, or take steps with `absorbing_edge`.
    For large planes, a vector of distances takes less memory than `vmap` over them.
    """
    distances = leaf(distance, "distance")
    if pressure.ndim != 2 or distances.ndim > 1:
        raise ValueError(f"give an (x, y) plane and flat distances, not {pressure.shape}; use vmap")
    check(frequency, "frequency", 0)
    check(spacing, "spacing", 0)
    return _propagate(pressure, medium, frequency, spacing, distances)


@jax.jit
def _propagate(
    pressure: Array, medium: Medium, frequency: ScalarLike, spacing: ScalarLike, distances: Array
) -> Array:
    frequency, spacing = real(frequency), real(spacing)
    # The transfer function is even. So half its rows give the rest, and the transforms can swap,
    # which leaves the scaling to the one that runs once.
    rows, columns = pressure.shape
    spectrum, mirror = jnp.fft.ifft2(pressure), np.minimum(np.arange(rows), np.arange(rows, 0, -1))
    square = jnp.fft.rfftfreq(rows)[:, None] ** 2 + jnp.fft.fftfreq(columns) ** 2
    cosine, lag, decay = axial_rates(square * (2 * math.pi / spacing) ** 2, frequency, medium)
    # The barriers keep XLA from repeating this work at each distance, and in each mirrored row.
    travels, lag, decay = jax.lax.optimization_barrier(
        (jnp.sign(cosine), lag / (2 * math.pi), decay)
    )

    def at(distance: Array) -> Array:
        gain = travels * jnp.exp(jnp.minimum(-decay * distance, math.log(100)))
        carrier = frequency / medium.sound_speed * distance
        cos, sin = phasor(lag * distance + (carrier - jnp.round(carrier)))
        transfer = jax.lax.optimization_barrier(jax.lax.complex(gain * cos, gain * sin))
        return jnp.fft.fft2(transfer[mirror] * spectrum)

    if distances.ndim == 0:
        return at(distances)
    # Batches are small enough for the allocator to reuse, and leave no remainder to be copied.
    count, most = len(distances), max(1, 3 * 2**20 // pressure.size)
    if count <= most:
        return jax.vmap(at)(distances)
    return jax.lax.map(at, distances, batch_size=max(math.gcd(count, n + 1) for n in range(most)))


def attenuate(
    harmonics: Complex[Array, " n"], medium: Medium, *, frequency: ScalarLike, distance: ScalarLike
) -> Complex[Array, " n"]:
    """A plane wave's harmonics of `frequency` [Hz] after `distance` [m], in retarded time."""
    frequencies = jnp.arange(1, len(harmonics) + 1) * frequency
    rate = 1j * medium.dispersion(frequencies) - medium.attenuation(frequencies)
    return harmonics * jnp.exp(rate * distance)


def absorbing_edge(
    position: ArrayLike, *, start: ScalarLike, end: ScalarLike
) -> Float[Array, "..."]:
    """The decay rate [1/m] of a layer that rises smoothly from |position| = `start` to `end` [m].

    Multiply the field by exp(−rate × step) after each step along z.
    """
    width = jnp.subtract(end, start)
    return 18 / width * jnp.clip((jnp.abs(position) - start) / width, 0, 1) ** 3
