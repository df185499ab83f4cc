"""Reports on g2 curves and on the flow fitted to them."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from fusjax.report.page import Report, fix_layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def correlation_report(curves: xr.Dataset) -> Report:
    """Describe the result of `correlate_file`."""
    facts, unmeasured = curves.attrs, int(curves.g2.isnull().all("lag").sum())
    notes = [facts["notes"]] if facts["notes"] else []
    if facts["lookup"] == "calibrated" and curves.sizes["channel"] > 1:
        notes.append(
            "The pixel table was calibrated from the frames. Channels are numbered in the reading "
            "order of their spots, which may not be the order of the probe's detectors."
        )
    if facts["dropped_frames"]:
        notes.append(
            f"The camera dropped {facts['dropped_frames']} frames; their pairs are left out."
        )
    if unmeasured:
        notes.append(
            f"{unmeasured} curves are NaN: no good pixel, or over half the frames dropped."
        )
    metrics = {
        "windows": curves.sizes["time"],
        "channels": curves.sizes["channel"],
        "lags": curves.sizes["lag"],
        "frames": facts["frames"],
        "dropped frames": facts["dropped_frames"],
        "frames after the last window": facts["leftover_frames"],
        "dead pixels": int((curves.dead > 0).sum()),
        "hot pixels": int((curves.hot > 0).sum()),
        "counts per pixel and frame": float(curves.counts.mean()),
    }
    caption = "g2 averaged over the windows, and each channel's pixels (× dead, + hot)"
    return Report("Correlation", metrics, {caption: partial(_draw_curves, curves)}, notes)


def flow_report(flow: xr.Dataset, skipped: Sequence[str] = ()) -> Report:
    """Describe the result of `fit_curves`, and the files that `load_curves` skipped."""
    notes = [f"Skipped {message}" for message in skipped]
    if unfitted := int(flow.bfi.isnull().sum()):
        notes.append(f"{unfitted} curves show no measurable decay; their values are NaN.")
    if flow.attrs["exposure"] == "inferred":
        notes.append("No exposure is stated, so error bars rest on the residuals; see --exposure.")
    if not 1e-15 < (bfi := float(flow.bfi.median())) < 1e-10:
        notes.append("This flow index is unusual for tissue; check the lags' unit and the probe.")
    metrics = {
        "times": flow.sizes["time"],
        "channels": flow.sizes["channel"],
        "skipped files": len(skipped),
        "median flow index (m²/s)": bfi,
        "its median error (%)": 100 * float((flow.bfi_std / flow.bfi).median()),
        "median β": float(flow.beta.median()),
        "median γ (1/s)": float(flow.gamma.median()),
    }
    figures = {
        "Fitted values of each channel, with one standard error": partial(_draw_flow, flow),
        "A curve of median flow index, and its fit": partial(_draw_fit, flow),
    }
    return Report("Blood flow", metrics, figures, notes)


def _draw_flow(flow: xr.Dataset, figure: "Figure") -> None:
    figure.set_figheight(6)
    fix_layout(figure, left=0.11, right=0.88, bottom=0.09, top=0.95)
    panels = figure.subplots(3, sharex=True, height_ratios=(2, 1, 1))
    labels = {"bfi": "flow index (m²/s)", "beta": "β", "gamma": "γ (1/s)"}
    shown = flow.isel(channel=slice(16), time=slice(None, None, 1 + flow.sizes["time"] // 5000))
    time = shown.time.to_numpy()
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        values, errors = shown[name].to_numpy().T, shown[f"{name}_std"].to_numpy().T
        for channel, value, error in zip(shown.channel.to_numpy(), values, errors, strict=True):
            if len(time) < 30:
                axes.errorbar(time, value, error, marker=".", linewidth=0.8, label=channel)
            else:
                axes.plot(time, value, linewidth=0.8, label=channel)
                axes.fill_between(time, value - error, value + error, alpha=0.15)
        axes.set(ylabel=label)
    figure.legend(*panels[0].get_legend_handles_labels(), title="channel", loc="upper right")
    panels[-1].set(xlabel="time (s)" if flow.time.units == "s" else "file or window number")


def _draw_fit(flow: xr.Dataset, figure: "Figure") -> None:
    fix_layout(figure, left=0.11, right=0.88, bottom=0.14, top=0.97)
    axes = figure.subplots()
    axes.semilogx(flow.lag, flow.example_g2, ".", label="measured")
    axes.semilogx(flow.lag, flow.example_fit, label="fitted model")
    height = float(flow.example_fit.max()) - 1
    axes.set(xlabel="lag (s)", ylabel="g2", ylim=(1 - 0.3 * height, 1 + 1.6 * height))
    axes.legend()


def _draw_curves(curves: xr.Dataset, figure: "Figure") -> None:
    from matplotlib import colormaps

    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    colours, lookup = colormaps["tab20"], curves.lookup.to_numpy()
    for channel, curve in enumerate(curves.g2.mean("time").to_numpy()[:100]):
        left.semilogx(curves.lag, curve, color=colours(channel % 20), linewidth=1)
        if np.any(lookup == channel):
            row, column = np.argwhere(lookup == channel).mean(axis=0)
            right.text(column, row, str(channel), ha="center", va="center")
    left.set(xlabel="lag (s)", ylabel="g2")
    right.imshow(np.ma.masked_where(lookup < 0, lookup % 20), cmap=colours, vmin=-0.5, vmax=19.5)
    for name, marker in (("dead", "x"), ("hot", "+")):
        right.scatter(*np.nonzero(curves[name].to_numpy())[::-1], marker=marker, color="black")
    right.set(xlabel="column", ylabel="row")
