"""Simulated recordings, and how well an imager does on them."""

from typing import Any

import numpy as np
import xarray as xr

from fusjax.io.curves import g2_dataset
from fusjax.io.probe import ProbeSettings
from fusjax.padi.imaging import image_dataset, reconstruct
from fusjax.padi.networks import Imager
from fusjax.padi.scores import reference_scores, score_images
from fusjax.padi.simulator import Labelled, build_simulator, measure_curves, simulate_set
from fusjax.padi.targets import Family
from fusjax.padi.training import train_imager

# Above every seed that training accepts.
_TEST_SEED = 2**30 + 1


def as_curves(
    probe: ProbeSettings, excess: np.ndarray, rate: np.ndarray | None = None
) -> xr.Dataset:
    """Consecutive windows of g2 − 1 as the content of a g2.nc, labelled if `rate` is given."""
    time = np.arange(len(excess)) * probe.spad.window
    curves = g2_dataset(1 + excess, time=time, lag=probe.spad.lag_times)
    return curves if rate is None else curves.assign(rate=image_dataset(probe, rate, time).rate)


def simulate_curves(probe: ProbeSettings, rate: np.ndarray, *, seed: int = 0) -> xr.Dataset:
    """What `probe` would record from maps (window, x, y) in Hz, as a labelled g2.nc."""
    rate = np.asarray(rate, np.float32)
    if rate.shape[1:] != probe.field.shape:
        raise ValueError(f"rate must be (window, *{probe.field.shape}), got {rate.shape}")
    return as_curves(probe, measure_curves(build_simulator(probe), rate, seed), rate)


def unseen_set(probe: ProbeSettings, targets: Family, count: int) -> Labelled:
    """Windows that no training run sees, of the same maps for every model and probe."""
    return simulate_set(probe, targets, count, seed=_TEST_SEED)


def evaluate(imager: Imager, test: Labelled) -> tuple[xr.Dataset, dict[str, Any]]:
    """The images of a labelled set, and their scores beside those of the blank and mean images.

    A masked window is scored as a blank image. `error_over_std` is 1 for honest error bars.
    """
    images = reconstruct(imager, as_curves(imager.probe, test.curves))
    scores: dict[str, Any] = score_images(images.rate.fillna(0).to_numpy(), test.rate)
    squared = ((images.rate - test.rate) ** 2).mean() / (images.rate_std**2).mean()
    scores |= {"error_over_std": float(squared) ** 0.5, "windows": len(test.rate)}
    return images, scores | reference_scores(test.rate)


def score_probe(
    probe: ProbeSettings, *, targets: Family = "circles", steps: int | None = None, seed: int = 0
) -> dict[str, Any]:
    """Train the default imager for `probe`, and score it on 512 unseen windows."""
    imager = train_imager(probe, targets=targets, steps=steps, seed=seed).imager
    return evaluate(imager, unseen_set(probe, targets, 512))[1]
