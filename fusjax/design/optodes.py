"""Where a PaDI probe's source and fibres tell the most about the maps behind the medium."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fusjax.dcs import Probe, reflectance
from fusjax.design.ascent import ascend
from fusjax.errors import InputError
from fusjax.io.probe import ProbeSettings
from fusjax.padi.noise import curve_noise
from fusjax.padi.simulator import build_simulator, plan_optics
from fusjax.padi.targets import Family, draw_targets

FIBRE_GAP = 1e-3
"""The distance [m] that two fibres keep from each other."""
_BANDS, _TABLE, _MAPS = 12, 6, 256


class Layout(NamedTuple):
    """The designed probe, and the information [bits a window] from the first probe's onward."""

    probe: ProbeSettings
    history: Float[np.ndarray, " evaluation"]


def design_optodes(
    settings: ProbeSettings, *, targets: Family = "circles", steps: int = 40, seed: int = 0
) -> Layout:
    """Move the source and the fibres to maximise the information about random `targets`.

    The information is that of a Gaussian channel with the signal's covariance over the maps, and
    the noise and rig tolerances of the imaging simulator. The photon budget holds twice over: the
    laser is never brighter, and the fibres together never count more. Fibres stay from five
    transport lengths (where diffusion theory holds) to twice their present reach from the source.
    """
    spad, probe = settings.spad, settings.build()
    if isinstance(spad.beta, tuple) or isinstance(spad.pixels, tuple):
        raise InputError("probe: to move fibres, give one spad.beta and spad.pixels for them all")
    settings = settings.changed(field={"centre": settings.field.centre or settings.source})
    offsets = np.subtract(settings.detectors, settings.source)
    distances, count = np.hypot(*offsets.T), len(offsets)
    nearest = min(distances.min(), 5 / settings.medium.stack[0].reduced_scattering)
    span = np.linspace(nearest, 2 * distances.max(), _TABLE)
    information = _information(settings, span, targets, seed)
    budget = np.broadcast_to(spad.counts, count).sum()
    laser = budget / reflectance(probe).sum()
    unit = distances.mean() / 4

    def placed(point: Array) -> tuple[Probe, Array]:
        source, reach, turn = unit * point[:2], unit * point[2 : 2 + count], point[2 + count :] / 4
        fibres = source[None] + reach[:, None] * jnp.stack([jnp.cos(turn), jnp.sin(turn)], axis=1)
        moved = eqx.tree_at(lambda probe: (probe.source, probe.detectors), probe, (source, fibres))
        light = reflectance(moved)
        return moved, light * jnp.minimum(laser, budget / light.sum())

    def merit(point: Array) -> Array:
        moved, counts = placed(point)
        first, second = (moved.detectors[index] for index in np.triu_indices(count, 1))
        gaps = jnp.sqrt(jnp.sum((first - second) ** 2, axis=1) + 1e-14) / FIBRE_GAP
        return information(moved, counts) - 10 * jnp.sum(jnp.maximum(1.1 - gaps, 0) ** 2)

    turns = 4 * np.arctan2(offsets[:, 1], offsets[:, 0])
    start = np.r_[np.divide(settings.source, unit), distances / unit, turns]
    low, high = np.full((2, len(start)), [[-np.inf], [np.inf]])
    low[2 : 2 + count], high[2 : 2 + count] = span[[0, -1]] / unit
    best, history = ascend(merit, start, steps=steps, bounds=np.c_[low, high])
    moved, counts = placed(jnp.asarray(best))
    designed = settings.changed(
        source=np.asarray(moved.source, float).round(6).tolist(),
        detectors=np.asarray(moved.detectors, float).round(6).tolist(),
        spad={"counts": np.asarray(counts, float).tolist()},
    )
    return Layout(designed, history)


def _information(
    settings: ProbeSettings, span: np.ndarray, targets: Family, seed: int
) -> Callable[[Probe, Array], Array]:
    """Bits in one window, as a function of the probe and of each fibre's counts."""
    optics, beta, lags = plan_optics(settings), np.mean(settings.spad.beta), settings.spad.lag_times
    shared, own = np.asarray(build_simulator(settings).tolerances) ** 2
    maps = draw_targets(targets, _MAPS, seed=seed, grid=optics.grid.coarsened(optics.cells))
    # Means over a few bands of lag keep nearly all that a curve says.
    edges = np.unique((len(lags) * np.linspace(0, 1, _BANDS + 1) ** 2).round())
    bands = np.diff(np.arange(len(lags)) < edges[:, None], axis=0) / np.diff(edges)[:, None]
    noise = _noise_table(settings, span, bands)
    size = np.sqrt(np.trace(noise[0].sum(axis=0)))

    def banded(curves: Array) -> Array:
        return jnp.matmul(curves, beta / size * bands.T, precision="highest")

    def information(probe: Probe, counts: Array) -> Array:
        flicker, background, spread = optics(probe, settings.field.efficiency)
        nodes = jax.vmap(flicker)(maps) ** 2 - flicker.kernels.background.T[None] ** 2
        signal = jnp.einsum("wcn,cnb->wcb", nodes, banded(spread), precision="highest")
        place = (probe.distances - span[0]) / (span[1] - span[0])
        nearby = jnp.maximum(1 - jnp.abs(place[:, None] - np.arange(len(span))[None]), 0)
        powers = counts[:, None] ** -np.arange(3.0)[None]
        stretch = jnp.asarray(jnp.gradient(background, lags, axis=1)) * lags[None]
        offset = jnp.ones_like(stretch) / beta
        # The simulator's tolerances, in its order: two of the signal, decay rate, offset and β.
        strays = [signal, signal - signal.mean(axis=1, keepdims=True)]
        strays += [banded(c)[None] for c in (stretch, offset, background)]
        apart = np.kron(np.eye(len(counts)), np.ones((len(bands), len(bands))))
        blocks = jnp.einsum("ct,cp,tpab->cab", nearby, powers, noise / size**2, precision="highest")
        total = jax.scipy.linalg.block_diag(*blocks)
        for rows, common, single in zip(strays, shared, own, strict=True):
            total += _second_moment(rows) * (common + single * apart)
        varied = total + _second_moment(signal - signal.mean(axis=0, keepdims=True))
        return (jnp.linalg.slogdet(varied)[1] - jnp.linalg.slogdet(total)[1]) / np.log(4)

    return information


def _second_moment(samples: Array) -> Array:
    flat = samples.reshape(len(samples), -1)
    return jnp.matmul(flat.T, flat, precision="highest") / len(flat)


def _noise_table(
    settings: ProbeSettings, span: np.ndarray, bands: np.ndarray
) -> Float[np.ndarray, "distance 3 band band"]:
    """A curve's covariance at each distance, which is exactly quadratic in 1 / counts."""
    counts = np.array([0.1, 0.3, 3.0])
    fibres = [(distance, 0.0) for distance in span.tolist() for _ in counts]
    spad = {"counts": np.tile(counts, len(span)).tolist()}
    noise = curve_noise(settings.changed(source=(0, 0), detectors=fibres, spad=spad))
    table = (bands @ noise.covariance @ bands.T)[noise.kind].reshape(-1, 3, len(bands), len(bands))
    return np.einsum("pc,tcab->tpab", np.linalg.inv(np.vander(1 / counts, increasing=True)), table)
