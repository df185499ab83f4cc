"""The report on a simulated beam."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from fusjax.report.page import Report, fix_layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS = {
    "source pressure [kPa]": ("source_pressure", 1e3),
    "acoustic power [W]": ("source_power", 1),
    "p+ [MPa]": ("p_max", 1e6),
    "p− [MPa]": ("p_min", 1e6),
    "z of p− [mm]": ("z_of_p_min", 1e-3),
    "peak intensity [W/cm²]": ("peak_intensity", 1e4),
    "mechanical index, free field": ("mechanical_index", 1),
    "mechanical index, derated": ("derated_mechanical_index", 1),
    "−6 dB width [mm]": ("lateral_width", 1e-3),
    "−6 dB length [mm]": ("axial_width", 1e-3),
    "peak projected RMS [Pa m]": ("peak_p_rms", 1),
    "error of p+ [%]": ("p_max_error", 0.01),
    "error of p− [%]": ("p_min_error", 0.01),
    "power imbalance [%]": ("power_imbalance", 0.01),
    "harmonics kept": ("harmonics_kept", 1),
}
_LISTED = 8


def beam_report(beams: xr.Dataset) -> Report:
    """Figures for up to eight of the drives, and pictures of the strongest."""
    count = beams.sizes["drive"]
    listed = np.linspace(0, count - 1, min(count, _LISTED)).round().astype(int)
    metrics = {row: beams[name].values[listed] / unit for row, (name, unit) in _ROWS.items()}
    strongest = beams.isel(drive=int(beams.source_pressure.values.argmax()))
    drive = f"{float(strongest.source_pressure) / 1e3:.4g} kPa"
    figures = {
        f"On the axis, at a drive of {drive}. The grey near field is approximate.": _axis,
        f"Intensity in the plane y = 0, and the RMS pressure projected along y, at {drive}.": _maps,
    }
    figures = {caption: partial(draw, strongest) for caption, draw in figures.items()}
    if count > 1:
        figures["Peak pressures against the drive, with error estimates."] = partial(_sweep, beams)
    notes = ["Simulated. Pressures are the peaks on the axis; errors are numerical estimates."]
    if beams.mechanical_index.isnull().any():
        notes.append("The beam peaks off the axis, so its true peaks are higher than these.")
    if count > _LISTED:
        notes.append(f"{_LISTED} of {count} drives are listed; the file holds them all.")
    if (shocked := beams.shocked.values > 0).any():
        notes.append(
            f"Shocks form at {beams.source_pressure.values[shocked].min() / 1e3:.4g} kPa and up. "
            f"There p+ is known to {100 * beams.p_max_error.values[shocked].max():.2g}%."
        )
    return Report("Ultrasound beam", metrics, figures, notes)


def _axis(beam: xr.Dataset, figure: "Figure") -> None:
    fix_layout(figure, left=0.08, right=0.98, bottom=0.13, top=0.92, wspace=0.15)
    axial, wave = figure.subplots(1, 2, width_ratios=[3, 2])
    z = beam.z.values * 1e3
    axial.plot(z, beam.axial_p_max.values / 1e6, "C3", label="p+")
    axial.plot(z, beam.axial_p_min.values / 1e6, "C0", label="p−")
    for index, style in enumerate(("-", "--", ":")):
        amplitude = beam.axial_harmonics.values[:, index] / 1e6
        axial.plot(z, amplitude, style, color="0.3", linewidth=1, label=f"harmonic {index + 1}")
    axial.axvspan(0, beam.attrs["near_field"] * 1e3, color="0.92")
    axial.set(xlabel="z [mm]", ylabel="pressure [MPa]", xlim=(0, z[-1]))
    axial.legend(loc="upper left")
    wave.plot(beam.time.values * 1e6, beam.waveform.values / 1e6, "k")
    wave.set(xlabel="time [µs]", title="waveform where p+ peaks")


def _maps(beam: xr.Dataset, figure: "Figure") -> None:
    from matplotlib.colors import PowerNorm

    fix_layout(figure, left=0.08, right=0.95, bottom=0.13, top=0.97, wspace=0.35)
    z, x = beam.z.values * 1e3, beam.x.values * 1e3
    shown = (("intensity", 1e4, "W/cm²", 0.3), ("p_rms", 1, "Pa m", 1))
    for axes, (name, unit, label, gamma) in zip(figure.subplots(1, 2), shown, strict=True):
        image = axes.pcolormesh(z, x, beam[name].values / unit, norm=PowerNorm(gamma, 0))
        axes.set(xlabel="z [mm]", ylabel="x [mm]")
        figure.colorbar(image, label=label)


def _sweep(beams: xr.Dataset, figure: "Figure") -> None:
    axes, order = figure.subplots(), beams.source_pressure.values.argsort()
    drive = beams.source_pressure.values[order] / 1e3
    for name, label, colour in (("p_max", "p+", "C3"), ("p_min", "|p−|", "C0")):
        peak, error = np.abs(beams[name].values[order]) / 1e6, beams[f"{name}_error"].values[order]
        axes.errorbar(drive, peak, peak * error, fmt=".-", color=colour, label=label)
    axes.set(xlabel="source pressure [kPa]", ylabel="peak pressure [MPa]")
    axes.legend()
