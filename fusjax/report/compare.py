"""The report on a comparison."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from fusjax.qa.compare import SHIFTS, Check, Comparison
from fusjax.report.map import draw_map
from fusjax.report.page import Report, fix_layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LABELS = {
    "peak": "peak",
    "width": "width",
    "length": "length",
    "rms": "RMS difference",
    "across": "position across",
    "along": "position along",
}
_KINDS = {"map": "an earlier map", "beam": "a simulated beam", "scan": "a hydrophone scan"}


def _describe(name: str, check: Check) -> str:
    value, reference, change, tolerance = check
    scale, unit = (1e3, " mm") if name in SHIFTS else (100, "%")
    if np.isnan(change):
        text = "not measured"
    elif name == "rms":
        text = f"{change:.1%} of the peak beyond noise ({value:.0f} Pa m, noise {reference:.0f})"
    elif name == "peak":
        text = f"{100 * change:+z.1f}% ({value:.0f} against {reference:.0f} Pa m)"
    elif unit == "%":
        text = f"{100 * change:+z.1f}% ({1e3 * value:.2f} against {1e3 * reference:.2f} mm)"
    else:
        text = f"{1e3 * change:+z.2f} mm"
    if np.isinf(tolerance):
        return f"{text}; not judged"
    return f"{'pass' if check.passed else 'FAIL'}: {text}; tolerance {scale * tolerance:g}{unit}"


def _draw(aligned: xr.Dataset, figure: "Figure") -> None:
    figure.set_size_inches(9, 7)
    fix_layout(figure, left=0.09, right=0.95, bottom=0.08, top=0.96, wspace=0.35, hspace=0.5)
    panels = figure.subplot_mosaic("mr;dd;xz", height_ratios=(2, 3, 2.4))
    top = float(np.nanmax([aligned.p_rms, aligned.reference]))
    draw_map(panels["m"], aligned.p_rms, vmax=top)
    draw_map(panels["r"], aligned.reference, vmax=top)
    percent = 100 * aligned.difference / aligned.reference.max()
    reach = max(10.0, float(np.abs(percent).fillna(0).max()))
    draw_map(panels["d"], percent, "% of the peak", cmap="RdBu_r", vmin=-reach, vmax=reach)
    for key, title in zip("mrd", ("Map", "Reference", "Map − reference"), strict=True):
        panels[key].set_title(title)
    for axis, other, name in (("x", "z", "across"), ("z", "x", "along")):
        line = aligned.sel({other: 0}, method="nearest")
        panels[axis].plot(1e3 * line[axis], line.p_rms, label="map")
        panels[axis].plot(1e3 * line[axis], line.reference, "k--", label="reference")
        panels[axis].set(xlabel=f"{name} the beam (mm)", ylabel="Pa m", ylim=(0, None))
    panels["x"].legend(frameon=False)


def comparison_report(comparison: Comparison, reference: xr.Dataset) -> Report:
    """Each change against its tolerance, and the difference picture."""
    metrics = {_LABELS[name]: _describe(name, check) for name, check in comparison.checks.items()}
    about, notes = reference.attrs, [*comparison.faults, *comparison.notes]
    if np.isfinite(turn := np.degrees(comparison.turn)):
        metrics["turned by"] = f"{turn:+z.1f}°; not judged"
    if about.get("edge", 0) > 0.05:
        notes.append(
            f"At the ends of the scan's y axis the pressure is still {about['edge']:.0%} of its "
            "peak. The camera sees the whole beam, so a longer scan would be a fairer reference."
        )
    title = f"{'PASS' if comparison.passed else 'FAIL'}: the map against {_KINDS[about['kind']]}"
    caption = "Both in the frame of the reference's beam, grey where either is masked or ends"
    figures = {caption: partial(_draw, comparison.aligned)}
    return Report(title, metrics, figures, notes, comparison.passed)
