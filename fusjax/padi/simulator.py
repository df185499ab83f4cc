"""From a map of flicker rates to the g2 curves that a probe would measure."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from fusjax.arrays import in_chunks
from fusjax.dcs.buried import Flicker, Grid
from fusjax.dcs.diffusion import field_correlation
from fusjax.dcs.probe import Probe
from fusjax.errors import InputError
from fusjax.io.probe import ProbeSettings
from fusjax.padi.noise import curve_noise, principal_noise, whole_g1
from fusjax.padi.targets import Family, draw_targets

CHUNK = 64
"""Windows that are worked on at once."""
_NODES = 5
# How far a real rig and the true transport of light are taken to stray from the model: one
# standard deviation, common to all channels and then in each alone.
_TOLERANCES = {
    "signal": (0.03, 0.007),
    "signal's differences between channels": (0.05, 0.0),
    "decay rate": (0.003, 0.001),
    "offset": (3e-4, 0.0),
    "beta": (0.0, 0.0007),
}


class Labelled(NamedTuple):
    """Windows of g2 − 1 (window, channel, lag), and their maps (window, x, y) in Hz."""

    curves: Any
    rate: Any


class Simulator(eqx.Module):
    """Curves are g2 − 1, with a last axis of lags or, once `projected`, of any linear features.

    Flicker is solved at a few lags, and `spread` interpolates its change of g1² to all of them.
    `drift` holds the directions in which the rig may stray, and `noise` a root of the covariance.
    """

    flicker: Flicker
    background: Float[Array, "channel lag"]
    spread: Float[Array, "channel node lag"]
    drift: Float[Array, "channel 3 lag"]
    tolerances: Float[Array, "2 5"]
    noise: Float[Array, "channel source lag"]

    def expected(self, rate: Float[Array, "x y"]) -> Float[Array, "channel lag"]:
        """The mean curves for a map [Hz] of the field, at any resolution."""
        return self.background + _mix(self._change(rate), self.spread)

    def measure(self, rate: Float[Array, "x y"], key: PRNGKeyArray) -> Float[Array, "channel lag"]:
        """One window's curves for a map [Hz], from a rig within its tolerances."""
        change, (errors, noise) = self._change(rate), self._draw(key)
        change += errors[:, :1] * change + errors[:, 1:2] * (change - change.mean(0, keepdims=True))
        return self.background + _mix(change, self.spread) + noise

    def disturb(self, curves: Array, key: PRNGKeyArray) -> Float[Array, "channel lag"]:
        """Add one window's speckle noise, shot noise and drift to any mean curves."""
        return curves + self._draw(key)[1]

    def _change(self, rate: Array) -> Float[Array, "channel node"]:
        return self.flicker(rate) ** 2 - self.flicker.kernels.background.T**2

    def _draw(self, key: PRNGKeyArray) -> tuple[Array, Array]:
        channels, sources = self.noise.shape[:2]
        normal = jax.random.normal(key, (channels + 1, 5 + sources))
        errors = self.tolerances[:1] * normal[:1, :5] + self.tolerances[1:] * normal[1:, :5]
        return errors, _mix(errors[:, 2:], self.drift) + _mix(normal[1:, 5:], self.noise)

    @jax.jit
    def projected(self, basis: Float[Array, "channel feature lag"]) -> "Simulator":
        """Simulate `basis` × curves directly, which costs far less than the curves."""

        def project(rows: Array) -> Array:
            return jnp.einsum("c...l,cfl->c...f", rows, basis, precision="highest")

        noise = jnp.linalg.qr(project(self.noise), mode="r")
        background, spread, drift = map(project, (self.background, self.spread, self.drift))
        return Simulator(self.flicker, background, spread, drift, self.tolerances, noise)


def _mix(weights: Array, rows: Array) -> Array:
    return jnp.einsum("cn,cnl->cl", weights, rows, precision="highest")


def field_grid(settings: ProbeSettings) -> Grid:
    """The pixels of the images."""
    field = settings.field
    return Grid(field.shape, pixel=field.pixel, centre=field.centre or settings.source)


def expected_curves(simulator: Simulator, rate: np.ndarray) -> np.ndarray:
    """`Simulator.expected` for many maps."""
    return in_chunks(functools.partial(_expected, simulator), rate, size=CHUNK)


def measure_curves(simulator: Simulator, rate: np.ndarray, seed: int) -> np.ndarray:
    """`Simulator.measure` for many maps, each with its own noise."""
    return _seeded(Simulator.measure, simulator, rate, seed)


def add_noise(simulator: Simulator, curves: np.ndarray, seed: int) -> np.ndarray:
    """`Simulator.disturb` for many windows."""
    return _seeded(Simulator.disturb, simulator, curves, seed)


