"""Quality assurance: align a map with a reference, and judge what has changed."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import ndimage

from fusjax.errors import InputError
from fusjax.qa.alignment import Pose, align
from fusjax.qa.metrics import Focus, measure_focus, profiles
from fusjax.qa.widths import beam_widths

SHIFTS = ("across", "along")
_WINDOW = (3.3, 1.4)
"""Half the compared window, in the reference's widths and lengths: the paper's 10 × 30 mm."""
_LEVELS = (0.5, 0.7, 0.85)
_STEPS = 12
"""Samples in a width. The smoothing's sigma is the same share of the width, and of the length."""


@dataclass(frozen=True)
class Tolerances:
    """The largest changes that pass. `peak`, `width` and `length` are relative, `rms` is relative
    to the reference's peak, and `across` and `along` are the focus's movement in metres.

    A 15% loss of power lowers the peak by 7.8%.
    """

    peak: float = 0.07
    width: float = 0.15
    length: float = 0.15
    rms: float = 0.05
    across: float = 1e-3
    along: float = 2e-3


class Check(NamedTuple):
    """One figure of the map and of the reference, and the `change` that `tolerance` bounds.

    NaN was not measured. With an infinite tolerance the figure is not judged.
    """

    value: float
    reference: float
    change: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return bool(np.isinf(self.tolerance) or abs(self.change) <= self.tolerance)


@dataclass(frozen=True)
class Comparison:
    """`checks` by the names of `Tolerances`, in SI, and `faults` that fail it whatever they say.

    `aligned` has `p_rms`, `reference` and `difference` over x across and z along the reference's
    beam, from its focus. `turn` [rad] is the angle from that beam to the map's.
    """

    checks: dict[str, Check]
    aligned: xr.Dataset
    turn: float = np.nan
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.faults and all(check.passed for check in self.checks.values())

    def to_dataset(self) -> xr.Dataset:
        """`aligned`, with a scalar NAME_change for each check and the attribute `passed`."""
        changes = {
            f"{name}_change": ((), check.change, {"units": "m" if name in SHIFTS else "1"})
            for name, check in self.checks.items()
        }
        return self.aligned.assign(changes).assign_attrs(passed=int(self.passed))


def compare_maps(
    measured: xr.Dataset,
    reference: xr.Dataset,
    tolerances: Tolerances | None = None,
    *,
    same_view: bool = True,
) -> Comparison:
    """Compare `p_rms` (x, z) [Pa m] after the best shift and turn. Gain and scale are not fitted.

    Both may hold NaN, and `p_rms_std`. With `same_view` they share a camera, so the focus's
    position is judged; without, the reference may have any origin and be a mirror image.
    A map whose focus is masked, or which shows no beam, fails with its peak not measured.
    """
    limits, then, now = (
        tolerances or Tolerances(),
        measure_focus(reference),
        measure_focus(measured),
    )
    size = _focal_size(reference, then)
    step = size[0] / _STEPS
    axes = [np.arange(-n, n + 1) * step for n in np.minimum(np.round(_WINDOW * size / step), 2000)]
    home = Pose(then.x, then.z, then.heading)
    expected = home.read(reference.p_rms, *axes, cubic=True)

    pose = home
    if np.isfinite(now.peak):
        start = Pose(now.x, now.z, now.heading)
        pose = align(
            measured.p_rms, start, expected, axes, size, then.heading if same_view else None
        )
    seen = pose.read(measured.p_rms, *axes, cubic=True)
    aligned, both = _dataset(seen, expected, *axes), np.isfinite(seen + expected)
    if fault := _why_no_peak(measured.p_rms, now, pose, aligned):
        return Comparison(
            {"peak": Check(np.nan, then.peak, np.nan, limits.peak)}, aligned, faults=[fault]
        )

    smooth = [
        _smooth(np.where(both, part, np.nan), size / step / _STEPS) for part in (seen, expected)
    ]
    peak, old_peak = (float(np.nanmax(part)) for part in smooth)
    checks = {"peak": Check(peak, old_peak, peak / old_peak - 1, limits.peak)}
    faults, notes = [], []
    if now.peak > (1 + limits.peak) * np.max(seen[both]) + 3 * np.nan_to_num(now.peak_std):
        faults.append("The map's highest point lies outside the reference's focus.")
    if np.hypot(*np.nan_to_num([now.peak_std, then.peak_std])) > 1.5 * limits.peak * then.peak:
        faults.append("The maps are too noisy to show a change of the peak; take more repeats.")

    for axis, name in enumerate(("width", "length")):
        widths = {
            level: [beam_widths(axes[0], axes[1], part, level)[axis] for part in smooth]
            for level in _LEVELS
        }
        level = next((level for level in _LEVELS if np.isfinite(widths[level]).all()), _LEVELS[1])
        value, old = widths[level]
        # A reference that itself barely falls off in the view gives nothing to judge by.
        checks[name] = Check(
            value, old, value / old - 1, np.inf if np.isnan(old) else getattr(limits, name)
        )
        if level != _LEVELS[0]:
            notes.append(f"The {name} runs out of view, so it is taken at {level:.0%} of the peak.")

    variance = sum(
        np.mean(np.nan_to_num(place.read(source.p_rms_std, *axes)[both]) ** 2)
        for place, source in ((pose, measured), (home, reference))
        if "p_rms_std" in source
    )
    square = np.mean((seen - expected)[both] ** 2)
    excess = np.sqrt(max(square - variance, 0)) / old_peak
    checks["rms"] = Check(np.sqrt(square), np.sqrt(variance), excess, limits.rms)

    if same_view:
        for name, shift in zip(SHIFTS, home.offset(pose), strict=True):
            checks[name] = Check(np.nan, np.nan, shift, getattr(limits, name))
    else:
        notes.append(
            f"The reference's focus lies at x = {1e3 * pose.x:z.2f} mm, z = {1e3 * pose.z:z.2f} mm "
            "in the map. Their origins differ, so the position is not judged."
        )
    if pose.side < 0:
        notes.append("The map fits the reference's mirror image, as seen from the other side.")
    turn = float(np.angle(np.exp(1j * (pose.heading - home.heading))))
    return Comparison(checks, aligned, turn, faults, notes)


