"""The default estimator: one small network for every rig and frequency.

A dot's spectrum with the sound on, over that with it off, is the characteristic function of its
displacement, whatever the lens and the dot's shape. The network reads from it the mean-square
pressure in units of displacement, (sensitivity x pressure)², which hides frequency and distance.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Complex, Float

from fusjax.arrays import in_chunks
from fusjax.bos.dots import Dots
from fusjax.bos.estimator import Readings
from fusjax.bos.optics import Rig
from fusjax.errors import InputError
from fusjax.programs import kept_jit

HARMONICS = 8
LEVERS = (14, 220)
"""The least and greatest distance from beam to screen in training, in dot periods."""
_KX, _KZ = np.meshgrid(
    np.arange(-HARMONICS, HARMONICS + 1), np.arange(HARMONICS + 1), indexing="ij"
)
_USED = np.flatnonzero((np.hypot(_KX, _KZ) < HARMONICS + 0.2) & ((_KZ > 0) | (_KX > 0)))
_X, _Z = _KX.ravel()[_USED], _KZ.ravel()[_USED]
_ON_AXES = np.flatnonzero(_X * _Z == 0)
# Second moments are fitted four times, over ever lower frequencies, for ever wider smears.
_BANDS = np.exp(-(_X**2 + _Z**2)[:, None] / (2 * np.array([np.inf, 2.5, 1.3, 0.75]) ** 2))


class Prediction(NamedTuple):
    """Mean square and its two errors, in periods², and the log-odds that the dot is smeared.

    `plain` is the uncorrected second moment, and `floor` its noise.
    """

    mean_square: Float[Array, "..."]
    noise: Float[Array, "..."]
    systematic: Float[Array, "..."]
    smeared: Float[Array, "..."]
    plain: Float[Array, "..."]
    floor: Float[Array, "..."]


def rig_context(rig: Rig) -> Float[Array, " 3"]:
    """What the network knows of a rig: its lever, and its pupil and cell in wavelengths.

    The lever turns a displacement into an angle, and in water the angle sets how nonlinear a beam
    is likely to be.
    """
    lever = rig.sensitivity / rig.wavenumber / 6e-9
    return jnp.log(
        jnp.stack([lever, 0.2 + rig.pupil * rig.wavenumber / 8, rig.cell * rig.wavenumber / 6])
    )


def _second_moments(loss: Array, precision: Array) -> tuple[Array, Array, Array, Array]:
    """Fit 1 - Re φ = 2π² k·Σk in each band: trace, xx - zz and 2 xz of Σ, and the trace's noise."""

    def total(values: Array, factor: np.ndarray) -> Array:
        return jnp.matmul(values, _BANDS * factor[:, None], precision="highest")

    weighted = precision * loss / (2 * np.pi**2)
    xx, xz, zz = (total(precision, f) + 1e-6 for f in (_X**4, _X**2 * _Z**2, _Z**4))
    along_x, mixed, along_z = (total(weighted, f) for f in (_X**2, _X * _Z, _Z**2))
    determinant = xx * zz - xz**2 + 1e-6 * xx * zz
    x, z = (zz * along_x - xz * along_z) / determinant, (xx * along_z - xz * along_x) / determinant
    floor = jnp.sqrt((xx + zz - 2 * xz + 1e-6 * xx) / determinant / 2) / (2 * np.pi**2)
    return x + z, x - z, mixed / xz, floor[..., 0]


def _profile(change: Array, precision: Array, angle: Array) -> list[Array]:
    """φ - 1 at whole frequencies along the smear's own axis, near that axis and away from it."""
    cos, sin = jnp.cos(angle)[..., None], jnp.sin(angle)[..., None]
    along, across = _X * cos + _Z * sin, _Z * cos - _X * sin
    near = 1 / (1 + (across / 2.2) ** 4)
    parts = [
        jnp.broadcast_to(precision, along.shape),
        precision * change.real,
        3 * precision * change.imag * jnp.sign(along),
    ]
    zones = jnp.stack([part * zone for part in parts for zone in (near, 1 - near)], axis=-2)
    hats = jnp.maximum(
        1 - jnp.abs(jnp.abs(along)[..., None, :] - np.arange(1, HARMONICS + 1)[:, None]), 0
    )
    weight, real, imaginary = jnp.split(
        jnp.einsum("...ak,...bk->...ab", zones, hats).reshape(*angle.shape, -1), 3, -1
    )
    return [
        real / (weight + 20),
        imaginary / (weight + 20),
        weight / (weight + 200),
        jnp.cos(4 * angle)[..., None],
    ]


