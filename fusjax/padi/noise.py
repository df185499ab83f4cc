"""The speckle and shot noise in one window of a probe's curves."""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fusjax.dcs.diffusion import field_correlation
from fusjax.dcs.noise import g2_statistics
from fusjax.errors import InputError
from fusjax.io.probe import ProbeSettings

MAX_CHANNELS, MAX_LAGS = 64, 1024
_LONGEST = 2**14


class CurveNoise(NamedTuple):
    """Statistics of g2 for each `kind` of channel. Those of a ring are usually all of one kind."""

    mean: Float[np.ndarray, "kind lag"]
    covariance: Float[np.ndarray, "kind lag lag"]
    kind: Int[np.ndarray, " channel"]


@functools.lru_cache(maxsize=4)
def whole_g1(settings: ProbeSettings) -> Float[np.ndarray, "channel step"]:
    """g1 at every frame period from zero, until it has died away."""
    spad = settings.spad
    if len(spad.lag_frames) > MAX_LAGS or len(settings.detectors) > MAX_CHANNELS:
        raise InputError(
            f"probe: noise is modelled for up to {MAX_CHANNELS} detectors and {MAX_LAGS} lags; "
            "use fewer, or `spad.spacing: log`"
        )
    g1 = np.asarray(field_correlation(settings.build(), np.arange(_LONGEST) * spad.frame_period))
    if g1[:, -1].max() > 0.02 or spad.lag_frames[-1] >= _LONGEST:
        raise InputError(
            f"probe: g1 and the lags must end within {_LONGEST} frames; "
            "check medium.diffusion, spad.frame_period and spad.lags"
        )
    needed = max(np.count_nonzero(g1.max(0) > 3e-3), spad.lag_frames[-1] + 1)
    return g1[:, : 2 ** math.ceil(math.log2(needed))].astype(float)


def curve_noise(settings: ProbeSettings) -> CurveNoise:
    """The mean and covariance of the curves that the probe measures on its still medium."""
    spad, g1 = settings.spad, whole_g1(settings)
    distances = np.round([math.dist(point, settings.source) for point in settings.detectors], 6)
    traits = np.transpose(np.broadcast_arrays(distances, spad.beta, spad.counts, spad.pixels))
    kinds, first, kind = np.unique(traits, return_index=True, return_inverse=True, axis=0)
    statistics = [
        g2_statistics(g, spad.lag_frames, beta=beta, counts=n, frames=spad.frames, pixels=pixels)
        for g, (_, beta, n, pixels) in zip(g1[first], kinds, strict=True)
    ]
    mean, covariance = (np.array(part, float) for part in zip(*statistics, strict=True))
    return CurveNoise(mean, covariance, kind)


def principal_noise(
    covariance: Float[np.ndarray, "kind lag lag"],
) -> tuple[Float[np.ndarray, "kind axis"], Float[np.ndarray, "kind lag axis"]]:
    """Variances along the principal axes, kept above float32's rounding, and those axes."""
    variances, axes = np.linalg.eigh(covariance)
    return np.maximum(variances, 1e-6 * variances[:, -1:]), axes
