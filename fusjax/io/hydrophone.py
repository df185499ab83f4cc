"""Hydrophone scans: synchronised waveforms on an x, y, z grid, in NetCDF, .npz or .mat files."""

import itertools
import math
import zipfile
from pathlib import Path

import numpy as np
import xarray as xr

from fusjax.errors import InputError
from fusjax.io.results import MAX_BYTES, in_si, load_result

AXES = ("x", "y", "z", "time")
_ALIASES = {"t": "time", "fs": "sample_rate", "sampling_rate": "sample_rate", "p": "pressure"}
_LAYOUT = "store pressure (x, y, z, time) with vectors x, y, z and time"


def load_variables(path: str | Path) -> xr.Dataset:
    """The numbers in a NetCDF, .npz or .mat file. Those of the last two have unnamed axes."""
    path = Path(path)
    with path.open("rb") as file:
        classic = file.read(3) == b"CDF"
    reader = {".npz": _read_npz, ".mat": _read_mat}.get(path.suffix.lower())
    if reader is None and not classic:
        return load_result(path)
    try:
        if reader is None:
            _check_size(path, path.stat().st_size)
            return xr.load_dataset(path, engine="scipy", decode_times=False, decode_timedelta=False)
        arrays = reader(path)
    except (InputError, MemoryError):
        raise
    except Exception:  # Each format has its own errors, and damage finds others.
        raise InputError(
            f"{path}: not a whole {path.suffix} file of plain arrays; save it again"
        ) from None
    return xr.Dataset(
        {
            name: ([f"{name} {axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
            if array.dtype.kind in "uifc"
        }
    )


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path}: holds over {MAX_BYTES >> 30} GB; keep fewer cycles of each pulse"
        )


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path) as file:
        return dict(file)


def _read_mat(path: Path) -> dict[str, np.ndarray]:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):  # Version 7.3, which stores the axes in reverse.
        with h5py.File(path) as file:
            stored = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            _check_size(path, sum(item.nbytes for item in stored.values()))
            return {name: np.transpose(item[()]) for name, item in stored.items()}
    _check_size(path, sum(4 * math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)))
    return {name: np.asarray(item) for name, item in scipy.io.loadmat(path).items()}


def on_axes(field: xr.DataArray, axes: dict[str, np.ndarray]) -> xr.DataArray:
    """`field` with these SI coordinates, put in ascending order."""
    for name, values in axes.items():
        if not (np.isfinite(values).all() and len(np.unique(values)) == len(values) > 1):
            raise InputError(f"{name} must hold two or more different, finite values")
        if np.ptp(values) >= 1:
            remedy = "seconds" if name == "time" else "metres, or give --length-unit"
            raise InputError(f"{name} spans {np.ptp(values):g}; store it in {remedy}")
        unit = {"units": "s" if name == "time" else "m"}
        field = field.assign_coords({name: (name, values.astype(float), unit)})
        if np.any(np.diff(values) < 0):
            field = field.sortby(name)
    return field


def scan_waveforms(
    stored: xr.Dataset, *, length_unit: str = "m", pressure_unit: str = "Pa"
) -> xr.DataArray:
    """The pressure (x, y, z, time) among `load_variables`, in SI on ascending axes.

    The units apply where the file states none. `sample_rate` or `dt` may stand for `time`.
    """

    def plain(name: object) -> str:
        return _ALIASES.get(str(name).lower(), str(name).lower())

    named = {plain(name): stored[name] for name in stored.variables}
    fields = [name for name, item in named.items() if item.ndim == 4]
    if "pressure" not in fields and len(fields) != 1:
        raise InputError(f"holds no p_rms and no one 4-D array of waveforms; {_LAYOUT}")
    waves = named["pressure" if "pressure" in fields else fields[0]]
    scalars = {plain(name): value for name, value in stored.attrs.items()} | named
    clock = next((name for name in ("dt", "sample_rate") if name in scalars), "")
    if missing := [a for a in AXES if a not in named and not (a == "time" and clock)]:
        raise InputError(f"has no {', '.join(missing)}; {_LAYOUT}")
    axes = {
        axis: in_si(named[axis], *(["s"] if axis == "time" else ["m", length_unit])).ravel()
        for axis in AXES
        if axis in named
    }

    # Axes go by their names; failing that, in the stated order, or in the only one that fits.
    dims = tuple(map(plain, waves.dims))
    fits = [
        order
        for order in ([dims] if set(dims) == set(AXES) else itertools.permutations(AXES))
        if all(waves.shape[order.index(axis)] == len(values) for axis, values in axes.items())
    ]
    if AXES not in fits and len(fits) != 1:
        sizes = ", ".join(f"{axis} {len(values)}" for axis, values in axes.items())
        raise InputError(f"the waveforms are {waves.shape}, but the axes are {sizes}; {_LAYOUT}")
    pressure = xr.DataArray(in_si(waves, "Pa", pressure_unit), dims=fits[0], name="pressure")
    if "time" not in axes:
        given = xr.DataArray(scalars[clock], name=clock)
        step = in_si(given, "s") if clock == "dt" else 1 / in_si(given, "Hz")
        axes["time"] = np.arange(pressure.sizes["time"]) * step.ravel()[0].astype(float)
    if np.fmax.reduce(pressure.values, axis=None) < 100:
        raise InputError(
            "the pressure never reaches 100 Pa; store pascals, or give --pressure-unit"
        )
    return on_axes(pressure, axes).transpose(*AXES)
