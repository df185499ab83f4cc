"""A recording of SPAD frames and a probe's settings, to the dataset in g2.nc."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr
from tqdm import tqdm

from fusjax.dcs.correlator import Gap, Stream, correlate
from fusjax.dcs.pixels import PixelState, calibrate_lookup, check_lookup
from fusjax.errors import InputError, naming
from fusjax.io.arrays import map_array
from fusjax.io.curves import g2_dataset
from fusjax.io.frames import Recording, open_frames
from fusjax.io.probe import ProbeSettings

MAX_VALUES = 2**29
_CALIBRATION_FRAMES = 100_000


def correlate_file(path: str | Path, probe: ProbeSettings) -> xr.Dataset:
    """Correlate a file of frames, as `fusjax correlate` does.

    Without `spad.lookup` the pixel table is calibrated from the first frames. The attribute
    `lookup` then reads "calibrated", and channels are in the reading order of their spots.
    """
    recording, spad = open_frames(path, probe.spad), probe.spad
    lookup = load_lookup(probe, recording.shape)
    with naming(path):
        _check_size(recording.frames // _step(probe), probe)
        if lookup is None:
            lookup = calibrate_lookup(_mean_image(recording), len(probe.detectors))
        curves = correlate_stream(_with_progress(recording), lookup, probe)
    origin = "calibrated" if spad.lookup is None else "given"
    return curves.assign_attrs(lookup=origin, notes=" ".join(recording.notes))


def correlate_stream(stream: Stream, lookup: np.ndarray, probe: ProbeSettings) -> xr.Dataset:
    """Correlate (time, row, column) blocks and `Gap`s, with `probe.spad`'s windows and lags."""
    spad, tally, table = probe.spad, _Tally(), check_lookup(lookup)
    lags = spad.lag_frames
    dead, hot, rows = np.zeros(table.shape), np.zeros(table.shape), []
    for window in correlate(
        tally.watch(stream), table, window=spad.frames, lags=lags, step=_step(probe)
    ):
        _check_size(len(rows), probe)
        if 2 * window.dropped <= spad.frames:
            dead += window.states == PixelState.DEAD
            hot += window.states == PixelState.HOT
        g2 = window.g2.astype(np.float32)
        rows.append((window.start, g2, window.counts, window.pixels, window.dropped))
    if not rows:
        raise InputError(
            f"{tally.frames + tally.dropped} frames are fewer than the {spad.frames} of one "
            "window; shorten spad.window, and store frames as (time, row, column)"
        )
    start, g2, counts, pixels, dropped = map(np.array, zip(*rows, strict=True))
    if not np.isfinite(g2).any():
        raise InputError("no pixel in the lookup table has usable counts; check light and table")
    period, by_channel, image = spad.frame_period, ("time", "channel"), ("row", "column")
    exposure = pixels * (spad.frames - dropped[:, None]) * period
    curves = g2_dataset(g2, time=start * period, lag=lags * period, exposure=exposure)
    extras = {
        "counts": (by_channel, counts),
        "pixels": (by_channel, pixels),
        "dropped_frames": ("time", dropped),
        "lookup": (image, np.atleast_2d(table)),
        "dead": (image, np.atleast_2d(dead / len(rows))),
        "hot": (image, np.atleast_2d(hot / len(rows))),
    }
    return curves.assign({name: (*v, {"units": "1"}) for name, v in extras.items()}).assign_attrs(
        frame_period=period,
        window=spad.frames * period,
        duration=(tally.frames + tally.dropped) * period,
        frames=tally.frames,
        dropped_frames=tally.dropped,
        leftover_frames=tally.frames + tally.dropped - int(start[-1]) - spad.frames,
    )


@dataclasses.dataclass
class _Tally:
    frames: int = 0
    dropped: int = 0

    def watch(self, stream: Stream) -> Stream:
        for block in stream:
            if isinstance(block, Gap):
                self.dropped += block.frames
            else:
                self.frames += len(block)
            yield block


def _step(probe: ProbeSettings) -> int:
    spad = probe.spad
    return spad.frames if spad.step is None else max(1, round(spad.step / spad.frame_period))


def _check_size(windows: int, probe: ProbeSettings) -> None:
    if windows * len(probe.detectors) * len(probe.spad.lag_frames) > MAX_VALUES:
        raise InputError(
            f"the curves would take over {MAX_VALUES >> 28} GB; "
            "lengthen spad.step, set spad.spacing to log, or split the recording"
        )


def load_lookup(probe: ProbeSettings, shape: tuple[int, ...]) -> np.ndarray | None:
    """The pixel table that `spad.lookup` names, if any, checked against frames of `shape`."""
    if (path := probe.spad.lookup) is None:
        return None
    table, detectors = map_array(path), len(probe.detectors)
    if table.shape not in (shape, (np.prod(shape),)):
        raise InputError(
            f"{path}: the lookup table is {table.shape}, but the frames are {shape}; "
            "give one channel number per pixel, and store frames as (time, row, column)"
        )
    with naming(path):
        table = check_lookup(table).reshape(shape)
    if detectors not in (1, table.max() + 1):
        raise InputError(
            f"{path}: has channels up to {table.max()}, but the probe has {detectors} detectors; "
            "number them from 0, with -1 for unused pixels"
        )
    return table


def _mean_image(recording: Recording) -> np.ndarray:
    total, frames = np.zeros(recording.shape), 0
    for block in recording.blocks():
        if not isinstance(block, Gap):
            total += block.sum(axis=0, dtype=np.float32)
            frames += len(block)
        if frames >= _CALIBRATION_FRAMES:
            break
    return total / frames


def _with_progress(recording: Recording) -> Iterator[np.ndarray | Gap]:
    with tqdm(
        None,
        "correlating",
        recording.frames,
        False,
        unit=" frames",
        unit_scale=True,
        delay=2,
        mininterval=1,
    ) as bar:
        for block in recording.blocks():
            bar.update(0 if isinstance(block, Gap) else len(block))
            yield block
