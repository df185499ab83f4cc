"""The peak, place, heading and widths of a beam in a map."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import ndimage

from fusjax.qa.widths import full_width


@dataclass(frozen=True)
class Focus:
    """A map's focus, in Pa m, metres and radians. What the map does not show is NaN.

    If the focus is `hidden`, by a mask, by the map's edge or by being too narrow to resolve, only
    `highest` is given: the largest value in view, a lower bound on the peak. `heading` runs from +z
    towards +x, modulo π. The widths are full widths at half the peak, across and along the beam.
    """

    highest: float = np.nan
    hidden: bool = False
    peak: float = np.nan
    peak_std: float = np.nan
    x: float = np.nan
    z: float = np.nan
    heading: float = np.nan
    width: float = np.nan
    length: float = np.nan


def find_heading(p_rms: np.ndarray) -> float:
    """The direction, within ±π/2, in which a map with equal x and z steps changes least."""
    x, z = np.gradient(np.square(p_rms / np.nanmax(p_rms)))
    return float(np.arctan2(-2 * np.nansum(x * z), np.nansum(x * x - z * z)) / 2)


def sample_map(values: xr.DataArray, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Linear interpolation at points (x, z); NaN outside the map."""
    axes = (values.x.values, values.z.values)
    index = [
        np.interp(at, axis, np.arange(len(axis)), -9, -9)
        for at, axis in zip((x, z), axes, strict=True)
    ]
    return ndimage.map_coordinates(values.transpose("x", "z").values, index, order=1, cval=np.nan)


def profiles(values: xr.DataArray, focus: Focus) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distances from the focus [m], and the map at them across and along the beam."""
    step = _finest_step(values) / 2
    count = int(np.hypot(np.ptp(values.x.values), np.ptp(values.z.values)) / step)
    distance = np.arange(-count, count + 1) * step
    cos, sin = distance * np.cos(focus.heading), distance * np.sin(focus.heading)
    across = sample_map(values, focus.x + cos, focus.z - sin)
    return distance, across, sample_map(values, focus.x + sin, focus.z + cos)


def measure_focus(result: xr.Dataset) -> Focus:
    """Measure `p_rms` (x, z), which may hold NaN. A map with no beam detected has no focus."""
    values = result.p_rms.transpose("x", "z")
    p_rms = values.values
    if not (result.attrs.get("detected", 1) and np.any(p_rms > 0)):
        return Focus()
    at = np.unravel_index(np.nanargmax(p_rms), p_rms.shape)
    highest = float(p_rms[at])
    if _may_be_hidden(p_rms / highest, at):
        return Focus(highest, hidden=True)
    # The top of a focus is flat along the beam, so its middle is steadier than its highest point.
    regions, _ = ndimage.label(p_rms > 0.9 * highest)  # pyright: ignore[reportGeneralTypeIssues]
    rows, columns = np.nonzero(regions == regions[at])
    weights = p_rms[rows, columns] - 0.9 * highest
    x, z = (
        float(np.average(axis.values[i], weights=weights))
        for axis, i in ((values.x, rows), (values.z, columns))
    )
    heading = float(result.attrs["heading"]) if "heading" in result.attrs else _heading(values)
    distance, *lines = profiles(values, Focus(x=x, z=z, heading=heading))
    width, length = (full_width(distance, line) for line in lines)
    if width < result.attrs.get("resolution", 0):
        return Focus(highest, hidden=True)
    std = float(result.p_rms_std.transpose("x", "z")[at]) if "p_rms_std" in result else np.nan
    return Focus(highest, False, highest, std, x, z, heading, width, length)


def _finest_step(values: xr.DataArray) -> float:
    """The closest spacing of the map's points, unless it would make the whole map too many."""
    axes = values.x.values, values.z.values
    return max(min(np.diff(axis).min() for axis in axes), max(map(np.ptp, axes)) / 4000)


def _heading(values: xr.DataArray) -> float:
    step = _finest_step(values)
    axes = (np.arange(axis[0], axis[-1], step) for axis in (values.x.values, values.z.values))
    return find_heading(sample_map(values, *np.meshgrid(*axes, indexing="ij")))


def _may_be_hidden(level: np.ndarray, at: tuple) -> bool:
    """Whether a hole touches half the highest level, or the map's edge touches nearly all of it."""
    padded = np.pad(level, 1, constant_values=np.nan)
    gaps, _ = ndimage.label(np.isnan(padded))  # pyright: ignore[reportGeneralTypeIssues]
    rows, columns = np.nonzero(padded > 0.5)
    for down, right in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        beside = gaps[rows + down, columns + right]
        if np.any(
            padded[rows, columns] > np.select([beside == 1, beside > 1], [0.95, 0.7], np.inf)
        ):
            return True
    return False
