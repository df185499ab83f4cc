"""What a map can be compared with: an earlier map, a simulated beam or a hydrophone scan."""

from pathlib import Path

import numpy as np
import xarray as xr

from fusjax.errors import InputError, naming
from fusjax.io.hydrophone import load_variables, on_axes, scan_waveforms
from fusjax.io.results import in_si, load_result
from fusjax.qa.scans import project_scan


def load_map(path: str | Path) -> xr.Dataset:
    """Read map.nc: `p_rms`, and any `p_rms_std`, over ascending x and z, in SI."""
    stored = load_result(path, ["p_rms", "x", "z"])
    with naming(path):
        if "drive" in stored.dims:
            raise InputError("is a simulated beam; give the map first and the beam second")
        return _plane(stored, "map")


def load_reference(
    path: str | Path, *, drive: int | None = None, length_unit: str = "m", pressure_unit: str = "Pa"
) -> xr.Dataset:
    """Like `load_map`, with the attribute `kind` set to "map", "beam" or "scan".

    `drive` picks one of a beam's drives, from 0. The units are a scan's, where it states none.
    """
    stored = load_variables(path)
    with naming(path):
        if "p_rms" in stored and "drive" in stored.p_rms.dims:
            beam = _plane(stored.isel(drive=_choose(stored, drive)), "beam")
            return beam.sel(z=slice(stored.attrs.get("near_field"), None)).assign_attrs(heading=0)
        if drive is not None:
            raise InputError("is not a simulated beam, so it has no drives; leave out --drive")
        if "p_rms" in stored:
            return _plane(stored, "map")
        waves = scan_waveforms(stored, length_unit=length_unit, pressure_unit=pressure_unit)
        return project_scan(waves).assign_attrs(kind="scan", heading=0)


def _choose(beam: xr.Dataset, drive: int | None) -> int:
    """Never the drive that fits best, which would hide a loss of output."""
    count = beam.sizes["drive"]
    if drive in range(count) or (drive is None and count == 1):
        return drive or 0
    choices = f"0 to {count - 1}"
    if "source_pressure" in beam:
        pressures = beam.source_pressure.values[:20] / 1e3
        choices = ", ".join(
            f"{n} ({kilopascals:.4g} kPa)" for n, kilopascals in enumerate(pressures)
        )
    raise InputError(f"say which drive was mapped, with --drive: {choices}")


def _plane(stored: xr.Dataset, kind: str) -> xr.Dataset:
    fields = {}
    for name in [name for name in ("p_rms", "p_rms_std") if name in stored]:
        if set(stored[name].dims) != {"x", "z"} or not {"x", "z"} <= set(stored.coords):
            raise InputError(f"{name} must lie on coordinates x and z, in a NetCDF file")
        values = in_si(stored[name], "Pa m")
        if np.isinf(values).any():
            raise InputError(f"{name} holds infinities; mask such points with NaN")
        field = xr.DataArray(values, dims=stored[name].dims).transpose("x", "z")
        fields[name] = on_axes(field, {axis: in_si(stored[axis], "m") for axis in ("x", "z")})
    return xr.Dataset(fields, attrs=stored.attrs | {"kind": kind})
