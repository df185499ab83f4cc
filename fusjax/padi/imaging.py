"""Measured curves to images, with the checks that keep a network within what it has learnt."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from flax import nnx

from fusjax.arrays import in_chunks
from fusjax.errors import InputError, naming
from fusjax.io.probe import ProbeSettings
from fusjax.padi.features import sample_maps
from fusjax.padi.networks import Imager
from fusjax.padi.simulator import CHUNK, Labelled, build_simulator, expected_curves
from fusjax.padi.targets import MAX_PIXELS

ORDINARY, UNFAMILIAR = 1.3, 3.0
"""Above the first `novelty`, `rate_std` grows with it; above the second, a window is masked."""

_DECAY_FACTOR = 1.6


def reconstruct(
    imager: Imager, curves: xr.Dataset, *, baseline: xr.Dataset | None = None
) -> xr.Dataset:
    """Image each window of `curves`, the content of a g2.nc. Gives the content of images.nc.

    A `baseline`, recorded with nothing flickering, calibrates each fibre's β and background curve.
    `novelty` is a window's distance from the training data, which lie at about 1.
    """
    field = imager.probe.field
    if curves.sizes["time"] * field.shape[0] * field.shape[1] > MAX_PIXELS:
        raise InputError(f"the images would exceed {MAX_PIXELS:,} pixels; split the recording")
    rate, std, novelty, haste = apply_imager(imager, calibrated(imager, curves, baseline))
    remedy = "calibrate with --baseline, or adapt the model with +exp=finetune task=padi"
    if not np.nanmedian(novelty) < UNFAMILIAR:
        raise InputError(
            f"the curves lie {np.nanmedian(novelty):.1f} times as far out as the model's training "
            f"data, so they come from another probe or medium, or are far noisier; {remedy}"
        )
    # A faster medium would be drawn as flicker. Only a baseline rules it out.
    usual = 0.0 if baseline is not None else float(np.nanmedian(haste)) / 1.2
    if abs(usual) >= UNFAMILIAR:
        raise InputError(
            f"the curves decay {'faster' if usual > 0 else 'more slowly'} than the model's medium "
            f"and {imager.targets} explain; {remedy}"
        )
    novelty = np.maximum(novelty, abs(usual))
    known = novelty < UNFAMILIAR
    std *= np.maximum(1, novelty / ORDINARY)[:, None, None]
    rate[~known] = std[~known] = np.nan
    images = image_dataset(imager.probe, rate, curves.time)
    images.time.attrs |= curves.time.attrs
    return images.assign(
        rate_std=(images.rate.dims, std, {"units": "Hz"}), novelty=("time", novelty, {"units": "1"})
    )


class Applied(NamedTuple):
    """Each window's image [Hz] and its standard deviation, and how unusual its curves are.

    `haste` is the part of that which a faster medium would cause, in standard deviations.
    """

    rate: np.ndarray
    std: np.ndarray
    novelty: np.ndarray
    haste: np.ndarray


def apply_imager(imager: Imager, excess: np.ndarray) -> Applied:
    """Read windows of g2 − 1, with no checks."""
    return Applied(*in_chunks(functools.partial(_apply, *nnx.split(imager)), excess, size=CHUNK))


@functools.partial(jax.jit, static_argnums=0)
def _apply(graph: Any, state: Any, curves: jax.Array) -> tuple[jax.Array, ...]:
    imager = nnx.merge(graph, state)
    components = imager.whiten(imager.project(curves))
    # The first component is the size of the signal. Among so many, its excess would be lost.
    novelty = jnp.maximum(jnp.sqrt((components**2).mean(1)), jnp.abs(components[:, 0]) / 1.6)
    still, lags = imager.background[...], imager.probe.spad.lag_frames.astype(float)
    stretch = jnp.asarray(jnp.gradient(still, lags, axis=1)) * lags[None]
    before, after = imager.whiten(imager.project(jnp.stack([still, still + 0.01 * stretch])))
    direction = (after - before) / jnp.linalg.norm(after - before)
    return *imager(curves), novelty, jnp.matmul(components, direction, precision="highest")


def image_dataset(probe: ProbeSettings, rate: np.ndarray, time: Any) -> xr.Dataset:
    """`rate` (time, x, y) in Hz, with the coordinates of the probe's field."""
    field = probe.field
    coordinates = {
        name: (name, middle + field.pixel * (np.arange(size) - (size - 1) / 2), {"units": "m"})
        for name, size, middle in zip("xy", field.shape, field.centre or probe.source, strict=True)
    }
    coordinates["time"] = ("time", np.asarray(time, float), {"units": "s"})
    return xr.Dataset({"rate": (("time", "x", "y"), rate, {"units": "Hz"})}, coordinates)


