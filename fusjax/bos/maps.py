"""From dots to a calibrated map of RMS projected pressure."""

import jax
import numpy as np
import xarray as xr

from fusjax.bos.dots import Dots
from fusjax.bos.estimator import Estimator
from fusjax.bos.optics import Rig, dot_response
from fusjax.bos.plane import Plane, interpolation, lay_plane, upsample
from fusjax.bos.restore import Observation, restore
from fusjax.errors import InputError
from fusjax.qa.metrics import find_heading

DETECTION = 7.5
"""Standard errors by which some spot must stand out for a beam to count as detected."""
_UPSAMPLING = 2
_LEAST_DOTS = 16


def make_map(dots: Dots, rig: Rig, estimator: Estimator) -> xr.Dataset:
    """`p_rms` and `p_rms_std` [Pa m] over x and z [m] in the beam's plane; NaN where masked.

    Attributes hold the dot counts, `detected`, the beam's `heading` [rad, modulo π], the narrowest
    focus that can be measured (`resolution` [m]) and `notes`.
    """
    readings = estimator.read(dots, rig)
    rig = jax.device_get(rig)
    smeared = dots.valid & readings.smeared
    good = dots.valid & ~smeared & np.isfinite(readings.mean_square + readings.noise)
    masked = {**dots.masked, "smeared": int(np.sum(dots.valid & ~good))}
    if good.sum() < _LEAST_DOTS:
        counts = ", ".join(f"{count} {reason}" for reason, count in masked.items() if count)
        raise InputError(
            f"only {good.sum()} dots can be read ({counts or 'too few in view'}); lower the "
            "exposure if they are saturated, or widen the period if they are smeared"
        )
    per_period = max(4, round(dots.shifts**0.5))
    pitch, step = per_period / dots.shifts**0.5, float(rig.cell) / per_period
    plane, origin, index = lay_plane(dots.position * per_period)
    at, value, noise, systematic = (
        part[good] for part in (index, readings.mean_square, readings.noise, readings.systematic)
    )

    faint = value if readings.faint is None else readings.faint[good]
    heard = _listen(plane, at, faint / noise, value / noise, pitch)
    detected = len(heard) > 0
    width = 0.45 if readings.pupil is None else 2.5
    field = plane.average(at, faint, width * pitch)
    error = np.sqrt(
        np.abs(plane.average(at, noise**2, width * pitch)) / max(1, 4 * np.pi * width**2)
    )
    if readings.pupil is not None and detected:
        # Only the part of the frame that holds sound needs sharpening.
        near = np.all((at > heard.min(0) - 24 * pitch) & (at < heard.max(0) + 24 * pitch), axis=1)
        spread = np.hypot(noise, 0.7 * systematic)
        sizes = pitch, readings.pupil / step, float(rig.wavenumber) * step
        window, *sharp = _sharpen(at[near], value[near], spread[near], *sizes)
        field[window], error[window] = sharp
    # Averaging removes neither the estimator's bias nor the noise of the shared off photographs.
    floor = (0.45 if detected else 0.15) * np.percentile(noise, 10)
    shared = np.hypot(0.7 * detected * systematic, floor)
    error = np.hypot(error, plane.average(at, shared, 0.7 * pitch))

    # A point needs good dots around it, and none smeared within reach of the pupil. A hole one
    # period wide, as a speck of dust leaves, is bridged where the map is restored.
    reach = 0 if readings.pupil is None else 0.5 * per_period
    cover = plane.density(at, pitch**2, max(0.6 * pitch, reach))
    spoiled = plane.density(
        index[smeared], pitch**2, max(0.6 * pitch, (readings.pupil or 0) / step / 4)
    )
    margin = np.minimum(cover - 0.45, 0.12 - spoiled)

    first, last = (np.rint(end * _UPSAMPLING).astype(int) for end in (index.min(0), index.max(0)))
    rows, columns = (np.arange(a, b + 1) for a, b in zip(first, last, strict=True))
    field, error, margin = (
        upsample(part, _UPSAMPLING)[np.ix_(rows, columns)] for part in (field, error, margin)
    )
    p_rms, std = (
        np.where(margin > 0, part, np.float32(np.nan)) for part in _root(field, np.abs(error))
    )
    x, z = (origin[0] + rows / _UPSAMPLING) * step, (origin[1] + columns / _UPSAMPLING) * step

    notes = list(dots.notes)
    if not detected:
        notes.append("No beam was detected; the map shows only noise.")
    if masked["smeared"]:
        notes.append(
            f"{masked['smeared']} dots were smeared into their neighbours and are masked; "
            "widen the period or move the screen closer to the beam."
        )
    attributes = {
        "detected": int(detected),
        "heading": find_heading(p_rms) if detected else np.nan,
        "resolution": max(0.75 * (readings.pupil or 0), 1.9 * pitch * step),
        "photographs": dots.photographs,
        "shifts": dots.shifts,
        "repeats": dots.repeats,
        "dots": len(good),
        **{f"masked_{reason}": count for reason, count in masked.items()},
        "notes": "\n".join(notes),
    }
    units, axes = {"units": "Pa m"}, ("x", "z")
    return xr.Dataset(
        {"p_rms": (axes, p_rms, units), "p_rms_std": (axes, std, units)},
        {"x": ("x", x, {"units": "m"}), "z": ("z", z, {"units": "m"})},
        attributes,
    )


def _listen(
    plane: Plane, at: np.ndarray, faint: np.ndarray, full: np.ndarray, pitch: float
) -> np.ndarray:
    """The nodes where there is sound, from both readings over their noise."""
    score = plane.density(at, np.clip(faint, -4, 4), 2 * pitch) * np.sqrt(16 * np.pi) * pitch**2
    # Strong sound saturates the faint reading while its noise grows, so the full one votes too.
    strong = plane.density(at, np.clip(full - 2, 0, 4), 2 * pitch) * pitch**2
    return np.argwhere((score > DETECTION) | (strong > 1))


def _sharpen(
    at: np.ndarray,
    value: np.ndarray,
    noise: np.ndarray,
    pitch: float,
    pupil: float,
    wavenumber: float,
) -> tuple[tuple[slice, ...], np.ndarray, np.ndarray]:
    """The nodes that the readings span, and the restored field and its error there."""
    first, last = np.floor(at.min(0)).astype(int), np.ceil(at.max(0)).astype(int)
    plane, origin, _ = lay_plane(np.array([first, last]))
    radii = np.linspace(0, np.pi * 1.42, 512)
    response = np.interp(
        np.hypot(*plane.wavenumbers()), radii, dot_response(radii, wavenumber, pupil)
    )
    unit = float(np.median(noise))
    weights = np.square(unit / noise, dtype=np.float32)
    seen = Observation(
        plane, interpolation(at - origin, plane.shape), response.astype(np.float32), weights
    )
    field, error = restore(seen, value / unit, pitch=pitch, pupil=pupil, wavenumber=wavenumber)
    inside, window = (tuple(map(slice, first - o, last + 1 - o)) for o in (origin.astype(int), 0))
    return window, unit * field[inside], unit * error[inside]


def _root(square: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The root, and a spread of which two reach both ends of the square's two-sigma range."""
    lower, root, upper = (np.sqrt(np.maximum(square + n * error, 0)) for n in (-2, 0, 2))
    return root, np.maximum(np.maximum(upper, np.sqrt(error)) - root, root - lower) / 1.96
