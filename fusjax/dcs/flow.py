"""Blood flow index, coherence factor β and decorrelation rate γ from g2 curves."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike

from fusjax.dcs.decay import LOG_U, Decay, Lags, Shape, fit_decays, tabulate
from fusjax.dcs.diffusion import field_correlation
from fusjax.dcs.probe import Probe
from fusjax.errors import InputError
from fusjax.interpolation import cubic_weights

_REFERENCE = 1e-12  # The flow index [m²/s] at which the model is tabulated.
_LOG_LAGS = np.linspace(-28, 4, 321)
_shapes: dict[str, dict[int, tuple[float, Shape]]] = {}


class Flow(NamedTuple):
    """Fitted values and their standard errors, NaN where a curve shows no measurable decay."""

    bfi: np.ndarray  # m²/s
    bfi_std: np.ndarray
    beta: np.ndarray
    beta_std: np.ndarray
    gamma: np.ndarray  # 1/s
    gamma_std: np.ndarray


def fit_flow(
    probe: Probe,
    lags: ArrayLike,
    g2: ArrayLike,
    *,
    exposure: ArrayLike = np.nan,
    bin_width: float | None = None,
    min_lag: float = 1e-7,
    min_g1: float = 0.5,
    weighted: bool = False,
) -> Flow:
    """Fit `g2` (..., channel, lag) at `lags` [s], from `min_lag` on; NaN values are passed over.

    `bfi` and `beta` fit 1 + β g1² for Brownian flow in `probe`'s medium, while g1 > `min_g1`, by
    plain least squares as is usual, or `weighted` by the noise. One detector serves all channels.
    `gamma` fits 1 + b exp(−γ lag) evenly over all lags, as in the PaDI paper.

    Errors allow for noise that is correlated across lags. `exposure` (..., channel) is seconds
    times pixels averaged; where NaN, one value is inferred from the residuals of all such curves.
    `bin_width` [s] is by default the spacing of the lags, as in a multi-tau correlator.
    """
    lags, g2 = np.asarray(lags, float), np.asarray(g2)
    if (
        lags.ndim != 1
        or not g2.size
        or g2.shape[-1:] != lags.shape
        or not np.all(np.diff(lags) > 0)
    ):
        raise InputError("lags must ascend, and match the last axis of g2")
    if not 0.01 <= min_g1 <= 0.95:
        raise InputError(f"min_g1 must be from 0.01 to 0.95, got {min_g1}")
    used = (lags >= min_lag * (1 - 1e-6)) & (lags > 0)
    if used.sum() < 8:
        raise InputError(f"a fit needs 8 lags from {min_lag:g} s on, and there are {used.sum()}")
    channels, detectors = g2.shape[-2] if g2.ndim > 1 else 1, len(probe.detectors)
    if detectors not in (1, channels):
        raise InputError(
            f"the curves have {channels} channels, but the probe has {detectors} detectors; "
            "give one for each channel, or one for all"
        )
    spacing = np.gradient(lags)[used]
    widths = spacing if bin_width is None else np.full_like(spacing, bin_width)
    unit = np.median(lags[used])  # Times in this unit keep float32 products in range.
    axis = Lags(*(jax.device_put(np.float32(x / unit)) for x in (lags[used], spacing, widths)))
    curves = g2.reshape(-1, len(lags))[:, np.argmax(used) :]
    distances = np.linalg.norm(np.asarray(probe.detectors) - np.asarray(probe.source), axis=1)
    _, first, group = np.unique(distances.round(6), return_index=True, return_inverse=True)
    group, batch = np.resize(group, len(curves)), max(1, min(64, 2**17 // len(lags)))
    scales, shapes = zip(*(_shape(probe, detector) for detector in first.tolist()), strict=True)

    def fit_batch(rows: np.ndarray, ripples: bool) -> tuple:
        shape = shapes[group[rows[0]]]
        falling = -np.minimum.accumulate(np.asarray(shape.table)[:, 0])
        last = np.float32(np.exp(np.interp(-(min_g1**2), falling, LOG_U)))
        excess = (curves[rows] - 1).astype(np.float32)
        return jax.device_get(fit_decays(excess, axis, shape, last, np.bool_(weighted), ripples))

    def fit_rows(rows: np.ndarray, ripples: bool = False) -> Decay:
        """Whole batches of one distance, filled up with repeats, so that nothing recompiles."""
        members = [rows[group[rows] == number] for number in range(len(shapes))]
        batches = np.vstack([np.resize(m, (-(-len(m) // batch), batch)) for m in members])
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = list(pool.map(fit_batch, batches, itertools.repeat(ripples)))
        back = np.unique(batches, return_index=True)[1]
        return Decay(
            *(np.concatenate(field, dtype=float)[back] for field in zip(*parts, strict=True))
        )

    fit = fit_rows(np.arange(len(curves)))
    seconds = np.broadcast_to(np.asarray(exposure, float), g2.shape[:-1]).ravel() / unit
    with np.errstate(all="ignore"):
        log_rate, beta, log_gamma = fit.values.T
        seen = (fit.settled[:, 0] > 0) & (beta > 1e-4 + 5 * fit.white[:, 1] ** 0.5) & (beta < 2)
        if len(rows := np.flatnonzero(seen & ~(seconds > 0))):
            sample = fit_rows(np.sort(np.random.default_rng(0).permutation(rows)[:128]), True)
            seconds = np.where(seconds > 0, seconds, _exposure(sample, np.median(log_rate[rows])))
        std = np.sqrt(fit.variance(seconds[:, None])).T
        seen &= std[0] < 0.5
        bfi = np.take(scales, group) * np.exp(log_rate) / unit
        gamma = np.where((fit.settled[:, 1] > 0) & (std[2] < 0.5), np.exp(log_gamma) / unit, np.nan)
        flow = np.where(seen, [bfi, bfi * std[0], beta, std[1], gamma, gamma * std[2]], np.nan)
    return Flow(*flow.reshape(-1, *g2.shape[:-1]))


def _exposure(ripples: Decay, log_rate: float) -> float:
    """The exposure under which the ripples are likeliest."""
    trials = np.exp(np.arange(2, 32, 0.15) - log_rate)
    variance = ripples.variance(trials[:, None, None])
    misfit = np.nansum(np.log(variance) + ripples.values**2 / variance, axis=(1, 2))
    return float(trials[np.argmin(misfit)])


def flowing(probe: Probe, bfi: float) -> Probe:
    """`probe` as a fit models it, with Brownian flow alone, of index `bfi` [m²/s].

    Layers keep the ratios of their `diffusion`, and `bfi` is that of the deepest one that moves.
    If none does, all take `bfi`.
    """
    given = np.asarray(probe.medium.diffusion)
    ratios = given / given[given > 0][-1] if given.any() else np.ones_like(given)
    return eqx.tree_at(
        lambda p: (p.medium.diffusion, p.medium.speed), probe, (ratios * float(bfi), 0 * ratios)
    )


def _shape(probe: Probe, detector: int) -> tuple[float, Shape]:
    """Flow index times the lag at which g1² is 1/e, and the shape; kept for the last probe."""
    probe = flowing(probe, _REFERENCE)
    key = repr([probe.medium.back, [np.asarray(x).tolist() for x in jax.tree.leaves(probe)]])
    if key not in _shapes:
        _shapes.clear()
    known = _shapes.setdefault(key, {})
    if detector not in known:
        alone = eqx.tree_at(lambda p: p.detectors, probe, np.asarray(probe.detectors)[[detector]])
        squares = np.asarray(field_correlation(alone, np.exp(_LOG_LAGS)), float)[0] ** 2
        if not (np.isfinite(squares).all() and squares[-1] < 0.01):
            raise InputError(
                f"the model's g1 does not decay at detector {detector}; "
                "check its distance, and that no static layer hides the flow"
            )
        middle = np.interp(-np.exp(-1), -np.minimum.accumulate(squares), _LOG_LAGS)
        shape = tabulate(lambda u: _cubic(squares, np.log(u) + middle))
        known[detector] = _REFERENCE * np.exp(middle), shape
    return known[detector]


def _cubic(values: np.ndarray, log_lag: np.ndarray) -> np.ndarray:
    """Cubic interpolation on `_LOG_LAGS`, constant beyond them."""
    place = np.clip(np.interp(log_lag, _LOG_LAGS, np.arange(len(values))), 1, len(values) - 2.001)
    near = values[place.astype(int) + np.arange(-1, 3)[:, None]]
    return np.sum(near * cubic_weights(place % 1), axis=0)
