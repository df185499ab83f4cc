"""The CW-BOS rig, and how a sound field bends its rays.

Positions are (x, z) pairs: x runs down a photograph's rows and z along its columns, both following
the dot grid, from the photograph's centre. Light travels along y.
"""

from dataclasses import KW_ONLY

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, ScalarLike

from fusjax.arrays import NOT_NEGATIVE, check, leaf, real
from fusjax.interpolation import cubic_weights

WATER_INDEX = 1.3325
PIEZO_OPTIC = 1.4636e-10
"""dn/dp of water in 1/Pa. The paper prints a tenth of this; its code uses this."""


class Rig(eqx.Module):
    """A screen of dots against one wall of a tank, seen through it by a camera focused on them.

    `dot` and `period` count screen pixels, and the rest is SI. The defaults are the paper's rig.
    """

    _: KW_ONLY
    frequency: Float[Array, ""] = eqx.field(converter=real, default=1.16e6)
    pixel_pitch: Float[Array, ""] = eqx.field(converter=real, default=25.4e-3 / 264)
    beam_to_screen: Float[Array, ""] = eqx.field(converter=real, default=0.085)
    water_path: Float[Array, ""] = eqx.field(converter=real, default=0.19)
    distance_to_tank: Float[Array, ""] = eqx.field(converter=real, default=0.12)
    focal_length: Float[Array, ""] = eqx.field(converter=real, default=0.028)
    f_number: Float[Array, ""] = eqx.field(converter=real, default=5.0)
    sound_speed: Float[Array, ""] = eqx.field(converter=real, default=1500.0)
    refractive_index: Float[Array, ""] = eqx.field(converter=real, default=WATER_INDEX)
    piezo_optic: Float[Array, ""] = eqx.field(converter=real, default=PIEZO_OPTIC)
    dot: int = eqx.field(static=True, default=2)
    period: int = eqx.field(static=True, default=16)

    def __check_init__(self) -> None:
        for name, value in vars(self).items():
            check(value, name, NOT_NEGATIVE if name == "distance_to_tank" else 0)

    def with_pupil(self, log_factor: ScalarLike) -> "Rig":
        """The rig with its pupil exp(`log_factor`) times as wide."""
        return eqx.tree_at(lambda rig: rig.f_number, self, self.f_number / jnp.exp(log_factor))

    @property
    def wavenumber(self) -> Float[Array, ""]:
        """Of the sound's fundamental, in rad/m."""
        return 2 * np.pi * self.frequency / self.sound_speed

    @property
    def deflection(self) -> Float[Array, ""]:
        """K of equation 3: displacement on the screen per gradient of projected pressure, m/Pa."""
        return self.beam_to_screen * self.piezo_optic / self.refractive_index

    @property
    def magnification(self) -> Float[Array, ""]:
        """A length in the beam's plane over the length on the screen that it covers."""
        path = self.water_path + self.refractive_index * self.distance_to_tank
        return 1 - self.beam_to_screen / path

    @property
    def pupil(self) -> Float[Array, ""]:
        """Diameter [m] of the disc of rays that one pixel gathers in the beam's plane."""
        return (1 - self.magnification) * self.focal_length / self.f_number

    @property
    def cell(self) -> Float[Array, ""]:
        """One dot period, in metres in the beam's plane."""
        return self.magnification * self.period * self.pixel_pitch

    @property
    def sensitivity(self) -> Float[Array, ""]:
        """A travelling wave's displacement of a dot, in periods per Pa m of projected pressure."""
        return self.deflection * self.wavenumber / (self.period * self.pixel_pitch)


