"""The part of the photographs that is fitted, on a grid that follows the beam."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from jaxtyping import Complex, Float
from scipy import ndimage

from fusjax.bos.dots import Dots
from fusjax.bos.optics import Projection, Rig
from fusjax.qa.metrics import sample_map

# Every fit has these sizes, so that it compiles once; the spacings adapt to the beam.
ACROSS, ALONG = 128, 84
"""Nodes of the field's grid, which is periodic across the beam."""
SEEN = slice(16, 112)
"""The nodes across that are rendered. The rest keep waves from wrapping around into view."""
SLICES = slice(7, 78, 3)
"""The nodes along at which the fit is linearised, each amid the three that it stands for."""
FREQUENCIES = 6
"""The highest frequency of a dot's spectrum that is fitted, in cycles a period."""


class Unfit(Exception):
    """Why the photographs support no fit, in words for the user."""


@dataclass(frozen=True)
class Window:
    """A grid with its middle at `centre` (x, z) [m] and its second axis at `heading` [rad].

    `band` [rad/m] is the half-width of the beam's angular spectrum, and `reach` [m] how far from
    the centre the fitted dots lie, across and along.
    """

    centre: Float[np.ndarray, " 2"]
    heading: float
    spacing: Float[np.ndarray, " 2"]
    wavenumber: float
    band: float
    reach: Float[np.ndarray, " 2"]

    @property
    def across(self) -> Float[np.ndarray, " across"]:
        return (np.arange(ACROSS) - (ACROSS - 1) / 2) * self.spacing[0]

    @property
    def along(self) -> Float[np.ndarray, " along"]:
        return (np.arange(ALONG) - (ALONG - 1) / 2) * self.spacing[1]

    @property
    def modes(self) -> Float[np.ndarray, " mode"]:
        """Wavenumbers across the beam [rad/m], ascending."""
        return 2 * np.pi * np.fft.fftshift(np.fft.fftfreq(ACROSS, self.spacing[0]))

    @cached_property
    def waves(self) -> Complex[np.ndarray, "mode across"]:
        """`spectrum @ waves` is the field at the nodes."""
        return np.exp(1j * np.outer(self.modes, self.across)).astype(np.complex64)

    def axial(self, order: int) -> Float[np.ndarray, " mode"]:
        """A harmonic's wavenumbers along the beam; zero for waves steeper than 64 degrees."""
        k = order * self.wavenumber
        return np.sqrt(np.where(np.abs(self.modes) < 0.9 * k, k**2 - self.modes**2, 0))

    def local(self, position: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "... 2"]:
        """Across and along from the centre, of (x, z) positions in the beam's plane."""
        return (position - self.centre) @ _axes(self.heading).T

    def read(self, values: xr.DataArray) -> Float[np.ndarray, "along across"]:
        """A map over (x, z) at the nodes; NaN where it is masked or ends."""
        nodes = np.stack(np.meshgrid(self.across, self.along), axis=-1) @ _axes(self.heading)
        return sample_map(values, *np.moveaxis(nodes + self.centre, -1, 0))

    def projection(self, spectrum: Complex[np.ndarray, "n along mode"]) -> Projection:
        """The rendered part of a field."""
        harmonics = (spectrum @ self.waves[:, SEEN]).T
        return Projection(harmonics, spacing=self.spacing, centre=self.centre, heading=self.heading)


def _axes(heading: float) -> Float[np.ndarray, "2 2"]:
    return np.array([[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]])


def frequency_grid() -> Float[np.ndarray, "2 k"]:
    """The kx and kz of a flattened spectrum."""
    return np.mgrid[-FREQUENCIES : FREQUENCIES + 1, : FREQUENCIES + 1].reshape(2, -1)


def smear_spectra(
    dots: Dots, rows: np.ndarray
) -> tuple[Complex[np.ndarray, "dot k"], Float[np.ndarray, " k"]]:
    """On over off for some dots, and the size of off: zero where the ratio is not to be used."""
    middle = dots.on.shape[1] // 2
    kx, kz = frequency_grid()
    on, off = (part[:, middle + kx, kz] for part in (dots.on[rows], dots.off[dots.region[rows]]))
    size = np.abs(off).mean(axis=0)
    used = ((kz > 0) | (kx > 0)) & (np.hypot(kx, kz) < FREQUENCIES + 0.5)
    used &= size > 0.1 * size[used].max()
    ratio = 1 + (on - off) * off.conj() / (np.abs(off) ** 2 + (0.01 * size.max()) ** 2)
    return ratio, size * used


def plan_window(dots: Dots, rig: Rig, p_rms: xr.DataArray) -> Window:
    """Centre a window on a map's focus, and scale it to the beam that the smears show."""
    cell, k = float(rig.cell), float(rig.wavenumber)
    power = np.nan_to_num(p_rms.values) ** 2
    power = ndimage.gaussian_filter(power, cell / 2 / float(p_rms.x[1] - p_rms.x[0]))
    row, column = np.unravel_index(power.argmax(), power.shape)
    focus = np.array([p_rms.x.values[row], p_rms.z.values[column]])
    position = dots.position * cell
    lit = dots.valid & (sample_map(p_rms.copy(data=power), *position.T) > 0.03 * power.max())
    if lit.sum() < 30:
        raise Unfit("too few dots lie in the beam")
    heading, sine = _mean_smear(dots, np.flatnonzero(lit))

    # A dot sees the field this far to each side, so the grid must outreach the dots.
    rim = (float(rig.pupil) + cell) / 2
    across, along = ((position[dots.valid] - focus) @ _axes(heading).T).T
    # The step resolves the focus. It stretches to hold a wide pupil, and shrinks to a small view.
    step = np.clip(rim / 7, 0.45 / (k * sine), 0.7 / (k * sine))
    step = min(step, (np.abs(across).max() + rim) / 28)
    if rim > 20 * step:
        raise Unfit("the pupil and the dots' period are too wide for this focus")
    near = along[np.abs(across) < 12 * step]
    half = 48 * step * np.sqrt(1 - sine**2) / sine
    first, last = max(near.min(), -half), min(near.max(), half)
    if last - first < 8 * rim:
        raise Unfit("too short a length of the beam is in view")
    centre = focus + _axes(heading)[1] * (first + last) / 2
    stride = max((last - first) / 72, (last - first + 2 * rim) / (ALONG - 4))
    reach = np.array([min(46.5 * step - rim, np.abs(across).max()), (last - first) / 2])
    return Window(centre, heading, np.array([step, stride]), k, k * sine, 1.0001 * reach)


def _mean_smear(dots: Dots, rows: np.ndarray) -> tuple[float, float]:
    """The long axis of the dots' mean smear, and the sine of the cone that its width implies."""
    ratio, size = smear_spectra(dots, rows)
    mean, (kx, kz) = np.real(ratio).mean(axis=0), frequency_grid()
    weight = size * ((mean > 0.75) | (np.hypot(kx, kz) < 1.5))
    terms = np.stack([kx**2, 2 * kx * kz, kz**2], axis=-1) * weight[:, None]
    xx, xz, zz = np.linalg.lstsq(terms, -np.log(mean.clip(0.05)) * weight)[0]
    short, long = np.linalg.eigvalsh([[xx, xz], [xz, zz]])
    if long <= 0:
        raise Unfit("the dots show no smear")
    # A uniform spectrum's half-width is √3 times its RMS width.
    sine = np.sqrt(np.clip(3 * short / (short + long), 0.08**2, 0.8**2))
    return float(np.arctan2(2 * xz, zz - xx) / 2), float(sine)
