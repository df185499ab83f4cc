"""g2 curves as a dataset: g2.nc, and series of files from hardware correlators."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fusjax.errors import InputError, naming
from fusjax.io.curve_formats import like_seconds, read_alv, read_csv, read_sin
from fusjax.io.folders import natural_order
from fusjax.io.results import in_si, load_result

_READERS = {".asc": read_alv, ".sin": read_sin, ".csv": read_csv, ".tsv": read_csv}
_DAY = 86400


def g2_dataset(
    g2: ArrayLike, *, time: ArrayLike, lag: ArrayLike, exposure: ArrayLike | None = None
) -> xr.Dataset:
    """The content of g2.nc: `g2` (time, channel, lag), with each window's start and lags in s.

    `exposure` (time, channel) is seconds recorded times pixels averaged, for error bars.
    """
    g2 = np.asarray(g2, np.float32)
    curves = xr.Dataset(
        {"g2": (("time", "channel", "lag"), g2, {"units": "1"})},
        {
            "time": ("time", np.asarray(time, float), {"units": "s"}),
            "channel": ("channel", np.arange(g2.shape[1]), {"units": "1"}),
            "lag": ("lag", np.asarray(lag, float), {"units": "s"}),
        },
    )
    if exposure is not None:
        seconds = np.broadcast_to(np.asarray(exposure, float), g2.shape[:2])
        curves["exposure"] = ("time", "channel"), seconds, {"units": "s"}
    return curves


def load_g2(path: str | Path) -> xr.Dataset:
    """Read g2.nc, ours or another program's, with lags and times in seconds.

    A file that states no times gets its windows' numbers, with the units "1".
    """
    curves = load_result(path, ["g2", "lag"])
    if set(curves.g2.dims) != {"time", "channel", "lag"} or not curves.g2.size:
        raise InputError(f"{path}: g2 must be (time, channel, lag), and not empty")
    unit = "1" if "time" not in curves.coords or curves.time.attrs.get("units") == "1" else "s"
    with naming(path):
        curves["g2"] = curves.g2.copy(data=in_si(curves.g2.drop_attrs(), "1").astype(np.float32))
        lag, time = in_si(curves.lag, "s").astype(float), in_si(curves.time, unit).astype(float)
    if not (np.isfinite(lag).all() and lag[0] >= 0 and lag[-1] > 0 and np.all(np.diff(lag) > 0)):
        raise InputError(f"{path}: lags must ascend from one frame period; sort them")
    if "units" not in curves.lag.attrs and not like_seconds(lag):
        raise InputError(f"{path}: its lags do not look like seconds; give `lag` its `units`")
    if not np.isfinite(time).all():
        raise InputError(f"{path}: some times are missing; give each window's start")
    if "exposure" in curves and not set(curves.exposure.dims) <= {"time", "channel"}:
        raise InputError(f"{path}: exposure must be (time, channel); correct or remove it")
    axes = {"lag": ("lag", lag, {"units": "s"}), "time": ("time", time, {"units": unit})}
    return curves.assign_coords(axes).isel(lag=lag > 0).transpose("time", "channel", "lag", ...)


class _Part(NamedTuple):
    """The curves of one file. `number` is its place among all the files, skipped ones too."""

    path: Path
    number: int
    lag: np.ndarray
    g2: np.ndarray
    time: np.ndarray
    exposure: np.ndarray
    duration: float
    time_of_day: float = np.nan
    lookup: str = "given"
    unit: str = "s"


def load_curves(paths: str | Path | Iterable[str | Path]) -> tuple[xr.Dataset, list[str]]:
    """Join files, or folders in natural order of name, into one series like that of `load_g2`.

    Also gives a message for each file that was skipped: unreadable, or stopped before half the
    usual duration. Channels that hold nothing throughout are dropped from correlators' files.
    """
    files = list(_files([paths] if isinstance(paths, str | Path) else paths))
    parts, skipped = [], []
    for number, path in enumerate(files):
        try:
            parts.append(_read(path, number))
        except InputError as error:
            skipped.append(str(error))
    if not parts:
        raise InputError(skipped[0] if skipped else "no curves; name at least one file")
    timed = [part for part in parts if part.duration > 0 and not _is_netcdf(part.path)]
    usual = np.median([part.duration for part in timed]) if len(timed) > 1 else 0
    for part in timed:
        if part.duration < usual / 2:
            skipped.append(f"{part.path}: truncated, after {part.duration:g} s of {usual:g} s")
            parts = [other for other in parts if other is not part]
    fullest = max(parts, key=lambda part: len(part.lag))
    for part in parts:
        same_lags = np.allclose(part.lag, fullest.lag[: len(part.lag)], rtol=1e-3, atol=0)
        if not same_lags or part.g2.shape[1] != fullest.g2.shape[1]:
            raise InputError(
                f"{part.path}: its lags or channels differ from those of {fullest.path.name}; "
                "fit them separately"
            )
    ends = [[(0, 0), (0, 0), (0, len(fullest.lag) - len(part.lag))] for part in parts]
    g2 = [
        np.pad(part.g2, end, constant_values=np.nan) for part, end in zip(parts, ends, strict=True)
    ]
    time, unit = _times(parts)
    exposure = np.concatenate([part.exposure for part in parts])
    curves = g2_dataset(np.concatenate(g2), time=time, lag=fullest.lag, exposure=exposure)
    curves.time.attrs["units"] = unit
    curves = curves.assign_coords(file=("time", [p.path.name for p in parts for _ in p.time]))
    if _is_netcdf(fullest.path):
        lookup = "calibrated" if any(part.lookup == "calibrated" for part in parts) else "given"
        return curves.assign_attrs(frame_period=fullest.lag[0], lookup=lookup), skipped
    if fullest.path.suffix.lower() in (".asc", ".sin"):
        curves = curves.dropna("channel", how="all", subset=["g2"])
    return curves, skipped


def _is_netcdf(path: Path) -> bool:
    return path.suffix.lower() == ".nc"


def _files(paths: Iterable[str | Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        found = [
            file
            for file in path.iterdir()
            if file.is_file() and file.name[0] != "." and file.suffix.lower() in (*_READERS, ".nc")
        ]
        if not found:
            raise InputError(f"{path}: holds no .nc, .asc, .sin or .csv files; check the folder")
        yield from sorted(found, key=natural_order)


def _read(path: Path, number: int) -> _Part:
    if _is_netcdf(path):
        curves = load_g2(path)
        g2, time = curves.g2.to_numpy(), curves.time.to_numpy().astype(float)
        stated = curves.get("exposure", xr.DataArray(np.nan)).broadcast_like(curves.g2[..., 0])
        exposure, unit = stated.transpose("time", "channel").to_numpy(), curves.time.units
        length = time[-1] - time[0] + (time[-1] - time[-2] if len(time) > 1 else np.nan)
        duration = float(curves.attrs.get("duration", length if unit == "s" else np.nan))
        lag, lookup = curves.lag.to_numpy(), curves.attrs.get("lookup", "given")
        return _Part(path, number, lag, g2, time, exposure, duration, lookup=lookup, unit=unit)
    lag, g2, duration, clock = _READERS.get(path.suffix.lower(), read_csv)(path)
    if not np.isfinite(g2).any():
        raise InputError(f"{path}: every channel is empty; check the correlator's inputs")
    exposure = np.full((1, len(g2)), duration)
    return _Part(path, number, lag, g2[None], np.zeros(1), exposure, duration, clock)


def _times(parts: list[_Part]) -> tuple[np.ndarray, str]:
    """Seconds by the files' clocks, else by their durations; else the files' numbers."""
    if len(parts) == 1:
        return parts[0].time, parts[0].unit
    numbers = np.array([part.number for part in parts], float)
    steps = np.diff([part.time_of_day for part in parts]) % _DAY
    if np.all(steps < _DAY / 2) and steps.any():
        clock = np.append(0, np.cumsum(steps))
        # Clocks show whole seconds, so faster series are spread evenly.
        even = np.interp(numbers, numbers[[0, -1]], clock[[0, -1]])
        return (clock if steps.all() else even), "s"
    starts = np.append(0, np.cumsum(np.diff(numbers) * [part.duration for part in parts[:-1]]))
    if np.isfinite(starts).all():
        shifted = [start + p.time - p.time[0] for start, p in zip(starts, parts, strict=True)]
        return np.concatenate(shifted), "s"
    return np.concatenate([p.number + np.arange(len(p.time)) / len(p.time) for p in parts]), "1"
