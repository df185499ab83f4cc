"""The PaDI protocol: show a pattern, record one window, correlate it, and keep its label."""

import contextlib
import tempfile
import time
import typing
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from fusjax.errors import InputError
from fusjax.io.arrays import map_array
from fusjax.io.frames import FOOTER_BYTES
from fusjax.io.probe import ProbeSettings
from fusjax.io.recordings import correlate_file, load_lookup
from fusjax.io.results import load_result, save_result
from fusjax.padi.imaging import image_dataset
from fusjax.padi.simulator import field_grid
from fusjax.padi.targets import Family, draw_targets
from hardware.bench_settings import BenchSettings
from hardware.dmd import Vialux
from hardware.manifest import Manifest
from hardware.protocols import Bench
from hardware.pumps import NewEra
from hardware.spad import PF32, SHAPE

MAX_WINDOW_BYTES = 2**31


def load_patterns(bench: BenchSettings, probe: ProbeSettings) -> np.ndarray | None:
    """The rates (window, x, y) [Hz] that `bench.patterns` names, checked against the DMD."""
    if bench.dmd is None or bench.patterns is None:
        return None
    families, field = typing.get_args(Family), probe.field
    if bench.patterns in families:
        family = typing.cast(Family, bench.patterns)
        rates = draw_targets(family, bench.count, seed=bench.seed, grid=field_grid(probe))
    elif bench.patterns.lower().endswith(".npy"):
        rates = map_array(bench.patterns)[: bench.count]
    else:
        raise InputError(f"patterns: use a .npy file, or one of {', '.join(families)}")
    fastest = 1 / bench.dmd.picture_time
    if rates.shape != (bench.count, *field.shape) or rates.dtype.kind not in "uif":
        raise InputError(
            f"{bench.patterns}: holds {rates.dtype} of shape {rates.shape}; "
            f"store rates in Hz as {(bench.count, *field.shape)}"
        )
    if not np.all((rates >= 0) & (rates <= fastest)):
        raise InputError(
            f"{bench.patterns}: rates must be from 0 to 1 / dmd.picture_time, {fastest:.0f} Hz"
        )
    return np.ascontiguousarray(rates, np.float32)


@contextlib.contextmanager
def connect_bench(
    bench: BenchSettings, probe: ProbeSettings, *, spad_api: Any = None, dmd_driver: Any = None
) -> Iterator[Bench]:
    """Open the instruments that `bench` names. The pumps are the first to be stopped."""
    with ExitStack() as stack:
        sensor = stack.enter_context(PF32(bench.spad, probe.spad, spad_api))
        mirrors = flow = None
        if bench.dmd is not None:
            mirrors = stack.enter_context(Vialux(bench.dmd, probe.field.pixel, dmd_driver))
        if bench.pumps:
            flow = stack.enter_context(NewEra(bench.pumps))
        yield Bench(sensor, mirrors, flow)


def record(
    bench: BenchSettings,
    probe: ProbeSettings,
    folder: str | Path,
    connection: AbstractContextManager[Bench],
    *,
    simulated: bool = False,
) -> xr.Dataset:
    """Record the windows that `folder` lacks, then join them all as `folder`/g2.nc.

    `connection` is usually `connect_bench(bench, probe)`. With patterns, the result has their
    `rate` (time, x, y), and is a training set.
    """
    spad, folder, rates = probe.spad, Path(folder), load_patterns(bench, probe)
    if spad.shape != SHAPE or spad.frames * np.prod(SHAPE) * spad.bit_depth > 8 * MAX_WINDOW_BYTES:
        raise InputError(
            f"the PF32's frames are {SHAPE}, and a window may take {MAX_WINDOW_BYTES >> 30} GB; "
            "check the probe's spad.shape and spad.window"
        )
    lookup = load_lookup(probe, SHAPE)
    if lookup is None and rates is not None and not simulated:
        raise InputError("the probe has no spad.lookup, so fibres cannot be told apart; add it")
    plan = probe.model_dump(mode="json", exclude={"spad": {"lookup"}}) | {
        "lookup": None if lookup is None else zlib.crc32(lookup.tobytes()),
        "patterns": None if rates is None else zlib.crc32(rates.data),
        "pumps": [pump.model_dump(include={"rate", "direction"}) for pump in bench.pumps],
        "count": bench.count,
        "simulated": simulated,
    }
    manifest = Manifest(folder, plan)
    if (folder / "g2.nc").exists():
        raise InputError(f"{folder}: already holds this whole run; choose a new folder")

    layout = {"header_bytes": 0, "footer_bytes": FOOTER_BYTES * bench.spad.footers, "step": None}
    packed = probe.model_copy(update={"spad": spad.model_copy(update=layout)})
    if missing := [number for number in range(bench.count) if number not in manifest.done]:
        with connection as rig:
            manifest.begin([folder / "windows"])
            if rig.flow:
                rig.flow.start()
            for number in tqdm(missing, unit="window", disable=None):
                if rig.mirrors and rates is not None:
                    rig.mirrors.show(rates[number])
                started = time.time()
                raw = rig.sensor.record(spad.frames)
                if rig.flow:
                    rig.flow.check()
                file = folder / "windows" / f"{number:05d}.nc"
                save_result(_correlate(raw, packed, file), file, "g2", probe)
                manifest.add(number, file, started=started)

    entries = [manifest.done[number] for number in range(bench.count)]
    result = _join([load_result(folder / entry["file"]) for entry in entries])
    times = np.array([entry["started"] for entry in entries])
    result = result.assign_coords(time=("time", times - times.min(), {"units": "s"}))
    if rates is not None:
        result["rate"] = image_dataset(probe, rates, result.time).rate
    # Simulated fibres do lie in the reading order that calibration gives them.
    result = result.sortby("time").assign_attrs({"lookup": "simulated"} if simulated else {})
    save_result(result, folder / "g2.nc", "g2", probe)
    return result


def _correlate(raw: np.ndarray, probe: ProbeSettings, file: Path) -> xr.Dataset:
    """Read the frames as `fusjax correlate` would, so that dropped ones are treated alike."""
    with tempfile.TemporaryDirectory() as scratch:
        frames = Path(scratch, "frames.bin")
        raw.tofile(frames)
        try:
            return correlate_file(frames, probe).isel(time=[0])
        except InputError as error:
            raise InputError(str(error).replace(str(frames), f"window {file.stem}")) from None


def _join(windows: list[xr.Dataset]) -> xr.Dataset:
    result = xr.concat(windows, "time", data_vars="minimal", coords="minimal", compat="override")
    for name in ("dead", "hot"):
        result[name] = result[name].copy(data=np.mean([part[name] for part in windows], axis=0))
    totals = ("frames", "dropped_frames", "leftover_frames", "duration")
    return result.assign_attrs({name: sum(part.attrs[name] for part in windows) for name in totals})
