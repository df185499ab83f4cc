"""Dynamics that vary across the medium: a flickering back face, and voxels of flow.

Both add a loss of correlation to some cells. The field in those cells then obeys
Φ = Φ0 − K (loss × Φ), with K the layered medium's Green's function. That equation is solved, not
expanded, so cells shade each other and the change need not be small.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, ScalarLike

from fusjax.arrays import leaf, real
from fusjax.dcs.green import lateral_modes, surface, transport
from fusjax.dcs.probe import Probe

MAX_CELLS = 4096
_SWEEPS = 6
# A sum of 1/r over a square or cubic lattice matches its integral when each cell is taken to lie
# this many cell widths from itself.
_SELF_SQUARE, _SELF_CUBE = 1 / 3.9003, 1 / 2.8373


class Grid(eqx.Module):
    """A rectangle of pixels parallel to the surface; `pixel` and `centre` are (x, y) in m."""

    pixel: Float[Array, "2"]
    centre: Float[Array, "2"]
    shape: tuple[int, int] = eqx.field(static=True)

    def __init__(self, shape: tuple[int, int], *, pixel: Any, centre: Any = (0.0, 0.0)) -> None:
        self.shape = (shape[0], shape[1])
        self.pixel = leaf(pixel, "pixel", 0, (2,))
        self.centre = leaf(centre, "centre", shape=(2,))

    @property
    def size(self) -> Float[Array, "2"]:
        """The lengths of the sides [m]."""
        return self.pixel * np.array(self.shape)

    @property
    def points(self) -> Float[Array, "x y 2"]:
        """The centre of each pixel [m]."""
        index = np.moveaxis(np.indices(self.shape), 0, -1) - (np.array(self.shape) - 1) / 2
        return self.centre[None, None] + index * self.pixel[None, None]

    def coarsened(self, pixels: int) -> "Grid":
        """The same rectangle in about that many `pixels`, or as it is if it has fewer."""
        factor = min(1, math.sqrt(pixels / math.prod(self.shape)))
        x, y = (max(1, round(n * factor)) for n in self.shape)
        return Grid((x, y), pixel=self.size / np.array([x, y]), centre=self.centre)


def pool(values: Float[Array, "x y"], shape: tuple[int, int]) -> Float[Array, "u v"]:
    """Average onto another grid over the same rectangle, by overlapping area."""

    def overlap(new: int, old: int) -> np.ndarray:
        edges = np.linspace(0, new, old + 1)[None] - np.arange(new)[:, None]
        return np.diff(np.clip(edges, 0, 1))

    rows, columns = map(overlap, shape, values.shape)
    return jnp.einsum("ux,xy,vy->uv", rows, values, columns, precision="highest")


class Kernels(NamedTuple):
    """Transport to, between and from the cells at each lag, which no map changes.

    Readings are relative to each detector's at zero lag. Cells are numbered in (z, x, y) order.
    """

    lags: Float[Array, " lag"]
    background: Float[Array, "lag channel"]
    incident: Float[Array, "lag cell"]
    outgoing: Float[Array, "lag channel cell"]
    coupling: Float[Array, "lag z z dx dy"]


@jax.jit
def _kernels(probe: Probe, grid: Grid, depths: Array, lags: Array, own: Array) -> Kernels:
    """For cells of `grid` at `depths`; no point counts as closer to a cell than `own`."""
    if (cells := math.prod(grid.shape) * len(depths)) > MAX_CELLS:
        raise ValueError(f"{cells} cells exceed the limit of {MAX_CELLS}; use larger cells")
    lags = jnp.concatenate([jnp.zeros(1), lags])
    modes = lateral_modes(probe.medium, probe.attenuation(lags), own / 8)
    face, points = surface(probe.medium), grid.points
    # Run backwards, a detector's light also enters as a beam, and diffuses from some way down.
    source, detector = face.source_depth, transport(probe.medium)[0] * face.flux / face.fluence
    to_detectors = points[None] - probe.detectors[:, None, None]

    def spread(spectrum: Array, offsets: Array, height: Array) -> Array:
        least = jnp.maximum(own**2 - height**2, (own / 8) ** 2)
        return modes.at(spectrum, jnp.sqrt(jnp.maximum((offsets**2).sum(-1), least)))[1:]

    def at(depth: Array) -> tuple[Array, Array, Array]:
        def couple(other: Array) -> Array:
            return spread(modes.between(depth, other), points - points[:1, :1], depth - other)

        return (
            spread(modes.between(source, depth), points - probe.source[None, None], depth - source),
            spread(modes.between(detector, depth), to_detectors, depth - detector),
            jax.vmap(couple, out_axes=1)(depths),
        )

    incident, outgoing, coupling = jax.vmap(at, out_axes=(1, 2, 1))(depths)
    spectra = jnp.stack([modes.detected(source), modes.between(detector, source)])
    direct, buried = modes.at(spectra, probe.distances)
    # The cells remove a fraction of the light. Far down a curve, nothing is left to divide by.
    ratio = direct / jnp.maximum(buried, 1e-5 * buried[:1])
    return Kernels(
        lags[1:],
        direct[1:] / direct[:1],
        incident.reshape(-1, cells),
        outgoing.reshape(len(outgoing), -1, cells) * (ratio[1:] / direct[:1])[..., None],
        coupling,
    )


def _correlation(kernels: Kernels, lost: Callable[[Array, Array, Array], Array]) -> Array:
    """g1 (channel, lag), given `lost(lag, coupling matrix, incident)`: loss × Φ in each cell."""
    depths, _, nx, ny = kernels.coupling.shape[1:]
    dx, dy = (np.abs(np.subtract.outer(np.arange(n), np.arange(n))) for n in (nx, ny))

    def one(k: Kernels) -> Array:
        matrix = k.coupling[:, :, dx][..., dy].transpose(0, 2, 4, 1, 3, 5)
        sinks = lost(k.lags, matrix.reshape(depths * nx * ny, -1), k.incident)
        return k.background - jnp.matmul(k.outgoing, sinks, precision="highest")

    return jax.lax.map(one, kernels).T


class Flicker(eqx.Module):
    """A mirror back face whose pixels flicker. Build it once, then call it on many maps.

    A pixel of rate f multiplies the g1 of light that hits it by 1 − `efficiency` (1 − exp(−fτ)).
    The field is solved on about `cells` cells, which should be under a fifth of the depth wide.
    """

    kernels: Kernels
    efficiency: Float[Array, ""]
    area: Float[Array, ""]

    def __init__(
        self,
        probe: Probe,
        grid: Grid,
        lags: Float[ArrayLike, " lag"],
        *,
        efficiency: ScalarLike = 0.5,
        cells: int = 192,
    ) -> None:
        if probe.medium.back != "mirror":
            raise ValueError("only a medium with a mirror behind it can flicker")
        grid = grid.coarsened(cells)
        self.efficiency, self.area = leaf(efficiency, "efficiency", 0), grid.pixel.prod()
        depth, own = probe.medium.thickness.sum(keepdims=True), _SELF_SQUARE * jnp.sqrt(self.area)
        self.kernels = _kernels(probe, grid, depth, real(lags), own)

    def __call__(self, rate: Float[Array, "x y"]) -> Float[Array, "channel lag"]:
        """g1 for a map of rates [Hz] that covers the grid's rectangle at any resolution."""
        shape = self.kernels.coupling.shape[-2], self.kernels.coupling.shape[-1]

        def leak(taken: Array) -> Array:
            # Net flux over fluence at a mirror that returns 1 − taken of the partial current.
            return self.area * taken / (4 - 2 * taken)

        def lost(lag: Array, matrix: Array, incident: Array) -> Array:
            loss = pool(leak(self.efficiency * (1 - jnp.exp(-rate * lag))), shape).ravel()
            # Chebyshev sweeps: the eigenvalues of matrix × loss lie between 0 and `largest`.
            largest = jax.lax.stop_gradient(leak(self.efficiency) * matrix.sum(1).max())
            field = incident / (1 + largest / 2)
            for root in np.cos(np.pi * (np.arange(_SWEEPS) + 0.5) / _SWEEPS):
                shade = jnp.matmul(loss * field, matrix, precision="highest")
                field += (incident - field - shade) / (1 + largest * (1 + root) / 2)
            return loss * field

        return _correlation(self.kernels, lost)