class Projection(eqx.Module):
    """A periodic sound field integrated along y, on a uniform grid that follows the beam.

    The projected pressure [Pa m] is Re sum_n harmonics[across, along, n - 1] exp(i n (k s - ωt)),
    with s the distance along the beam. `spacing` [m] is across and along. The grid's middle lies at
    `centre` (x, z) [m], and the beam travels at `heading` [rad] from +z towards +x.
    """

    harmonics: Complex[Array, "across along n"]
    spacing: Float[Array, " 2"]
    centre: Float[Array, " 2"]
    heading: Float[Array, ""]

    def __init__(
        self,
        harmonics: ArrayLike,
        *,
        spacing: ArrayLike | tuple[ScalarLike, ScalarLike],
        centre: ArrayLike | tuple[ScalarLike, ScalarLike] = (0.0, 0.0),
        heading: ScalarLike = 0.0,
    ):
        self.harmonics = jnp.asarray(harmonics, complex)
        if self.harmonics.ndim != 3 or min(self.harmonics.shape[:2]) < _STENCIL:
            raise ValueError(
                f"harmonics must be (across, along, n) with at least {_STENCIL} points a side, "
                f"got {self.harmonics.shape}"
            )
        self.spacing = leaf(spacing, "spacing", 0)
        self.centre, self.heading = leaf(centre, "centre"), leaf(heading, "heading")

    @property
    def mean_square(self) -> Float[Array, "across along"]:
        """Of the projected pressure over a period, in (Pa m)²."""
        return jnp.sum(self.harmonics.real**2 + self.harmonics.imag**2, axis=-1) / 2

    def turn(self, vector: Float[ArrayLike, "... 2"]) -> Float[Array, "... 2"]:
        """The (across, along) components of (x, z) vectors."""
        x, z = jnp.moveaxis(jnp.asarray(vector), -1, 0)
        cos, sin = jnp.cos(self.heading), jnp.sin(self.heading)
        return jnp.stack([cos * x - sin * z, sin * x + cos * z], axis=-1)

    def locate(self, position: Float[ArrayLike, "... 2"]) -> Float[Array, "... 2"]:
        """Fractional grid indices of (x, z) positions [m] in the beam's plane."""
        middle = (np.array(self.harmonics.shape[:2]) - 1) / 2
        return self.turn(jnp.asarray(position) - self.centre) / self.spacing + middle

    def sample(
        self, values: Float[Array, "across along *shape"], position: Float[ArrayLike, "point 2"]
    ) -> Float[Array, "point ..."]:
        """Cubic interpolation of values on this grid at (x, z) positions [m]; edges are held."""
        index = self.locate(position)
        whole = jnp.floor(index).astype(int)
        weights = cubic_weights(index - whole)
        limit = np.array(values.shape[:2]) - 1
        at = [jnp.clip(whole + offset, 0, limit) for offset in range(-1, 3)]
        rest = (..., *[None] * (values.ndim - 2))
        taps = [
            (weights[i][:, 0] * weights[j][:, 1])[rest] * values[at[i][:, 0], at[j][:, 1]]
            for i, j in np.ndindex(4, 4)
        ]
        return jnp.asarray(sum(taps))


_STENCIL = 7


def _derivative(points: int) -> np.ndarray:
    """Sixth-order differences at unit spacing, one-sided at the ends, as a matrix."""
    matrix = np.zeros((points, points))
    for row in range(points):
        near = np.arange(_STENCIL) + np.clip(row - _STENCIL // 2, 0, points - _STENCIL)
        matrix[row, near] = np.linalg.inv(np.vander(near - row, increasing=True))[1]
    return matrix


@eqx.filter_jit
def ray_displacement(projection: Projection, rig: Rig) -> Complex[Array, "2 across along n"]:
    """Harmonics of K grad P (equation 3), as x and z components in metres on the screen.

    A pixel that looks at the screen point u sees u plus this, so a dot appears moved by its
    negative. Valid for a beam much thinner than its distance from the screen.
    """
    field = projection.harmonics
    across, along = (
        jnp.einsum(axes, _derivative(points) / step, field, precision="highest")
        for axes, points, step in zip(
            ("ax,xzn->azn", "bz,xzn->xbn"), field.shape, projection.spacing, strict=False
        )
    )
    along += 1j * rig.wavenumber * np.arange(1, field.shape[-1] + 1) * field
    cos, sin = jnp.cos(projection.heading), jnp.sin(projection.heading)
    return rig.deflection * jnp.stack([cos * across + sin * along, cos * along - sin * across])


def pupil_transfer(
    wavenumber: Float[ArrayLike, "..."], diameter: ScalarLike
) -> Float[Array, "..."]:
    """2 J1(u)/u, u = wavenumber * diameter / 2: the response of a mean over a disc, for u < 80."""
    angle = np.pi * np.arange(1, 25) / 49
    u = jnp.asarray(wavenumber) * diameter / 2
    # Gauss-Chebyshev quadrature over the disc's chords, folded about its middle.
    return 4 / 49 * jnp.sum(np.sin(angle) ** 2 * jnp.cos(u[..., None] * np.cos(angle)), axis=-1)


@jax.jit
def dot_response(
    spatial: Float[ArrayLike, "..."], wavenumber: ScalarLike, pupil: ScalarLike
) -> Float[Array, "..."]:
    """How a dot's smear responds to mean-square pressure at a `spatial` wavenumber [rad/m].

    The pupil averages it, and the smear follows the gradient rather than the pressure: by the
    Helmholtz equation, <|grad P|²> = (k² + ∇²/2) <P²>.
    """
    return pupil_transfer(spatial, pupil) * (1 - (jnp.asarray(spatial) / wavenumber) ** 2 / 2)
