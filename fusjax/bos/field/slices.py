"""A quick stand-in for the renderer, which supplies the fit's slopes.

It shifts whole dots, and averages over the pupil only across the beam, so slices of the window
are independent. The fit adds what it leaves out, as rendered at the current field.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fusjax.arrays import phasor
from fusjax.bos.field.smears import BINS, FEATURES, Smears
from fusjax.bos.field.waves import HARMONICS, Expansion
from fusjax.bos.field.window import ALONG, FREQUENCIES, SEEN, SLICES, frequency_grid
from fusjax.bos.optics import pupil_transfer

_INSTANTS = 32
_PHASES = 2 * np.pi * np.outer(np.arange(1, HARMONICS + 1), np.arange(_INSTANTS)) / _INSTANTS
_CYCLE = np.stack([np.cos(_PHASES), np.sin(_PHASES)], axis=1)


class Slices(NamedTuple):
    """A field's displacements as (across, x or z, real or imaginary), and the bins' means."""

    mean: Float[Array, "slice n across 2 2"]
    terms: list[Float[Array, "slice across 2 2 unknown"]]
    sampling: Float[Array, "slice bin across"]


def pupil_average(log_pupil: Array, modes: Array) -> Array:
    """The matrix that averages nodes across the beam over the pupil; `modes` are per its width."""
    nodes = np.arange(len(modes))
    kernel = jnp.fft.ifft(pupil_transfer(modes, jnp.exp(log_pupil))).real
    return kernel[(nodes[:, None] - nodes) % len(nodes)]


def ray_shifts(one: Slices, unknowns: Array) -> Float[Array, "2 across instant"]:
    """The (x, z) displacements in one slice over a period, in dot periods."""
    edges = np.cumsum([terms.shape[-1] for terms in one.terms])
    parts = jnp.split(unknowns, edges)[:-1]
    harmonics = one.mean + jnp.stack([a @ b for a, b in zip(one.terms, parts, strict=True)])
    return jnp.einsum("nxcr,nrt->cxt", harmonics, _CYCLE)


@jax.jit
@jax.default_matmul_precision("highest")
def predict(slices: Slices, features: Array, modes: Array, unknowns: Array) -> Array:
    """The features of every bin. The last of the `unknowns` is the log of the pupil's factor."""
    averaging = pupil_average(unknowns[-1], modes)

    def each(one: Slices) -> Array:
        return one.sampling @ averaging @ smear(ray_shifts(one, unknowns), features)

    return jax.lax.map(each, slices).reshape(-1, FEATURES)


@jax.jit
@jax.default_matmul_precision("highest")
def linearise(
    slices: Slices, features: Array, modes: Array, unknowns: Array, weight: Array, residual: Array
) -> tuple[Array, Array]:
    """JᵀJ and Jᵀr for the Jacobian J of `predict` and the `residual` r, both times `weight`."""
    averaging, widening = jax.jvp(lambda p: pupil_average(p, modes), (unknowns[-1],), (1.0,))
    real, imaginary = jnp.split(features, 2)
    k = 2 * np.pi * np.tile(frequency_grid(), 2).T
    slopes = k[..., None] * jnp.concatenate([imaginary, -real])[:, None]
    offset = slopes[: len(real)].sum(axis=0)

    def add(total: tuple[Array, Array], each: tuple) -> tuple[tuple[Array, Array], None]:
        one, weight, residual = each
        spectra = _characteristic(ray_shifts(one, unknowns))
        slope = jnp.tensordot(spectra, slopes, 1) + offset
        local = jnp.einsum("xtcf,nrt->nxfcr", slope, _CYCLE / _INSTANTS)
        nodes = [jnp.einsum("xfcr,xcru->xfu", *pair) for pair in zip(local, one.terms, strict=True)]
        sampling = weight[:, None] * one.sampling
        columns = [jnp.tensordot(sampling @ averaging, part, 1) for part in nodes]
        columns.append((sampling @ widening @ (spectra.mean(axis=1) @ features))[..., None])
        pull = (weight[:, None] * residual).ravel()
        jacobian = jnp.concatenate(columns, axis=-1).reshape(-1, len(unknowns))
        return (total[0] + jacobian.T @ jacobian, total[1] + pull @ jacobian), None

    start = jnp.zeros((len(unknowns),) * 2), jnp.zeros(len(unknowns))
    each = slices, weight.reshape(BINS), residual.reshape(*BINS, -1)
    return jax.lax.scan(add, start, each)[0]


def cut_slices(smears: Smears, expansion: Expansion) -> Slices:
    """The displacements that an expansion's mean and terms cause in the window's slices."""
    window = smears.window
    per_slope = float(smears.rig.sensitivity) / window.wavenumber
    cos, sin = np.cos(window.heading), np.sin(window.heading)

    def displacement(terms: np.ndarray, order: int) -> np.ndarray:
        across, along = window.modes, window.axial(order)
        slope = 1j * per_slope * np.stack([cos * across + sin * along, cos * along - sin * across])
        matrix = (window.waves[:, SEEN].T[:, None] * slope).astype(np.complex64)
        shift = (matrix.reshape(-1, len(across)) @ terms[SLICES]).reshape(
            BINS[0], len(matrix), 2, -1
        )
        # As floats, the columns alternate between a coefficient's real and imaginary parts.
        return np.stack([shift.conj(), 1j * shift.conj()], axis=3).view(np.float32)

    mean = [displacement(m[..., None], n)[..., 0] for n, m in enumerate(expansion.mean, start=1)]
    terms = [displacement(terms, n) for n, terms in enumerate(expansion.terms, start=1)]
    sampling = smears.sampling.toarray().reshape(*BINS, -1, ALONG).sum(axis=-1)
    return jax.device_put(Slices(np.stack(mean, axis=1), terms, np.float32(sampling)))  # pyright: ignore[reportArgumentType]


def _characteristic(shift: Float[Array, "2 across instant"]) -> Float[Array, "across instant part"]:
    """On over off, less one, for whole dots displaced by (x, z) periods."""
    x = shift[0][..., None] * np.arange(-FREQUENCIES, FREQUENCIES + 1)
    z = shift[1][..., None] * np.arange(FREQUENCIES + 1)
    # Without the barrier, XLA takes every sine again for each product.
    x, z = jax.lax.optimization_barrier((phasor(x), phasor(z)))
    (cx, sx), (cz, sz) = (a[..., None] for a in x), (a[..., None, :] for a in z)
    parts = jnp.stack([cx * cz - sx * sz - 1, sx * cz + cx * sz], axis=-3)
    return parts.reshape(*shift.shape[1:], -1)


def smear(shift: Float[Array, "2 across instant"], features: Array) -> Float[Array, "across f"]:
    """The features of whole dots moved through a period."""
    return _characteristic(shift).mean(axis=1) @ features