def excess_curves(probe: ProbeSettings, curves: xr.Dataset) -> np.ndarray:
    """g2 − 1 (window, channel, lag) at the probe's lags; incomplete windows are all NaN."""
    wanted, given = probe.spad.lag_times, curves.lag.to_numpy()
    if curves.sizes["channel"] != len(probe.detectors):
        raise InputError(
            f"the curves have {curves.sizes['channel']} channels, but the model's probe has "
            f"{len(probe.detectors)} detectors; train a model for this probe"
        )
    index = np.minimum(np.searchsorted(given, wanted * 0.999), len(given) - 1)
    if not np.allclose(given[index], wanted, rtol=1e-3, atol=0):
        raise InputError(
            f"the curves lack some of the model's {len(wanted)} lags, {wanted[0]:g} to "
            f"{wanted[-1]:g} s; correlate with its `spad` settings, or train a model for these"
        )
    if curves.attrs.get("window", np.inf) < 0.98 * probe.spad.window:
        raise InputError(
            f"the curves' windows of {curves.attrs['window']:g} s are noisier than the model's of "
            f"{probe.spad.window:g} s; correlate with that spad.window, or train a new model"
        )
    if curves.attrs.get("lookup") == "calibrated":
        raise InputError(
            "the frames do not say which spot is which detector; save the `lookup` from "
            "`fusjax correlate` as .npy, renumber it like `detectors`, and name it in spad.lookup"
        )
    excess = curves.g2.transpose("time", "channel", "lag").to_numpy()[..., index] - 1
    excess[~np.isfinite(excess).all((1, 2))] = np.nan
    if np.isnan(excess).all():
        raise InputError("every window has missing values; check that each fibre has usable pixels")
    return excess.astype(np.float32)


def labelled_set(probe: ProbeSettings, curves: xr.Dataset) -> Labelled:
    """The complete windows of a g2.nc that also holds `rate` (time, x, y) in Hz."""
    rate = curves.get("rate")
    if rate is None or set(rate.dims) != {"time", "x", "y"}:
        raise InputError("has no `rate` (time, x, y); a training set needs the displayed maps")
    maps, excess = rate.transpose("time", "x", "y").to_numpy(), excess_curves(probe, curves)
    if maps.shape[1:] != probe.field.shape:
        raise InputError(f"`rate` is {maps.shape[1:]} pixels; set the probe's field.shape to that")
    if not (np.all((maps >= 0) & (maps < 1e6)) and maps.max() > 100):
        raise InputError("`rate` must be in Hz, up to 1 MHz, and not all blank; check the maps")
    whole = np.isfinite(excess[:, 0, 0])
    if whole.sum() < 16:
        raise InputError(f"has {whole.sum()} complete windows; record at least 16")
    return Labelled(excess[whole], maps[whole].astype(np.float32))


def heights(imager: Imager, excess: np.ndarray) -> np.ndarray:
    """Each channel's β relative to the model's, from the mean of complete windows."""
    features = np.einsum("cfl,cl->cf", imager.basis[...], np.nanmean(excess, 0))
    height = np.einsum("cf,cf->c", imager.height[...], features)
    if height.min() < 0.05:
        raise InputError(
            f"channel {height.argmin()} shows no speckle like the model's; check its fibre and the "
            "probe's medium, and that the file holds g2, which falls to 1"
        )
    return height


