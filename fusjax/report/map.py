"""The report on a pressure map."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from fusjax.qa.metrics import Focus, measure_focus, profiles
from fusjax.report.page import Report, fix_layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_map(axes: "Axes", values: xr.DataArray, label: str | None = "Pa m", **style: Any) -> None:
    """Show a map over (x, z) in millimetres, as the photographs lie. Masked points are grey."""
    x, z = values.x.values * 1e3, values.z.values * 1e3
    dx, dz = (x[1] - x[0]) / 2, (z[1] - z[0]) / 2
    extent = (z[0] - dz, z[-1] + dz, x[-1] + dx, x[0] - dx)
    style = {"cmap": "inferno", "vmin": 0, "interpolation_stage": "data"} | style
    image = axes.imshow(values.transpose("x", "z").values, extent=extent, **style)
    axes.set(xlabel="z (mm)", ylabel="x (mm)", facecolor="0.6")
    if label is not None:
        axes.figure.colorbar(image, ax=axes, label=label, shrink=0.8)


def _draw(result: xr.Dataset, focus: Focus, figure: "Figure") -> None:
    if np.isnan(focus.peak):
        draw_map(figure.subplots(), result.p_rms, "RMS projected pressure (Pa m)")
        return
    fix_layout(figure)
    figure.set_size_inches(9, 7)
    draw_map(
        figure.add_axes((0.09, 0.46, 0.93, 0.52)), result.p_rms, "RMS projected pressure (Pa m)"
    )
    distance, *lines = profiles(result.p_rms, focus)
    errors = profiles(result.p_rms_std, focus)[1:]
    spans = 5 * focus.width, 2 * focus.length
    for left, name, line, error, span in zip(
        (0.09, 0.57), ("across", "along"), lines, errors, spans, strict=True
    ):
        axes = figure.add_axes((left, 0.08, 0.4, 0.29))
        near = np.isfinite(line) & ~(np.abs(distance) > span)
        shown = slice(near.argmax(), len(near) - near[::-1].argmax())
        at, line, error = 1e3 * distance[shown], line[shown], 2 * error[shown]
        axes.fill_between(at, line - error, line + error, alpha=0.3, linewidth=0)
        axes.plot(at, line)
        axes.set(xlabel=f"{name} the beam (mm)", ylabel="Pa m", ylim=(0, None))


def map_report(result: xr.Dataset) -> Report:
    """The map, its profiles, its peak and widths, and what was masked."""
    focus, about = measure_focus(result), result.attrs
    notes = about.get("notes", "").splitlines()
    metrics: dict[str, Any] = {"beam detected": "yes" if about["detected"] else "no"}
    if focus.hidden:
        metrics |= {"peak (Pa m)": np.nan, "peak is at least (Pa m)": focus.highest}
        notes.append(
            "The focus is masked, at the map's edge, or narrower than the "
            f"{1e3 * about['resolution']:.2g} mm that this rig resolves, so its peak is not known. "
            "A larger f-number and more shifts resolve more."
        )
    elif about["detected"]:
        metrics |= {
            "peak (Pa m)": focus.peak,
            "its standard error (Pa m)": focus.peak_std,
            "at x, z (mm)": [round(1e3 * focus.x, 2), round(1e3 * focus.z, 2)],
            "half-peak width (mm)": round(1e3 * focus.width, 2),
            "half-peak length (mm)": round(1e3 * focus.length, 2),
            "axis from z (degrees)": round(float(np.degrees(focus.heading)), 1),
        }
    else:
        metrics["noise, RMS (Pa m)"] = float(np.sqrt(np.nanmean(result.p_rms.values**2)))
    metrics |= {name: about[name] for name in ("photographs", "shifts", "repeats", "dots")}
    metrics["masked dots"] = {k[7:]: n for k, n in about.items() if k.startswith("masked_")}
    caption = "The map, grey where masked, and profiles through the focus with two standard errors"
    return Report("Pressure map", metrics, {caption: partial(_draw, result, focus)}, notes)
