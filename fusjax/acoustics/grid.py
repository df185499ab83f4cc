"""The two transverse transforms, each a real matrix from modes to points and one back.

Round beams use the Bessel modes J₀(kr). Cartesian beams use sines and cosines along x and along y,
or cosines alone when the beam mirrors itself. Every mode vanishes on the wall at `extent`. Points
are ordered outwards, so that the ones near the axis, where steepening matters, come first.
"""

from typing import Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import special

from fusjax.arrays import real

Symmetry = Literal["round", "mirrored", "none"]


class Grid(eqx.Module):
    """Modes and points along one radius (`ndim` 1), or along each of x and y (`ndim` 2).

    Fields have one leading axis, then `ndim` axes of modes or of points. `norms` integrates the
    square of each mode, and `weights` any function of the points. The first `core` points are
    steepened. `at_x` gives the modes' values at the recorded x. `on_axis` gives them at zero, and
    `integral` their integrals along y: at the recorded x for round modes, which vary with it.
    """

    wavenumbers: Float[Array, " mode"] = eqx.field(converter=real)
    norms: Float[Array, " mode"] = eqx.field(converter=real)
    points: Float[Array, " point"] = eqx.field(converter=real)
    weights: Float[Array, " point"] = eqx.field(converter=real)
    synthesis: Float[Array, "mode point"] = eqx.field(converter=real)
    analysis: Float[Array, "point mode"] = eqx.field(converter=real)
    on_axis: Float[Array, " mode"] = eqx.field(converter=real)
    at_x: Float[Array, "mode x"] = eqx.field(converter=real)
    integral: Float[Array, "mode ..."] = eqx.field(converter=real)
    core: int = eqx.field(static=True)
    ndim: int = eqx.field(static=True)

    def to_points(self, modes: Array) -> Array:
        """The field on the points."""
        return self._along_each(modes, self.synthesis)

    def to_modes(self, field: Array) -> Array:
        """The modes of a field that is zero between the points that the grid keeps."""
        return self._along_each(field, self.analysis)

    def _along_each(self, values: Array, matrix: Array) -> Array:
        values = _product(values, matrix)
        if self.ndim == 1:
            return values
        return jnp.einsum("nxy,xa->nay", values, matrix, precision="highest")

    def sum_over_axes(self, values: Array) -> Array:
        """f(x) + f(y) over the plane, or f(r), with a leading axis of length 1."""
        return values[None] if self.ndim == 1 else values[None, :, None] + values[None, None]

    def product_over_axes(self, values: Array) -> Array:
        """f(x) f(y) over the plane, or f(r), with a leading axis of length 1."""
        return values[None] if self.ndim == 1 else values[None, :, None] * values[None, None]

    def read(self, modes: Array) -> tuple[Array, Array, Array]:
        """The field on the axis, at the recorded x for y = 0, and integrated along y there."""
        line = modes if self.ndim == 1 else _product(modes, self.on_axis)
        if self.ndim == 1:
            projected = _product(modes, self.integral)
        else:
            projected = _product(_product(modes, self.integral), self.at_x)
        return _product(line, self.on_axis), _product(line, self.at_x), projected


def _product(values: Array, matrix: Array) -> Array:
    return jnp.matmul(values, matrix, precision="highest")


def mode_count(symmetry: Symmetry, extent: float, wavenumber: float) -> int:
    """How many modes along one axis reach `wavenumber`, as a multiple of 8."""
    return 8 * int(np.ceil(wavenumber * extent / np.pi * (2 if symmetry == "none" else 1) / 8))


def make_grid(
    symmetry: Symmetry, count: int, x: np.ndarray, *, core: float, edge: float, extent: float
) -> Grid:
    """`count` modes, on the points within `core` of the axis or beyond `edge` [m]."""
    index = np.arange(count)
    if symmetry == "round":
        *zeros, last = special.jn_zeros(0, count + 1)
        zeros = np.array(zeros)
        slopes = special.j1(zeros)
        wavenumbers, norms = zeros / extent, np.pi * (extent * slopes) ** 2
        points, weights = zeros * extent / last, 4 * np.pi * (extent / last / slopes) ** 2
        # A projection is a cosine series whose terms are the 2-D spectrum along ky = 0.
        line = (np.arange(count + count // 2) + 0.5) * np.pi
        spectrum = (zeros * slopes)[:, None] * special.j0(line) / (zeros[:, None] ** 2 - line**2)
        integral = 2 * np.pi * extent * spectrum @ np.cos(np.outer(line, x / extent))

        def values(at: np.ndarray) -> np.ndarray:
            return special.j0(np.outer(wavenumbers, at))

    else:
        order = 2 * index + 1 if symmetry == "mirrored" else index + 1
        odd = order % 2 == 0
        wavenumbers, norms = order * np.pi / (2 * extent), np.full(count, extent)
        if symmetry == "mirrored":
            points, weights = (index + 0.5) * extent / count, np.full(count, 2 * extent / count)
        else:
            weights = np.full(count, 2 * extent / (count + 1))
            points = (index // 2 + 0.5) * (-1) ** index * weights
        integral = np.where(odd, 0, 2 * np.sin(wavenumbers * extent) / wavenumbers)

        def values(at: np.ndarray) -> np.ndarray:
            return np.cos(np.outer(wavenumbers, at) - np.pi / 2 * odd[:, None])

    inside = np.abs(points) <= core
    keep = inside | (np.abs(points) > edge)
    points, weights = points[keep], weights[keep]
    synthesis = values(points)
    return Grid(
        wavenumbers=wavenumbers,
        norms=norms,
        points=points,
        weights=weights,
        synthesis=synthesis,
        analysis=(synthesis * weights / norms[:, None]).T,
        on_axis=values(np.zeros(1))[:, 0],
        at_x=values(x),
        integral=integral,
        core=int(inside.sum()),
        ndim=1 if symmetry == "round" else 2,
    )