def calibrated(imager: Imager, curves: xr.Dataset, baseline: xr.Dataset | None) -> np.ndarray:
    """g2 − 1 as the imager's own rig would have measured it."""
    excess, background = excess_curves(imager.probe, curves), np.asarray(imager.background[...])
    if baseline is None:
        # The recording's own β for each fibre, trusted as far as it stands out of its noise.
        height, windows = heights(imager, excess), np.isfinite(excess[:, 0, 0]).sum()
        relative = height / height.mean() - 1
        noise = np.square(np.asarray(imager.height[...])).sum(1).mean() / windows
        trust = max(0.0, 1 - 2 * noise / max(relative.var(), 1e-12))
        return excess / (height.mean() * (1 + trust * relative)).astype(np.float32)[:, None]
    with naming("baseline"):
        rest = excess_curves(imager.probe, baseline)
        height, rest = heights(imager, rest), np.nanmean(rest, 0)
    ours, theirs = (c.sum(1) / c[:, :3].sum(1) for c in (background, rest))
    if np.abs(np.log(np.maximum(theirs / ours, 1e-9))).max() > np.log(_DECAY_FACTOR):
        raise InputError(
            f"baseline: decays {np.min(ours / theirs):.2g} to {np.max(ours / theirs):.2g} times as "
            "fast as the model's medium; train a model for this probe and medium"
        )
    return (background + (excess - rest) / height[:, None]).astype(np.float32)


def as_flicker(imager: Imager, excess: np.ndarray) -> np.ndarray:
    """Calibrated curves of other dynamics, such as flow, recast as flicker.

    Flow bends a curve into shapes that no flicker does. Only the size of each curve's change is
    kept, scaled to the training data's mean, so the images show relative rates.
    """
    background = np.asarray(imager.background[...])
    simulator = build_simulator(imager.probe)
    usual = (expected_curves(simulator, sample_maps(imager, 128)) - simulator.background).mean(0)
    size = np.einsum("wcl,cl->wc", excess - background, usual) / (usual**2).sum(1)
    return np.asarray(background + (size / np.nanmean(size))[..., None] * usual)


def check_probe(imager: Imager, probe: ProbeSettings) -> None:
    """Refuse a probe that `imager` was not trained for, naming what differs."""
    faults = [_differences(known, probe) for known in (imager.nominal, imager.probe)]
    if all(faults):
        raise InputError(
            f"the model was trained for another {', '.join(faults[0])}; "
            "train one for this probe with +exp=padi probe=FILE"
        )


def _differences(known: ProbeSettings, given: ProbeSettings) -> list[str]:
    def describe(probe: ProbeSettings) -> dict[str, Any]:
        medium, field = probe.medium, probe.field
        layers = [layer.model_dump() for layer in medium.stack]
        return {
            "wavelength": probe.wavelength,
            "medium.refractive_index": medium.refractive_index,
            "medium.back": medium.back == "mirror",
            **{f"medium.{name}": [layer[name] for layer in layers] for name in layers[0]},
            "source": probe.source,
            "detectors": probe.detectors,
            "spad.frame_period": probe.spad.frame_period,
            "spad.window": min(probe.spad.window, known.spad.window),
            "field.shape": field.shape,
            "field.pixel": field.pixel,
            "field.centre": field.centre or probe.source,
            "field.efficiency": field.efficiency,
        }

    names = []
    for (name, ours), theirs in zip(describe(known).items(), describe(given).values(), strict=True):
        if name == "medium.diffusion" and None in theirs:
            continue
        a, b = np.array(ours, float), np.array(theirs, float)
        margin = 2e-5 if name in ("source", "detectors", "field.centre") else 2e-3 * np.abs(a)
        if a.shape != b.shape or not np.all(np.abs(a - b) <= margin):
            names.append(name)
    return names
