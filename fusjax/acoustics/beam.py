"""A marched beam, and the figures that follow from it."""

from typing import Any, TypeVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from fusjax.arrays import root

Values = TypeVar("Values", Array, np.ndarray, float)
_DERATING = 0.3  # dB/cm/MHz, by the definition of the mechanical index


def waveform(harmonics: Complex[Array, "... n"], samples: int = 256) -> Float[Array, "... time"]:
    """Re Σ Pₙ exp(−inωt) at `samples` equal times over one period; n counts from 1."""
    angle = (
        2 * np.pi * np.outer(np.arange(1, harmonics.shape[-1] + 1), np.arange(samples)) / samples
    )
    parts = jnp.concatenate([harmonics.real, harmonics.imag], axis=-1)
    return jnp.matmul(parts, np.vstack([np.cos(angle), np.sin(angle)]), precision="highest")


def peak_pressures(
    harmonics: Complex[Array, "... n"],
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The highest and the lowest pressure of each waveform."""
    waves = waveform(harmonics, 4 * harmonics.shape[-1] + 192)
    return _crest(waves), -_crest(-waves)


def _crest(waves: Array) -> Array:
    """The top of a parabola through the highest samples, so that its gradient ignores the phase."""
    top = jnp.argmax(waves, axis=-1, keepdims=True)
    around = (top + jnp.broadcast_to(jnp.arange(-1, 2), (*top.shape[:-1], 3))) % waves.shape[-1]
    before, peak, after = jnp.moveaxis(jnp.take_along_axis(waves, around, axis=-1), -1, 0)
    bend = (peak - before) + (peak - after)
    return peak + (after - before) * ((after - before) / jnp.where(bend > 1e-15, 8 * bend, 1))


def rms(harmonics: Complex[Array, "... n"]) -> Float[Array, "..."]:
    """The root mean square of each waveform, with a finite gradient at zero."""
    return root(jnp.sum(harmonics.real**2 + harmonics.imag**2, axis=-1) / 2)


def mechanical_index(p_min: Values, frequency: Any, depth: Any) -> Values:
    """|p−| [MPa] / √(f [MHz]) for `p_min` [Pa] in water, derated by 0.3 dB/cm/MHz over `depth` [m].

    A depth of zero gives the free-field index.
    """
    megahertz = frequency / 1e6
    return -p_min / 1e6 / megahertz**0.5 * 10 ** (-_DERATING * megahertz * depth * 100 / 20)


class Beam(eqx.Module):
    """Complex amplitudes at `x` and `z` [m], with p = Re Σ Pₙ exp(−inω(t − z/c)); n counts from 1.

    `axial` [Pa] is on the axis, `plane` [Pa] at y = 0, and `projected` [Pa m] is integrated along
    y. For a burst, ω is that of the whole window of `periods` cycles, which the burst fills to the
    share `duty`; powers, intensities and RMS values are then means over the burst.

    Powers [W]: of the `emitted`, `power` crosses each plane. The rest has been `absorbed`, lost at
    shocks (`shock_loss`), or has `escaped` through the sides or been stopped by an insert.

    `brightest` [W/m²] is the largest intensity on the whole grid in the step before each plane.
    A `load` above 1 means that the drive was too strong for the plan, and the result is wrong.
    """

    x: Float[Array, " x"]
    z: Float[Array, " z"]
    axial: Complex[Array, "z n"]
    plane: Complex[Array, "x z n"]
    projected: Complex[Array, "x z n"]
    power: Float[Array, " z"]
    absorbed: Float[Array, " z"]
    shock_loss: Float[Array, " z"]
    escaped: Float[Array, " z"]
    emitted: Float[Array, ""]
    impedance: Float[Array, " z"]
    frequency: Float[Array, ""]
    brightest: Float[Array, " z"]
    duty: Float[Array, ""]
    load: Float[Array, ""]
    periods: int = eqx.field(static=True)

    @property
    def p_max(self) -> Float[Array, " z"]:
        """The peak positive pressure on the axis [Pa]."""
        return peak_pressures(self.axial)[0]

    @property
    def p_min(self) -> Float[Array, " z"]:
        """The peak negative pressure on the axis [Pa], below zero."""
        return peak_pressures(self.axial)[1]

    @property
    def harmonics(self) -> Float[Array, "z harmonic"]:
        """Each harmonic's amplitude on the axis [Pa]; for a burst, over its middle cycle."""
        if self.periods == 1:
            return np.sqrt(2) * rms(self.axial[..., None])
        bins = np.arange(1, self.axial.shape[-1] + 1)[:, None] / self.periods
        order = np.arange(1, len(bins) // self.periods + 1)
        middle = jnp.matmul(self.axial, np.sinc(bins - order), precision="highest")
        middle += jnp.matmul(self.axial.conj(), np.sinc(bins + order), precision="highest")
        return np.sqrt(2) * rms(middle[..., None])

    @property
    def p_rms(self) -> Float[Array, "x z"]:
        """The RMS projected pressure [Pa m], which CW-BOS measures."""
        return rms(self.projected) / jnp.sqrt(self.duty)

    @property
    def intensity(self) -> Float[Array, "x z"]:
        """The mean p²/ρc at y = 0 [W/m²], as a hydrophone gives it."""
        return rms(self.plane) ** 2 / (self.duty * self.impedance[None])

    @property
    def mechanical_index(self) -> Float[Array, " z"]:
        """The derated mechanical index along the axis, for a beam in water."""
        return mechanical_index(self.p_min, self.frequency, self.z)

    @property
    def imbalance(self) -> Float[Array, " z"]:
        """The share of the emitted power that neither crosses each plane nor is accounted for."""
        rest = self.emitted - self.power - self.absorbed - self.shock_loss - self.escaped
        return rest / jnp.where(self.emitted > 0, self.emitted, 1)

    @property
    def tail(self) -> Float[Array, ""]:
        """The largest amplitude in the top quarter of the spectrum, over the largest of all."""
        largest = rms(self.axial[..., None]).max(axis=0)
        return largest[3 * len(largest) // 4 :].max() / jnp.maximum(largest.max(), 1e-30)
