"""From a sound field to dots and photographs, differentiably.

Time-averaging removes the carrier, so the picture of the pattern changes slowly across the beam.
It is therefore tabulated once per node of the projection's grid, then averaged over the pupil, and
patches and photographs are both read from that table. The grid should sample the main lobe about
eight times each way. Its outer rim, half a pupil plus a cell wide, wraps around and is inexact.
"""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jax.scipy.special import erf
from jaxtyping import Array, ArrayLike, Complex, Float, PRNGKeyArray, ScalarLike

from fusjax.arrays import check, real
from fusjax.bos.optics import Projection, Rig, pupil_transfer, ray_displacement


class Camera(eqx.Module):
    """What only the photographs show. `size` is (rows, columns); the defaults resemble the paper's.

    `patch` is pixels per dot period, `blur` the lens's Gaussian sigma in pixels, `roll` in radians,
    and `electrons` the signal of a green pixel on white. `keystone`, `distortion` and `vignetting`
    are fractional changes at the frame's corner.
    """

    size: tuple[int, int] = eqx.field(static=True, default=(560, 1280))
    _: KW_ONLY
    patch: Float[Array, ""] = eqx.field(converter=real, default=43.7)
    blur: Float[Array, ""] = eqx.field(converter=real, default=1.2)
    roll: Float[Array, ""] = eqx.field(converter=real, default=0.0)
    keystone: Float[Array, ""] = eqx.field(converter=real, default=0.0)
    distortion: Float[Array, ""] = eqx.field(converter=real, default=0.0)
    vignetting: Float[Array, ""] = eqx.field(converter=real, default=0.1)
    electrons: Float[Array, ""] = eqx.field(converter=real, default=550.0)
    read_noise: Float[Array, ""] = eqx.field(converter=real, default=3.0)

    def __check_init__(self) -> None:
        for name, value in vars(self).items():
            check(value, name, 0 if name in ("size", "patch", "blur", "electrons") else -np.inf)


def cell_offsets(size: int) -> np.ndarray:
    """Where a patch's samples lie, in periods from its dot."""
    return (np.arange(size) - (size - 1) / 2) / size


def shift_dots(
    displacement: Complex[Array, "2 *grid n"],
    *,
    dot: ScalarLike,
    blur: ScalarLike,
    size: int,
    instants: int,
) -> Float[Array, "*grid size size"]:
    """A dot's contrast over one cell, averaged over a period of rigid displacement.

    `displacement` holds harmonics; it, the dot's width and the lens's sigma are in dot periods.
    Light that leaves the cell returns on the far side, as the neighbours' does.
    """
    phase = np.outer(np.arange(1, displacement.shape[-1] + 1), np.arange(instants) / instants)
    shift = jnp.matmul(displacement, np.exp(-2j * np.pi * phase), precision="highest").real
    seen = shift[..., None, :] + cell_offsets(size)[:, None]
    distance = seen - jnp.round(seen)
    width = np.sqrt(2) * blur
    x, z = (erf((distance + dot / 2) / width) - erf((distance - dot / 2) / width)) / 2
    return jnp.einsum("...it,...jt->...ij", x, z, precision="highest") / instants


def filter_plane(
    values: Float[Array, "across along *rest"],
    projection: Projection,
    rig: Rig,
    offsets: Float[ArrayLike, "*rest 2"] | None = None,
) -> Float[Array, "across along *rest"]:
    """Average values on the projection's grid over the pupil, read at (x, z) `offsets` [m] away."""
    shape = values.shape[:2]
    across = 2 * np.pi * np.fft.fftfreq(shape[0])[:, None] / projection.spacing[0]
    along = 2 * np.pi * np.fft.rfftfreq(shape[1]) / projection.spacing[1]
    spectrum = jnp.fft.rfft2(jnp.moveaxis(values, (0, 1), (-2, -1)))
    spectrum *= pupil_transfer(jnp.sqrt(across**2 + along**2 + 1e-12), rig.pupil)
    if offsets is not None:
        turned = projection.turn(offsets)[..., None, None, :]
        spectrum *= jnp.exp(1j * across * turned[..., 0]) * jnp.exp(1j * along * turned[..., 1])
    return jnp.moveaxis(jnp.fft.irfft2(spectrum, shape), (-2, -1), (0, 1))


def _table(projection: Projection, rig: Rig, dot: ScalarLike | None, **cell: Any) -> Array:
    periods = ray_displacement(projection, rig) / (rig.period * rig.pixel_pitch)
    shift = partial(shift_dots, dot=rig.dot / rig.period if dot is None else dot, **cell)
    return jax.lax.map(shift, periods.swapaxes(0, 1))  # By rows, which stay in the cache.


