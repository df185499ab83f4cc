"""Transducers, each known by its angular spectrum in the plane z = 0.

A spectrum is ∬ P(x, y) exp(−i kx x − i ky y) dx dy in Pa m², with p = Re P exp(−iωt). It comes from
quadrature or a closed form, never from a staircase edge. `pressure` is the drive: a pressure
amplitude [Pa] for the plane sources, and ρc × the normal velocity for the others.
"""

import abc
import math
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float, ScalarLike

from fusjax.acoustics.bessel import j0, jinc
from fusjax.acoustics.linear import direction_cosine
from fusjax.acoustics.media import Medium
from fusjax.arrays import real, root
from fusjax.interpolation import cubic_weights


class Outline(NamedTuple):
    """The cone of a source's rays: its radius at z = 0, and the distance at which it closes [m]."""

    radius: float
    focus: float


class Source(eqx.Module):
    """What every transducer has: a `frequency` [Hz], a drive `pressure` [Pa] and a spectrum."""

    frequency: eqx.AbstractVar[Float[Array, ""]]
    pressure: eqx.AbstractVar[Float[Array, ""]]

    @abc.abstractmethod
    def spectrum(
        self, kx: Float[Array, " x"], ky: Float[Array, " y"], k: Float[Array, ""], nodes: int
    ) -> Complex[Array, "x y"]:
        """At wavenumber `k` [1/m], with `nodes` quadrature points where they are needed."""

    @abc.abstractmethod
    def outline(self, wavenumber: float) -> Outline:
        """Sizes for planning a grid, from concrete values."""

    def surface(self, radius: Float[Array, "..."]) -> Float[Array, "..."]:
        """The z at which the fluid begins, at each distance from the axis [m]."""
        return jnp.zeros_like(radius)

    def driven(self, pressure: ScalarLike) -> Self:
        """The same transducer at another drive [Pa]."""
        return eqx.tree_at(lambda source: source.pressure, self, real(pressure))


class RoundSource(Source):
    """A source whose spectrum depends on kx² + ky² alone."""

    @abc.abstractmethod
    def radial_spectrum(
        self, kr: Float[Array, " r"], k: Float[Array, ""], nodes: int
    ) -> Complex[Array, " r"]:
        """The spectrum along one radius."""

    def spectrum(
        self, kx: Float[Array, " x"], ky: Float[Array, " y"], k: Float[Array, ""], nodes: int
    ) -> Complex[Array, "x y"]:
        # Cubic interpolation along the radius spares a quadrature for every plane wave.
        count = 6 * nodes
        step = k / count
        table = self.radial_spectrum(jnp.abs(jnp.arange(-1, count + 3)) * step, k, nodes)
        at = jnp.minimum(root(kx[:, None] ** 2 + ky[None] ** 2) / step, count)
        index = at.astype(int)
        taps = enumerate(cubic_weights(at - index))
        return jnp.where(at < count, sum(weight * table[index + n] for n, weight in taps), 0)


class FocusedDisc(RoundSource):
    """A flat disc of uniform pressure, phased to meet at `focus` [m]; `math.inf` for no focus."""

    radius: Float[Array, ""] = eqx.field(converter=real)
    focus: Float[Array, ""] = eqx.field(converter=real)
    frequency: Float[Array, ""] = eqx.field(converter=real)
    pressure: Float[Array, ""] = eqx.field(converter=real)
    hole_radius: Float[Array, ""] = eqx.field(converter=real, default=0.0)

    def _wave(self, squared_radius: Array, k: Array) -> Array:
        curvature = 1 / self.focus
        path = squared_radius * curvature / (1 + jnp.sqrt(1 + squared_radius * curvature**2))
        return jnp.exp(-1j * k * path)

    def radial_spectrum(self, kr: Array, k: Array, nodes: int) -> Array:
        r, area = _rings(self.hole_radius, self.radius, nodes)
        rings = area * self._wave(r**2, k)
        return self.pressure * jnp.sum(j0(kr[:, None] * r[None]) * rings[None], axis=1)

    def outline(self, wavenumber: float) -> Outline:
        return Outline(float(self.radius), float(self.focus))

    def masked(self, mask: Complex[ArrayLike, "n n"], medium: Medium) -> "SourcePlane":
        """The disc times a complex `mask` (x, y), whose pixels tile the square around the disc.

        Use at least four pixels to a wavelength.
        """
        count = np.shape(mask)[0]
        spacing = 2 * self.radius / count
        x = _centred(count) * spacing
        square = x[:, None] ** 2 + x[None] ** 2
        outer, inner = (
            jnp.clip((edge - root(square)) / spacing + 0.5, 0, 1)
            for edge in (self.radius, self.hole_radius)
        )
        cover = outer - jnp.where(self.hole_radius > 0, inner, 0)
        pattern = cover * mask * self._wave(square, medium.wavenumber(self.frequency))
        return SourcePlane(pattern, spacing, self.frequency, self.pressure)


