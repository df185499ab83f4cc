"""Result files: NetCDF-4 in SI, stamped with their kind, format version and settings."""

import contextlib
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pydantic
import xarray as xr

from fusjax import __version__
from fusjax.errors import InputError
from fusjax.io.files import replacing
from fusjax.io.settings import to_yaml, unit_factor

FORMAT_VERSION = 1
MAX_BYTES = 4 * 2**30
# Another program may use these names for something else.
_NUMBERS = "format_version heading resolution detected near_field window duration frame_period"


def save_result(
    result: xr.Dataset,
    path: str | Path,
    kind: str,
    settings: pydantic.BaseModel | Mapping[str, Any],
) -> None:
    """Write `result` as a file of `kind` ("beam", "map", ...). Every number needs `units`."""
    for name, variable in result.variables.items():
        if variable.dtype.kind == "c" or (
            variable.dtype.kind == "f" and "units" not in variable.attrs
        ):
            raise ValueError(f"{name} must be real and have units")
    stamped = result.assign_attrs(
        kind=kind,
        format_version=FORMAT_VERSION,
        fusjax_version=__version__,
        settings=to_yaml(settings),
    )
    # HDF5 can crash the process when the disk fills under it, so it writes to memory.
    content = stamped.to_netcdf(engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(content)


def load_result(path: str | Path, variables: Iterable[str] = ()) -> xr.Dataset:
    """Read a NetCDF-4 file whole. It must hold `variables`; other programs' files are welcome."""
    with Path(path).open("rb") as file:
        try:
            with h5py.File(file) as root:  # h5netcdf prints a traceback if these are damaged.
                dict(root.attrs)
            with xr.open_dataset(
                file, engine="h5netcdf", decode_times=False, decode_timedelta=False
            ) as stored:
                result = stored.load() if stored.nbytes <= MAX_BYTES else None
        except (OSError, ValueError, KeyError, RuntimeError, TypeError):
            raise InputError(
                f"{path}: not a whole NetCDF-4 file; check the name, or make the file again"
            ) from None
    if result is None:
        raise InputError(f"{path}: holds over {MAX_BYTES >> 30} GB of data; split it")
    for name in _NUMBERS.split():
        if not isinstance(result.attrs.get(name, 0), Real):
            del result.attrs[name]
    if result.attrs.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer fusjax; upgrade to read it")
    if missing := [name for name in variables if name not in result.variables]:
        kind = (
            f"a {result.attrs['kind']} file" if "kind" in result.attrs else "another kind of file"
        )
        raise InputError(f"{path}: has no {', '.join(missing)}; it is {kind}")
    return result


def stored_kind(path: Path) -> str | None:
    """The kind of result in a file, or None if fusjax did not write it."""
    with contextlib.suppress(OSError), h5py.File(path) as file:
        return str(file.attrs.get("kind")) if "fusjax_version" in file.attrs else None


def in_si(variable: xr.DataArray, unit: str, assumed: str | None = None) -> np.ndarray:
    """Values in `unit`, from the variable's own `units` or else from `assumed`."""
    if variable.dtype.kind not in "uif":
        raise InputError(f"{variable.name} must hold real numbers, not {variable.dtype}")
    try:
        written = str(variable.attrs.get("units", assumed or unit)).partition(" since ")[0]
        factor = unit_factor(written, unit)
    except ValueError as error:
        raise InputError(f"{variable.name}: {error}") from None
    values = variable.values.astype(np.result_type(variable.dtype, np.float32), copy=False)
    return values if factor == 1 else values * factor
