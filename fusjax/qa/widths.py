"""Beam widths from sampled profiles and maps."""

import numpy as np
from numpy.typing import ArrayLike


def full_width(position: ArrayLike, profile: ArrayLike, level: float = 0.5) -> float:
    """The width of the highest lobe at `level` × its peak; the default is the FWHM, or −6 dB.

    Crossings are interpolated linearly. The width is NaN when the lobe runs off either end or into
    a masked (NaN) sample.
    """
    position, profile = np.asarray(position, float), np.asarray(profile, float)
    if not (profile > 0).any():
        return np.nan
    peak = int(np.nanargmax(profile))
    threshold = level * profile[peak]
    outside = np.flatnonzero(~(profile >= threshold))
    before, after = outside[outside < peak], outside[outside > peak]
    if not (before.size and after.size):
        return np.nan

    def crossing(out: int, inside: int) -> float:
        share = (threshold - profile[out]) / (profile[inside] - profile[out])
        return position[out] + share * (position[inside] - position[out])

    return float(abs(crossing(after[0], after[0] - 1) - crossing(before[-1], before[-1] + 1)))


def beam_widths(
    x: ArrayLike,
    z: ArrayLike,
    amplitude: ArrayLike,
    level: float = 0.5,
) -> tuple[float, float]:
    """`full_width` along x and along z, through the map's peak."""
    amplitude = np.asarray(amplitude, float)
    row, column = np.unravel_index(np.nan_to_num(amplitude, nan=-np.inf).argmax(), amplitude.shape)
    return full_width(x, amplitude[:, column], level), full_width(z, amplitude[row], level)