@eqx.filter_jit
def render_patches(
    projection: Projection,
    rig: Rig,
    *,
    blur: ScalarLike = 0.025,
    size: int = 32,
    instants: int = 48,
    dot: ScalarLike | None = None,
) -> Float[Array, "across along size size"]:
    """The contrast of a dot at each node, over the cell at `cell_offsets`, along x then z.

    Each pixel sees the displacement at its own place, through the whole pupil. `blur` is the
    lens's sigma in periods; frequency k is free of aliasing while (`size` - k) x `blur` > 0.55.
    `dot`, in periods, replaces the rig's. Use about four `instants` per harmonic that matters.
    """
    table = _table(projection, rig, dot, blur=blur, size=size, instants=instants)
    offsets = np.stack(np.meshgrid(*[cell_offsets(size)] * 2, indexing="ij"), axis=-1)
    return filter_plane(table, projection, rig, offsets * rig.cell)


def patch_spectrum(
    patches: Float[Array, "*grid size size"], harmonics: int
) -> Complex[Array, "*grid kx kz"]:
    """Fourier coefficients in the layout of `Dots.on`: kx from -harmonics, kz from 0."""
    offsets = cell_offsets(patches.shape[-1])
    waves = np.exp(-2j * np.pi * np.outer(offsets, np.arange(-harmonics, harmonics + 1)))
    basis = np.einsum("ia,jb->ijab", waves, waves[:, harmonics:]) / len(offsets) ** 2
    real, imaginary = (
        jnp.tensordot(patches, part, 2, precision="highest") for part in (basis.real, basis.imag)
    )
    return jax.lax.complex(real, imaginary)


@eqx.filter_jit
def render_photographs(
    projection: Projection | None,
    rig: Rig,
    camera: Camera,
    shifts: Float[ArrayLike, "shift 2"],
    *,
    size: int = 48,
    instants: int = 64,
) -> Float[Array, "shift rows columns"]:
    """Noise-free brightness of dark dots on white, 1 at the middle of a blank screen.

    `shifts` moves the pattern along x and z in screen pixels. With no `projection`, and beyond its
    grid, the sound is off. The screen's pixels are taken to be evenly lit.
    """
    row, column = (jnp.arange(n) - (n - 1) / 2 for n in camera.size)
    row, corner = row[:, None], np.hypot(*camera.size) / 2
    radius2 = (row**2 + column**2) / corner**2
    scale = (1 + camera.distortion * radius2 + camera.keystone * column / corner) / camera.patch
    cos, sin = jnp.cos(camera.roll), jnp.sin(camera.roll)
    seen = scale[..., None] * jnp.stack([cos * row + sin * column, cos * column - sin * row], -1)

    cell = {"blur": camera.blur / camera.patch, "size": size, "instants": instants}
    table = shift_dots(jnp.zeros((2, 1), complex), dot=rig.dot / rig.period, **cell)
    nodes = []
    if projection is not None:
        change = filter_plane(_table(projection, rig, None, **cell), projection, rig) - table
        table = table + jnp.pad(change, [(1, 1), (1, 1), (0, 0), (0, 0)])
        index = jnp.moveaxis(projection.locate(seen * rig.cell), -1, 0) + 1
        nodes = [jnp.clip(i, 0, n - 1) for i, n in zip(index, table.shape, strict=False)]

    def photograph(shift: Array) -> Array:
        within = ((seen - shift / rig.period + 0.5) % 1) * size - 0.5
        contrast = map_coordinates(table, [*nodes, within[..., 0], within[..., 1]], 1, "wrap")
        return (1 - contrast) * (1 - camera.vignetting * radius2)

    return jax.lax.map(photograph, jnp.asarray(shifts, float))


@eqx.filter_jit
def expose(
    brightness: Float[Array, "rows columns"], camera: Camera, key: PRNGKeyArray
) -> Float[Array, "rows columns"]:
    """Electrons on an RGGB sensor. Shot noise is Gaussian, so it is differentiable."""
    rows, columns = (jnp.arange(n) % 2 for n in brightness.shape)
    response = jnp.array([0.5, 1.0, 0.65])[rows[:, None] + columns]
    signal = camera.electrons * response * jnp.maximum(brightness, 0)
    spread = jnp.sqrt(signal + camera.read_noise**2 + 1e-12)
    return signal + spread * jax.random.normal(key, signal.shape)


def shift_grid(rig: Rig, count: int) -> np.ndarray:
    """The paper's `count` x `count` pattern shifts, as (x, z) in whole screen pixels."""
    steps = np.arange(count) * rig.period // count
    return np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1).reshape(-1, 2)