class SmearNetwork(nnx.Module):
    """Corrects a dot's plain second moment, which is unbiased only while the smear is small."""

    harmonics = HARMONICS

    def __init__(self, width: int = 128, depth: int = 4, seed: int = 0):
        rngs = nnx.Rngs(seed)
        self.first = nnx.Linear(
            2 * len(_USED) + len(_ON_AXES) + 16 + 6 * HARMONICS + 1, width, rngs=rngs
        )
        self.hidden = nnx.List([nnx.Linear(width, width, rngs=rngs) for _ in range(depth - 1)])
        self.last = nnx.Linear(width, 4, kernel_init=nnx.initializers.zeros, rngs=rngs)
        # The log of the true pupil over the stated one. Only fine-tuning moves it.
        self.log_pupil = nnx.Param(jnp.zeros(()))

    @property
    def config(self) -> dict[str, int]:
        """The arguments that rebuild this architecture."""
        return {"width": self.first.out_features, "depth": len(self.hidden) + 1}

    def __call__(
        self,
        on: Complex[Array, "*dots kx kz"],
        off: Complex[Array, "*dots kx kz"],
        noise: Float[Array, "*dots"],
        context: Float[Array, "*dots 3"],
    ) -> Prediction:
        """Read spectra laid out as in `Dots`; all but `on` may broadcast."""
        on, off = (spectrum.reshape(*spectrum.shape[:-2], -1)[..., _USED] for spectrum in (on, off))
        power, variance = off.real**2 + off.imag**2, noise[..., None] ** 2 + 1e-20
        # The ratio means nothing near the zeros of the dot's spectrum, however small the noise.
        small = 0.003 * power.max(axis=-1, keepdims=True) + 1e-20
        change = (on - off) * off.conj()
        precision = power**2 / (power + small) / variance
        trace, *shape, floor = _second_moments(-change.real / (power + 1e-3 * small), precision)
        unit = 3 * floor
        moments = [jnp.arcsinh(trace / unit[..., None]) / 3]
        moments += [part / jnp.hypot(trace, 3 * unit[..., None]) for part in shape]
        damped = power + small + 12 * variance
        known = [(power / damped)[..., _ON_AXES], jnp.log(floor / 5e-5)[..., None] / 2, context]
        known = [jnp.broadcast_to(part, (*on.shape[:-1], part.shape[-1])) for part in known]
        inputs = [change.real / damped, 3 * change.imag / damped, *moments, *known]
        angle = jnp.arctan2(*(sum(jnp.moveaxis(part, -1, 0)) + 1e-12 for part in shape[::-1])) / 2
        inputs += _profile(change / (power + 1e-3 * small), precision, angle)

        state = self.first(jnp.clip(jnp.concatenate(inputs, axis=-1), -8, 8))
        for layer in self.hidden:
            state = state + layer(nnx.silu(state))
        correction, spread, bias, smeared = jnp.moveaxis(self.last(nnx.silu(state)), -1, 0)
        level = jnp.clip(jnp.arcsinh(trace[..., 0] / unit) + correction, -14, 14)
        mean_square = unit * jnp.sinh(level)
        scale = jax.lax.stop_gradient(jnp.hypot(floor, 0.05 * mean_square))
        errors = scale * jnp.exp(jnp.clip(jnp.stack([spread, bias - 1]), -5, 5))
        return Prediction(mean_square, errors[0], errors[1], smeared, trace[..., 0], floor)

    def read(self, dots: Dots, rig: Rig) -> Readings:
        """Read every dot. Refuses a rig unlike those of training."""
        host = jax.device_get(rig)
        lever = float(host.beam_to_screen / (host.period * host.pixel_pitch))
        if not LEVERS[0] / 2 <= lever <= LEVERS[1] * 2:
            raise InputError(
                f"the beam is {lever:.3g} dot periods from the screen, and the estimator covers "
                f"{LEVERS[0] // 2} to {LEVERS[1] * 2}; check beam_to_screen, pixel_pitch and period"
            )
        graph, state = nnx.split(self)

        def read(on: np.ndarray, region: np.ndarray, noise: np.ndarray) -> list[Array]:
            return _read(graph, state, rig, on, dots.off[region], noise.astype(np.float32))

        *values, faint, smeared = in_chunks(read, dots.on, dots.region, dots.noise, size=2048)
        pupil = host.pupil * np.exp(np.asarray(self.log_pupil.get_value()))
        return Readings(*values, smeared=smeared > 0, pupil=float(pupil), faint=faint)


@kept_jit
def _read(graph: Any, state: Any, rig: Rig, on: Array, off: Array, noise: Array) -> list[Array]:
    model = nnx.merge(graph, state)
    with jax.default_matmul_precision("highest"):
        found = model(on, off, noise, rig_context(rig.with_pupil(model.log_pupil[...])))
    squares = found.mean_square, found.noise, found.systematic, found.plain
    return [*(value / rig.sensitivity**2 for value in squares), found.smeared]