class Bowl(RoundSource):
    """A spherical cap of uniform normal velocity, with its apex at z = 0.

    `radius` is the aperture's and `focus` the radius of curvature [m]; `math.inf` gives a flat
    piston. This is Rayleigh's integral over the cap, so it holds beyond the rim's plane.
    """

    radius: Float[Array, ""] = eqx.field(converter=real)
    focus: Float[Array, ""] = eqx.field(converter=real)
    frequency: Float[Array, ""] = eqx.field(converter=real)
    pressure: Float[Array, ""] = eqx.field(converter=real)
    hole_radius: Float[Array, ""] = eqx.field(converter=real, default=0.0)

    def radial_spectrum(self, kr: Array, k: Array, nodes: int) -> Array:
        return self.pressure * _zone(self.hole_radius, self.radius, self.focus, kr, k, nodes)

    def outline(self, wavenumber: float) -> Outline:
        return _cap_outline(float(self.radius), float(self.focus))

    def surface(self, radius: Array) -> Array:
        return _sag(jnp.minimum(radius, self.radius), self.focus)


class AnnularArray(RoundSource):
    """Rings from `inner` to `outer` radii [m] on a spherical cap, each delayed [s] and scaled."""

    inner: Float[Array, " ring"] = eqx.field(converter=real)
    outer: Float[Array, " ring"] = eqx.field(converter=real)
    focus: Float[Array, ""] = eqx.field(converter=real)
    frequency: Float[Array, ""] = eqx.field(converter=real)
    pressure: Float[Array, ""] = eqx.field(converter=real)
    delays: Float[Array, " #ring"] = eqx.field(converter=real, default=0.0)
    amplitudes: Float[Array, " #ring"] = eqx.field(converter=real, default=1.0)

    @property
    def centres(self) -> Float[Array, "ring 3"]:
        """A point on the circle that halves each ring's area."""
        r = jnp.sqrt((self.inner**2 + self.outer**2) / 2)
        return jnp.stack([r, jnp.zeros_like(r), _sag(r, self.focus)], axis=1)

    def radial_spectrum(self, kr: Array, k: Array, nodes: int) -> Array:
        rings = jax.vmap(lambda inner, outer: _zone(inner, outer, self.focus, kr, k, nodes))
        return jnp.sum(_excitation(self)[:, None] * rings(self.inner, self.outer), axis=0)

    def outline(self, wavenumber: float) -> Outline:
        return _cap_outline(float(np.max(np.asarray(self.outer))), float(self.focus))

    def surface(self, radius: Array) -> Array:
        return _sag(jnp.minimum(radius, self.outer.max()), self.focus)


class ElementArray(Source):
    """Round pistons at `centres` (x, y, z) [m], each delayed [s] and scaled.

    They face the point on the axis at z = `focus` [m], or along the axis for `math.inf`. The field
    holds beyond the last of them.
    """

    centres: Float[Array, "element 3"] = eqx.field(converter=real)
    element_radius: Float[Array, ""] = eqx.field(converter=real)
    focus: Float[Array, ""] = eqx.field(converter=real)
    frequency: Float[Array, ""] = eqx.field(converter=real)
    pressure: Float[Array, ""] = eqx.field(converter=real)
    delays: Float[Array, " #element"] = eqx.field(converter=real, default=0.0)
    amplitudes: Float[Array, " #element"] = eqx.field(converter=real, default=1.0)

    def spectrum(self, kx: Array, ky: Array, k: Array, nodes: int) -> Array:
        kx, ky = kx[:, None], ky[None]
        cosine = direction_cosine(kx**2 + ky**2, k)

        @jax.checkpoint
        def add(total: Array, element: tuple[Array, Array]) -> tuple[Array, None]:
            (x, y, z), weight = element
            nx, ny, nz = -x / self.focus, -y / self.focus, 1 - z / self.focus
            across = k**2 - (kx * nx + ky * ny + k * cosine * nz) ** 2 / (nx**2 + ny**2 + nz**2)
            place = jnp.exp(-1j * kx * x) * jnp.exp(-1j * ky * y) * jnp.exp(-1j * k * cosine * z)
            return total + weight * jinc(self.element_radius * root(across)) * place, None

        total, _ = jax.lax.scan(add, 0j * cosine, (self.centres, _excitation(self)))
        return jnp.pi * self.element_radius**2 * total * _pressure_per_velocity(cosine)

    def outline(self, wavenumber: float) -> Outline:
        x, y, z = np.asarray(self.centres).T
        reach = (np.hypot(x, y) + float(self.element_radius)) / (1 - z / float(self.focus))
        return Outline(float(reach.max()), float(self.focus))


