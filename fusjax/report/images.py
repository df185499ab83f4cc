"""Reports, galleries and animations of PaDI images."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from fusjax.io.files import replacing
from fusjax.padi.imaging import ORDINARY
from fusjax.report.page import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS, _MOST_FRAMES, _COLOURS = 8, 1000, "inferno"


def draw_gallery(rows: Mapping[str, np.ndarray], figure: "Figure", titles: object = ()) -> None:
    """The first few (map, x, y) of each named row, on one scale in kHz; x points down."""
    count = min(_COLUMNS, *map(len, rows.values()))
    shown = np.stack([np.asarray(maps[:count]) for maps in rows.values()]) / 1e3
    height, width = shown.shape[2] + 2, shown.shape[3] + 2
    framed = np.pad(shown, ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=np.nan)
    figure.set_size_inches(10, 0.5 + len(rows) * min(1.6, 7.6 * height / (count * width)))
    axes = figure.subplots()
    image = axes.imshow(
        np.block([list(row) for row in framed]), _COLOURS, vmin=0, vmax=_top(shown * 1e3) / 1e3
    )
    axes.set_yticks((np.arange(len(rows)) + 0.5) * height, list(rows))
    labels = list(np.atleast_1d(np.asarray(titles)))[:count]
    axes.set_xticks((np.arange(len(labels)) + 0.5) * width, labels)
    axes.tick_params(length=0)
    axes.set_facecolor("0.6")
    figure.colorbar(image, ax=axes, label="rate (kHz)", pad=0.01)


def _moment(time: float, images: xr.Dataset) -> str:
    return f"{time:.2f} s" if images.time.units == "s" else f"window {time:g}"


def _top(rate: np.ndarray) -> float:
    """The top of the colour scale [Hz]; its floor keeps a blank image looking blank."""
    return max(5e3, float(np.nanmax(rate)))


def images_report(images: xr.Dataset) -> Report:
    """For the content of an images.nc."""
    novelty, masked = images.novelty.to_numpy(), images.rate.isnull().all(("x", "y")).to_numpy()
    notes = ["A window holds about ten independent numbers; finer detail is the network's prior."]
    if masked.any():
        notes.append(f"{masked.sum()} windows are masked: incomplete, or unlike the training data.")
    if np.median(novelty[~masked]) > ORDINARY:
        notes.append(
            "The curves differ from the training data, so rate_std is widened; calibrate with "
            "--baseline, or adapt the model with +exp=finetune task=padi."
        )
    metrics = {
        "windows": len(masked),
        "masked windows": int(masked.sum()),
        "mean rate (Hz)": float(images.rate.mean()),
        "peak rate (Hz)": float(images.rate.max()),
        "mean rate_std (Hz)": float(images.rate_std.mean()),
        "median novelty": float(np.median(novelty[~masked])),
    }
    usable = np.flatnonzero(~masked)
    some = images.isel(
        time=np.unique(usable[np.linspace(0, len(usable) - 1, _COLUMNS).astype(int)])
    )
    rows = {"rate": some.rate.to_numpy(), "rate_std": some.rate_std.to_numpy()}
    size = " × ".join(f"{1e3 * float(np.ptp(images[a].values)):.1f}" for a in "xy")
    figures = {
        f"Images of {size} mm; x points down and y to the right": partial(
            draw_gallery, rows, titles=[_moment(time, images) for time in some.time.values]
        ),
        "Each window's mean rate, and its distance from the training data": partial(_draw, images),
    }
    return Report("PaDI images", metrics, figures, notes)


def _draw(images: xr.Dataset, figure: "Figure") -> None:
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(images.time, images.rate.mean(("x", "y")) / 1e3, ".-")
    top.axhline(0, color="0.6")
    top.set_ylabel("mean rate (kHz)")
    bottom.plot(images.time, images.novelty, ".-")
    bottom.axhline(ORDINARY, color="0.6")
    bottom.set(
        xlabel="time (s)" if images.time.units == "s" else "window",
        ylabel="novelty",
        ylim=(0, None),
    )


def save_animation(images: xr.Dataset, path: str | Path) -> None:
    """A GIF of `rate` beside `rate_std` at the recorded pace, thinned to at most 1,000 frames."""
    from matplotlib import colormaps
    from PIL import Image, ImageDraw

    images = images.isel(time=slice(None, None, -(-images.sizes["time"] // _MOST_FRAMES)))
    rate, time = images.rate.to_numpy(), images.time.to_numpy()
    top, zoom, grey, white = _top(rate), max(1, 256 // rate.shape[2]), 254, 255
    palette = [*colormaps[_COLOURS](np.linspace(0, 1, grey), bytes=True)[:, :3].flat]
    pair = np.concatenate([rate, np.full_like(rate[..., :1], np.nan), images.rate_std], axis=-1)
    levels = np.nan_to_num(np.clip(pair / top, 0, 1) * (grey - 1), nan=grey).astype(np.uint8)
    frames = []
    for moment, level in zip(time, levels, strict=True):
        pixels = np.pad(level.repeat(zoom, 0).repeat(zoom, 1), ((16, 8), (0, 0)))
        pixels[-8:] = np.linspace(0, grey - 1, pixels.shape[1])
        frame = Image.fromarray(pixels)
        frame.putpalette(palette + [153] * 3 + [255] * 3)
        caption = f"{_moment(moment, images)}    rate | rate_std    0 to {top / 1e3:.1f} kHz"
        ImageDraw.Draw(frame).text((4, 2), caption, white)
        frames.append(frame)
    pace = np.clip(1e3 * np.median(np.diff(time)), 20, 2000) if len(time) > 1 else 1000
    with replacing(path) as draft:
        frames[0].save(
            draft,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=pace,
            loop=0,
            optimize=False,
        )
