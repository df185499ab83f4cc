"""From a hydrophone's waveforms to RMS projected pressure, as in section II.C of the paper."""

import numpy as np
import xarray as xr
from scipy import ndimage, optimize

from fusjax.errors import InputError

CYCLES = 5
_NEARLY = 0.12
"""A record within this part of a cycle of a whole number of them is taken to be whole."""


def project_scan(pressure: xr.DataArray) -> xr.Dataset:
    """`p_rms` (x, z) [Pa m] of synchronised waveforms (x, y, z, time) [Pa] on ascending SI axes.

    Waveforms are integrated along y. In each z plane the RMS is taken about the mean, over up to
    `CYCLES` whole cycles at the middle of the pulse. A line with a NaN gives NaN. The attributes
    are the `frequency` [Hz] found, and `edge`: the largest amplitude at either end of y, over the
    largest anywhere.
    """
    pressure = pressure.transpose("x", "y", "z", "time")
    y, steps = pressure.y.values, np.diff(pressure.time.values)
    if np.ptp(steps) > 0.02 * steps.mean():
        raise InputError("the scan's times are uneven; resample its waveforms")
    # One plane at a time, so that a large scan is never copied whole.
    projected, spread = [], []
    for plane in pressure.values:
        projected.append(np.tensordot(np.gradient(y), plane, 1))
        spread.append(np.nan_to_num(plane.std(axis=-1)).max(axis=-1))
    waves = np.array(projected)
    waves -= waves.mean(axis=-1, keepdims=True)
    known = np.nan_to_num(waves)
    if not known.any():
        raise InputError("the scan holds no sound; check the hydrophone and its trigger")
    period = _period(known.reshape(-1, known.shape[-1]))

    weights = np.array([_window(energy, period) for energy in np.sum(known**2, axis=0)])
    mean, square = (np.einsum("xzt,zt->xz", waves**power, weights) for power in (1, 2))
    return xr.Dataset(
        {"p_rms": (("x", "z"), np.sqrt(np.maximum(square - mean**2, 0)), {"units": "Pa m"})},
        {"x": pressure.x, "z": pressure.z},
        {
            "frequency": 1 / (period * steps.mean()),
            "edge": float(np.max(np.array(spread)[:, [0, -1]]) / np.max(spread)),
        },
    )


def _period(waves: np.ndarray) -> float:
    """In samples, of the sine that best fits the strongest (wave, time); sound on short records."""
    count = waves.shape[-1]
    strongest = waves[np.argsort(np.sum(waves**2, axis=-1))[-64:]]
    line = 1 + np.argmax(np.sum(np.abs(np.fft.rfft(strongest))[:, 1:] ** 2, axis=0))

    def misfit(cycles: float) -> float:
        phase = 2 * np.pi * cycles * np.arange(count) / count
        basis = np.linalg.qr(np.stack([np.ones(count), np.cos(phase), np.sin(phase)], axis=1))[0]
        return -np.sum((strongest @ basis) ** 2)

    cycles = optimize.fminbound(misfit, line - 0.6, line + 0.6)
    if cycles < 1 - _NEARLY or count / cycles < 2.5:  # pyright: ignore[reportOperatorIssue]
        raise InputError(
            "the scan's waveforms must hold a whole cycle, of three samples or more; "
            "check that time is the last axis"
        )
    return float(count / cycles)  # pyright: ignore[reportOperatorIssue]


def _window(energy: np.ndarray, period: float) -> np.ndarray:
    """Weights over time that sum to one, and cover whole cycles at the middle of the pulse."""
    envelope = ndimage.uniform_filter1d(energy, round(period), mode="reflect")
    loud = np.flatnonzero(envelope >= 0.5 * envelope.max())
    start, end = loud[0], loud[-1] + 1
    cycles = (end - start) / period
    if end - start < len(energy):
        cycles -= 2  # A pulse rings up and down.
    length = np.clip(int(cycles + _NEARLY), 1, CYCLES) * period
    if abs(length - len(energy)) < _NEARLY * period:
        start, end, length = 0, len(energy), len(energy)
    edges = np.arange(len(energy) + 1) - (start + end - length) / 2
    weights = np.diff(np.clip(edges, 0, length))
    return weights / weights.sum()