class SourcePlane(Source):
    """Any complex pressure, `pressure` × `pattern` (x, y), sampled `spacing` [m] apart at z = 0.

    The pattern is centred on the axis. A hydrophone hologram fits, with exp(−iωt).
    """

    pattern: Complex[Array, "x y"] = eqx.field(converter=lambda value: jnp.asarray(value, complex))
    spacing: Float[Array, ""] = eqx.field(converter=real)
    frequency: Float[Array, ""] = eqx.field(converter=real)
    pressure: Float[Array, ""] = eqx.field(converter=real, default=1.0)

    def spectrum(self, kx: Array, ky: Array, k: Array, nodes: int) -> Array:
        def transform(wavenumbers: Array, count: int) -> Array:
            turn = wavenumbers[:, None] * self.spacing
            return jnp.where(
                jnp.abs(turn) <= jnp.pi, jnp.exp(-1j * turn * _centred(count)[None]), 0
            )

        along_x, along_y = map(transform, (kx, ky), self.pattern.shape)
        total = jnp.einsum("ax,xy,by->ab", along_x, self.pattern, along_y, precision="highest")
        return self.pressure * self.spacing**2 * total

    def outline(self, wavenumber: float) -> Outline:
        pattern, spacing = np.asarray(self.pattern), float(self.spacing)
        x, y = (_centred(count) * spacing for count in pattern.shape)
        kx, ky = (2 * np.pi * np.fft.fftfreq(2 * count, spacing) for count in pattern.shape)
        power = np.abs(np.fft.fft2(pattern, (len(kx), len(ky)))) ** 2
        radius = _enclosing(np.hypot(x[:, None], y), np.abs(pattern) ** 2, 0.995) + spacing
        sine = _enclosing(np.hypot(kx[:, None], ky), power, 0.9) / wavenumber
        sine = min(max(sine, 1e-3), 0.85)
        return Outline(radius, radius * math.sqrt(1 - sine**2) / sine)


def steer(
    array: AnnularArray | ElementArray, target: Float[ArrayLike, " 3"], medium: Medium
) -> AnnularArray | ElementArray:
    """The array with the delays that focus it on `target` (x, y, z) [m] in a uniform fluid."""
    path = jnp.linalg.norm(array.centres - jnp.asarray(target)[None], axis=1)
    return eqx.tree_at(lambda a: a.delays, array, (path.mean() - path) / medium.sound_speed)


def _excitation(array: AnnularArray | ElementArray) -> Array:
    phase = 2 * jnp.pi * array.frequency * array.delays
    weights = array.pressure * array.amplitudes * jnp.exp(1j * phase)
    return jnp.broadcast_to(weights, array.centres.shape[:1])


def _rings(inner: Array, outer: Array, nodes: int) -> tuple[Array, Array]:
    """Gauss's radii between two circles, and the area that each stands for."""
    node, weight = np.polynomial.legendre.leggauss(nodes)
    r = inner + (outer - inner) * (node + 1) / 2
    return r, jnp.pi * r * (outer - inner) * weight


def _zone(inner: Array, outer: Array, focus: Array, kr: Array, k: Array, nodes: int) -> Array:
    """The spectrum of a zone of a spherical cap whose ρc × normal velocity is 1 Pa."""
    r, area = _rings(inner, outer, nodes)
    cosine = direction_cosine(kr**2, k)
    depth = jnp.exp(-1j * k * cosine[:, None] * _sag(r, focus)[None])
    rings = j0(kr[:, None] * r[None]) * depth * (area / jnp.sqrt(1 - (r * (1 / focus)) ** 2))[None]
    return rings.sum(axis=1) * _pressure_per_velocity(cosine)


def _pressure_per_velocity(cosine: Array) -> Array:
    return jnp.where(cosine > 0, 1 / jnp.maximum(cosine, 0.02), 0)


def _sag(radius: Array, focus: Array) -> Array:
    curvature = 1 / focus
    return radius**2 * curvature / (1 + jnp.sqrt(1 - (radius * curvature) ** 2))


def _cap_outline(radius: float, focus: float) -> Outline:
    return Outline(radius / math.sqrt(max(1 - (radius / focus) ** 2, 1e-6)), focus)


def _centred(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def _enclosing(distance: np.ndarray, weight: np.ndarray, share: float) -> float:
    """The distance within which `share` of the weight lies."""
    order = np.argsort(distance, axis=None)
    total = np.cumsum(weight.ravel()[order], dtype=float)
    return float(distance.ravel()[order][np.searchsorted(total, share * total[-1])])