def _focal_size(reference: xr.Dataset, focus: Focus) -> np.ndarray:
    """The focus's width and length [m], or as much of its length as is in view."""
    if np.isnan(focus.peak):
        cause = "has its focus masked or at its edge" if focus.hidden else "shows no beam"
        raise InputError(f"the reference {cause}; use one that shows the whole focus")
    if np.isnan(focus.width):
        raise InputError("the reference ends before the beam falls to half its peak; widen it")
    distance, _, along = profiles(reference.p_rms, focus)
    in_view = np.ptp(distance[along > 0.5 * focus.peak])
    return np.array([focus.width, np.nan_to_num(focus.length, nan=in_view)])


def _why_no_peak(values: xr.DataArray, focus: Focus, pose: Pose, aligned: xr.Dataset) -> str | None:
    if np.isnan(focus.highest):
        return "The map shows no beam."
    expected = aligned.reference.values
    top = expected > 0.9 * np.nanmax(expected)
    if focus.hidden or np.isnan(aligned.p_rms.values[top]).mean() > 0.5:
        return "The map's focus is masked or at its edge, so its peak is not known."
    if focus.peak < 0.6 * np.nanmax(expected):
        holes = pose.read(values.isnull().astype(np.float32), aligned.x.values, aligned.z.values)
        if np.sum(holes[:, np.any(expected > 0.5 * np.nanmax(expected), axis=0)] > 0.5) > top.sum():
            return "The map's highest point may be a side lobe, with the focus masked beside it."
    return None


def _smooth(values: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Quieten the noise, which would raise the peak. A second pass restores the beam's shape."""
    known = np.isfinite(values)
    weight = np.where(known, ndimage.gaussian_filter(1.0 * known, sigma, mode="nearest"), np.nan)

    def blur(part: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(np.nan_to_num(part), sigma, mode="nearest") / weight

    once = blur(values)
    # Beside a mask or an edge the mean is one-sided, and would move a width's crossing.
    return np.where(weight > 0.9, once + blur(values - once), np.nan)


def _dataset(seen: np.ndarray, expected: np.ndarray, x: np.ndarray, z: np.ndarray) -> xr.Dataset:
    fields = {"p_rms": seen, "reference": expected, "difference": seen - expected}
    return xr.Dataset(
        {name: (("x", "z"), np.float32(v), {"units": "Pa m"}) for name, v in fields.items()},
        {"x": ("x", x, {"units": "m"}), "z": ("z", z, {"units": "m"})},
    )
