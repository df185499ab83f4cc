"""What the sound travels through: a fluid, the layers after it, and thin screens."""

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, ArrayLike, Complex, Float

from fusjax.arrays import real

NEPERS_PER_METRE = 11.512925465  # in 1 dB/cm


class Medium(eqx.Module):
    """A fluid in SI, by default the water of the CW-BOS paper, and what is inserted in it.

    Attenuation is `attenuation_db_cm_mhz` × (f / 1 MHz)^`attenuation_exponent` dB/cm, for exponents
    in [0, 3). `sound_speed` is the phase speed at 1 MHz. `inserts` go in order of increasing z.
    """

    sound_speed: Float[Array, ""] = eqx.field(converter=real, default=1500.0)
    density: Float[Array, ""] = eqx.field(converter=real, default=1000.0)
    beta: Float[Array, ""] = eqx.field(converter=real, default=3.5)
    attenuation_db_cm_mhz: Float[Array, ""] = eqx.field(converter=real, default=2.17e-3)
    attenuation_exponent: Float[Array, ""] = eqx.field(converter=real, default=2.0)
    inserts: "tuple[Layer | Screen, ...]" = eqx.field(converter=tuple, default=())

    @property
    def impedance(self) -> Float[Array, ""]:
        """Density × sound speed, in Pa s/m."""
        return self.density * self.sound_speed

    def wavenumber(self, frequency: ArrayLike) -> Float[Array, "..."]:
        """2πf/c in 1/m, without dispersion."""
        return 2 * jnp.pi * jnp.asarray(frequency) / self.sound_speed

    def attenuation(self, frequency: ArrayLike) -> Float[Array, "..."]:
        """The amplitude's decay rate in Np/m."""
        scaled = jnp.asarray(frequency) / 1e6
        return NEPERS_PER_METRE * self.attenuation_db_cm_mhz * scaled**self.attenuation_exponent

    def dispersion(self, frequency: ArrayLike) -> Float[Array, "..."]:
        """What causality adds to the wavenumber, in 1/m: α₀ tan(πy/2) (f^y − f), f in MHz.

        The tangent's pole at y = 1 is cancelled analytically, so the result is smooth there.
        """
        scaled, excess = jnp.asarray(frequency) / 1e6, self.attenuation_exponent - 1
        log = jnp.log(scaled)
        small = jnp.abs(excess * log) < 1e-3
        safe = jnp.where(small, 1.0, excess * log)
        growth = jnp.where(small, 1 + excess * log / 2, jnp.expm1(safe) / safe)
        pole = jnp.cos(jnp.pi * excess / 2) / (jnp.pi / 2 * jnp.sinc(excess / 2))
        return -NEPERS_PER_METRE * self.attenuation_db_cm_mhz * scaled * log * growth * pole


class Layer(eqx.Module):
    """From `z` [m] on, the fluid is `medium`. The interface refracts; its reflection is dropped."""

    z: Float[Array, ""] = eqx.field(converter=real)
    medium: Medium


class Screen(eqx.Module):
    """A thin aberrator or lens at `z` [m], which delays [s] and scales the pressure.

    `delay` and `transmission` are samples `spacing` [m] apart: (x, y) maps centred on the axis,
    or radial profiles that start on it. One may be a scalar. The edge values continue outwards.
    """

    z: Float[Array, ""] = eqx.field(converter=real)
    spacing: Float[Array, ""] = eqx.field(converter=real)
    delay: Float[Array, "..."] = eqx.field(converter=real, default=0.0)
    transmission: Float[Array, "..."] = eqx.field(converter=real, default=1.0)

    @property
    def is_round(self) -> bool:
        """Whether the screen depends on the radius alone."""
        return max(self.delay.ndim, self.transmission.ndim) < 2

    def factor(
        self, x: Float[Array, "..."], y: Float[Array, "..."], frequency: Float[Array, " n"]
    ) -> Complex[Array, "n ..."]:
        """What multiplies each frequency's amplitude at the points (x, y); exp(−iωt)."""
        x, y = jnp.broadcast_arrays(x / self.spacing, y / self.spacing)

        def sample(values: Array) -> Array:
            if values.ndim == 2:
                at = [x + (values.shape[0] - 1) / 2, y + (values.shape[1] - 1) / 2]
            else:
                at = [jnp.hypot(x, y)]
            return map_coordinates(jnp.atleast_1d(values), at, order=1, mode="nearest")

        phase = 2 * jnp.pi * frequency.reshape(-1, *[1] * x.ndim) * sample(self.delay)
        return sample(self.transmission)[None] * jnp.exp(1j * phase)