@eqx.filter_jit
def flicker_correlation(
    probe: Probe,
    grid: Grid,
    rate: Float[ArrayLike, "x y"],
    lags: Float[ArrayLike, " lag"],
    *,
    efficiency: ScalarLike = 0.5,
    cells: int = 192,
) -> Float[Array, "channel lag"]:
    """g1 at `lags` [s] with the back face flickering at `rate` [Hz] over `grid`; see `Flicker`."""
    if np.shape(rate) != grid.shape:
        raise ValueError(f"rate must be {grid.shape}, got {np.shape(rate)}; use vmap for many maps")
    return Flicker(probe, grid, lags, efficiency=efficiency, cells=cells)(jnp.asarray(rate, float))


@jax.jit
def voxel_correlation(
    probe: Probe,
    grid: Grid,
    lags: Float[ArrayLike, " lag"],
    *,
    top: ScalarLike,
    diffusion: Float[ArrayLike, "#x #y #z"] = 0.0,
    speed: Float[ArrayLike, "#x #y #z"] = 0.0,
) -> Float[Array, "channel lag"]:
    """g1 at `lags` [s] with `diffusion` [m²/s] and `speed` [m/s] added to the medium's motion.

    The voxels are cubes under the square pixels of `grid`, stacked from depth `top` [m] down, and
    must lie within the medium. Each lag costs a dense solve over the voxels.
    """
    diffusion, speed = jnp.broadcast_arrays(diffusion, speed)
    if diffusion.ndim != 3 or diffusion.shape[:2] != grid.shape:
        raise ValueError(f"the maps must be (x, y, z) on a {grid.shape} grid, got {speed.shape}")
    side, medium = jnp.sqrt(grid.pixel.prod()), probe.medium
    depths = side * (jnp.arange(speed.shape[2]) + 0.5) + top
    layer = jnp.searchsorted(jnp.cumsum(medium.thickness)[: len(medium.speed) - 1], depths)
    weight = side**3 * medium.reduced_scattering[layer][None, None]

    def lost(lag: Array, matrix: Array, incident: Array) -> Array:
        loss = (weight * probe.dephasing(diffusion, speed, lag)).transpose(2, 0, 1).ravel()
        return loss * jnp.linalg.solve(jnp.eye(len(loss)) + matrix * loss[None], incident)

    return _correlation(_kernels(probe, grid, depths, real(lags), _SELF_CUBE * side), lost)
