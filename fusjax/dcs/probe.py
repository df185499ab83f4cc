"""The medium and the optodes on it. Depth z is 0 at the probed face and grows inward."""

from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, ScalarLike

from fusjax.arrays import NOT_NEGATIVE, leaf

Back = Literal["absorbing", "mirror"]


class Medium(eqx.Module):
    """Laterally infinite layers under air, the top one first. Scalars serve every layer.

    `absorption` and `reduced_scattering` are in 1/m. Scatterers move with mean square displacement
    6 `diffusion` τ + (`speed` τ)², in m²/s and m/s. `thickness` [m] lists every layer where there
    is a `back`, and all but the bottomless last one where there is none.
    """

    absorption: Float[Array, " layer"]
    reduced_scattering: Float[Array, " layer"]
    diffusion: Float[Array, " layer"]
    speed: Float[Array, " layer"]
    thickness: Float[Array, " finite"]
    refractive_index: Float[Array, ""]
    back: Back | None = eqx.field(static=True)

    def __init__(
        self,
        *,
        absorption: Any,
        reduced_scattering: Any,
        diffusion: Any = 0.0,
        speed: Any = 0.0,
        thickness: Any = (),
        refractive_index: ScalarLike = 1.33,
        back: Back | None = None,
    ) -> None:
        self.thickness = leaf(thickness, "thickness", 0).reshape(-1)
        layers = len(self.thickness) + (back is None)
        if back not in (None, "absorbing", "mirror") or layers == 0:
            raise ValueError("back is 'absorbing' or 'mirror' with a thickness, or None")
        self.absorption = leaf(absorption, "absorption", NOT_NEGATIVE, (layers,))
        self.reduced_scattering = leaf(reduced_scattering, "reduced_scattering", 0, (layers,))
        self.diffusion = leaf(diffusion, "diffusion", NOT_NEGATIVE, (layers,))
        self.speed = leaf(speed, "speed", NOT_NEGATIVE, (layers,))
        self.refractive_index = leaf(refractive_index, "refractive_index", 0.999)
        self.back = back


class Probe(eqx.Module):
    """One source and a detector per channel at (x, y) [m]; `wavelength` [m] is in vacuum."""

    medium: Medium
    wavelength: Float[Array, ""]
    source: Float[Array, "2"]
    detectors: Float[Array, "channel 2"]

    def __init__(
        self, medium: Medium, *, wavelength: ScalarLike, detectors: Any, source: Any = (0.0, 0.0)
    ) -> None:
        self.medium = medium
        self.wavelength = leaf(wavelength, "wavelength", 0)
        self.source = leaf(source, "source")
        self.detectors = leaf(detectors, "detectors")
        if self.source.shape != (2,) or self.detectors.shape[1:] != (2,):
            raise ValueError("source must be (x, y), and detectors a list of (x, y)")

    @property
    def distances(self) -> Float[Array, " channel"]:
        """From the source to each detector [m]."""
        return jnp.linalg.norm(self.detectors - self.source, axis=-1)

    def dephasing(self, diffusion: Array, speed: Array, lag: Array) -> Array:
        """k² <Δr²> / 3 with k = 2πn/λ; times μs′, it acts on G1 as absorption does on light."""
        wavenumber = 2 * jnp.pi * self.medium.refractive_index / self.wavelength
        return 2 * wavenumber**2 * diffusion * lag + (wavenumber * speed * lag) ** 2 / 3

    def attenuation(self, lags: Float[Array, " lag"]) -> Float[Array, "layer lag"]:
        """Absorption plus loss of correlation [1/m] in each layer, at `lags` [s]."""
        m = self.medium
        loss = self.dephasing(m.diffusion[:, None], m.speed[:, None], lags[None])
        return m.absorption[:, None] + m.reduced_scattering[:, None] * loss