@jax.jit
def _expected(simulator: Simulator, rate: Array) -> Array:
    return jax.vmap(simulator.expected)(rate)


def _seeded(method: Callable, simulator: Simulator, values: np.ndarray, seed: int) -> np.ndarray:
    numbers = np.random.default_rng(seed).integers(2**32, size=(len(values), 2), dtype=np.uint32)
    return in_chunks(functools.partial(_keyed, method, simulator), values, numbers, size=CHUNK)


@functools.partial(jax.jit, static_argnums=0)
def _keyed(method: Callable, simulator: Simulator, values: Array, numbers: Array) -> Array:
    keys = jax.random.wrap_key_data(numbers, impl="threefry2x32")
    return jax.vmap(method, (None, 0, 0))(simulator, values, keys)


def simulate_set(settings: ProbeSettings, targets: Family, count: int, *, seed: int) -> Labelled:
    """`count` random maps, and one simulated window of each."""
    rate = draw_targets(targets, count, seed=seed, grid=field_grid(settings))
    return Labelled(measure_curves(build_simulator(settings), rate, seed), rate)


class Optics(eqx.Module):
    """The part of a simulator that is differentiable in the probe, planned for one probe.yaml."""

    grid: Grid
    lags: Float[Array, " lag"]
    nodes: Float[Array, " node"]
    interpolation: Float[Array, "node lag"]
    cells: int = eqx.field(static=True)

    @jax.jit
    def __call__(self, probe: Probe, efficiency: ArrayLike) -> tuple[Flicker, Array, Array]:
        """A simulator's `flicker`, and its `background` and `spread` for β = 1."""
        flicker = Flicker(probe, self.grid, self.nodes, efficiency=efficiency, cells=self.cells)
        background = field_correlation(probe, self.lags) ** 2
        relative = background[:, None] / flicker.kernels.background.T[..., None] ** 2
        return flicker, background, relative * self.interpolation[None]


def _imaged_g1(settings: ProbeSettings) -> Float[np.ndarray, "channel step"]:
    if settings.medium.back != "mirror":
        raise InputError("probe: imaging needs medium.thickness and `back: mirror`; add them")
    if any(layer.diffusion is None for layer in settings.medium.stack):
        raise InputError("probe: imaging needs the medium's diffusion; `fusjax fit` measures it")
    g1 = whole_g1(settings)
    if g1[:, :5].min() < 0.5 or len(settings.spad.lag_frames) < 32:
        raise InputError(
            "probe: for imaging, g1 must take over 4 frames to halve, and curves need 32 lags; "
            "shorten spad.frame_period, or raise spad.lags"
        )
    return g1


def plan_optics(settings: ProbeSettings) -> Optics:
    """Choose the cells, and the few lags at which flicker is solved."""
    # Flicker's relative change of g1² is smooth in τ / (τ + decay time), and zero at zero lag.
    decay = np.count_nonzero(_imaged_g1(settings).mean(0) > 0.5) * settings.spad.frame_period
    lags, field = settings.spad.lag_times, settings.field
    last = min(lags[-1], 8 * decay)
    spaced = (1 - np.cos(np.pi * np.arange(1, _NODES + 1) / (_NODES + 0.5))) / 2
    spaced *= last / (last + decay)
    orders = np.arange(1, _NODES + 1)[:, None]
    interpolation = np.linalg.solve(spaced**orders, (lags / (lags + decay)) ** orders)
    depth = sum(layer.thickness or 0 for layer in settings.medium.stack)
    cells = round(np.clip(math.prod(field.shape) * (5.5 * field.pixel / depth) ** 2, 192, 768))
    arrays = jax.device_put([lags, decay * spaced / (1 - spaced), interpolation])
    return Optics(field_grid(settings), *arrays, cells=cells)


@functools.lru_cache(maxsize=4)
def build_simulator(settings: ProbeSettings) -> Simulator:
    """The simulator of a probe.yaml."""
    spad, g1, steps = settings.spad, _imaged_g1(settings), settings.spad.lag_frames
    beta, (means, covariances, kind) = np.broadcast_to(spad.beta, len(g1)), curve_noise(settings)
    variances, directions = principal_noise(covariances)
    means, roots = means[kind] - 1, (directions * np.sqrt(variances)[:, None]).mT[kind]
    flicker, _, spread = plan_optics(settings)(settings.build(), settings.field.efficiency)
    stretched = steps * np.gradient(g1**2, axis=1)[:, steps] * beta[:, None]
    arrays = (
        means,
        np.asarray(spread) * beta[:, None, None],
        np.stack([stretched, np.ones_like(stretched), means], axis=1),
        settings.field.tolerance * np.transpose(list(_TOLERANCES.values())),
        roots,
    )
    return Simulator(flicker, *jax.device_put([np.asarray(x, np.float32) for x in arrays]))
