"""Raw SPAD frames on disk: .npy, HDF5 and packed PF32 files, read block by block."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusjax.dcs.correlator import Gap
from fusjax.errors import InputError
from fusjax.io.arrays import map_array
from fusjax.io.probe import SpadSettings

MAX_PIXELS = 2**20
MAX_GAP = 2**26
FOOTER_BYTES = 16
_BLOCK_COUNTS = 2**20


@dataclass(frozen=True)
class Recording:
    """`frames` stored frames of `shape`. Each call of `blocks` reads them from the start."""

    frames: int
    shape: tuple[int, ...]
    blocks: Callable[[], Iterator[np.ndarray | Gap]]
    notes: tuple[str, ...] = ()


def open_frames(path: str | Path, spad: SpadSettings | None = None) -> Recording:
    """Open (time, row, column) counts in .npy or HDF5; any other suffix means packed frames."""
    path, spad = Path(path), spad or SpadSettings()
    with path.open("rb") as file:
        if not file.read(1):
            raise InputError(f"{path}: is empty; record or copy it again")
    if path.suffix.lower() == ".npy":
        return _open_npy(path)
    if path.suffix.lower() in (".h5", ".hdf5", ".hdf", ".nc"):
        return _open_hdf5(path, spad.dataset)
    return _open_packed(path, spad)


def unpack_pf32(
    raw: np.ndarray, bit_depth: int = 4, shape: tuple[int, int] = (32, 32)
) -> np.ndarray:
    """Counts from (frame, byte) records, ignoring any footer. The high nibble comes first."""
    data = raw[:, : math.prod(shape) * bit_depth // 8]
    if bit_depth == 4:
        # One multiplication copies the low nibble to the top of a little-endian pair of bytes.
        pairs = np.multiply(data, np.uint16(0x1001), dtype=np.uint16)
        pairs >>= 4
        return pairs.view(np.uint8).reshape(-1, *shape)
    return data.view(f"<u{bit_depth // 8}").reshape(-1, *shape)


def frame_counters(footers: np.ndarray) -> np.ndarray:
    """The camera's 32-bit frame counter in each of (frame, byte) footers."""
    return footers[:, 4:8].copy().view("<u4")[:, 0]


def _block_length(path: Path, array: Any) -> int:
    """Check an array of frames, and say how many to read at a time."""
    if array.ndim != 3 or array.dtype.kind not in "buif" or not math.prod(array.shape):
        raise InputError(
            f"{path}: holds {array.dtype} of shape {array.shape}; "
            "store counts as (time, row, column)"
        )
    if (pixels := math.prod(array.shape[1:])) > MAX_PIXELS:
        raise InputError(
            f"{path}: frames of shape {array.shape[1:]} are over {MAX_PIXELS} pixels; "
            "store counts as (time, row, column), or crop them"
        )
    return 4 * _BLOCK_COUNTS // pixels


def _open_npy(path: Path) -> Recording:
    array = map_array(path)
    length, frames = _block_length(path, array), len(array)

    def blocks() -> Iterator[np.ndarray]:
        # Each block has its own mapping, so that pages already read are released.
        for first in range(0, frames, length):
            yield map_array(path)[first : first + length]

    return Recording(frames, array.shape[1:], blocks)


def _open_hdf5(path: Path, name: str | None) -> Recording:
    import h5py

    found: dict[str, Any] = {}
    try:
        with h5py.File(path) as file:
            file.visititems(
                lambda key, item: found.update({key: item} if getattr(item, "ndim", 0) == 3 else {})
            )
            chosen = [key for key in found if name is None or key == name.strip("/")]
            if len(chosen) != 1:
                raise InputError(
                    f"{path}: its 3-D datasets are {', '.join(found) or 'none'}; "
                    "name the one with the frames as spad.dataset"
                )
            if chosen == ["g2"]:
                raise InputError(f"{path}: holds g2 curves; give raw frames")
            data = found[chosen[0]]
            length, shape, chunk = _block_length(path, data), data.shape, (data.chunks or [1])[0]
    except (OSError, RuntimeError, KeyError):
        raise InputError(f"{path}: not a whole HDF5 file; record or copy it again") from None
    if chunk <= 64 * length:  # Whole chunks, so that none is decompressed twice.
        length = math.ceil(length / chunk) * chunk

    def blocks() -> Iterator[np.ndarray]:
        try:
            with h5py.File(path) as file:
                data: Any = file[chosen[0]]
                for first in range(0, shape[0], length):
                    yield data[first : first + length]
        except OSError:
            raise InputError("some frames cannot be read; record or copy it again") from None

    return Recording(shape[0], shape[1:], blocks)


def _open_packed(path: Path, spad: SpadSettings) -> Recording:
    pixels, footer = math.prod(spad.shape), spad.footer_bytes
    size, half_byte = divmod(pixels * spad.bit_depth, 8)
    if half_byte or pixels > MAX_PIXELS:
        raise InputError(f"{path}: spad.shape must be whole bytes, and {MAX_PIXELS} pixels at most")
    stored = max(path.stat().st_size - spad.header_bytes, 0)
    if footer is None:
        record = size + FOOTER_BYTES
        first = np.fromfile(
            path, np.uint8, min(stored // record, 64) * record, "", spad.header_bytes
        )
        steps = np.diff(frame_counters(first.reshape(-1, record)[:, size:]))
        footer = FOOTER_BYTES if 4 * np.sum(steps == 1) > len(steps) else 0
    frames, spare = divmod(stored, size + footer)
    # Frame counters prove the layout; without them, spare bytes may mean that it is wrong.
    if not frames or (spare and footer < 8):
        raise InputError(
            f"{path}: {stored} bytes are not whole packed frames of {size + footer}; check spad's "
            "shape, bit_depth, header_bytes and footer_bytes, or give a .npy or .h5 file"
        )
    notes = (f"The file ends {spare} bytes into a frame, which is left out.",) if spare else ()
    blocks = functools.partial(_packed_blocks, path, spad, size, footer, frames)
    return Recording(frames, spad.shape, blocks, notes)


def _packed_blocks(
    path: Path, spad: SpadSettings, size: int, footer: int, frames: int
) -> Iterator[np.ndarray | Gap]:
    length, previous = max(1, _BLOCK_COUNTS // (size + footer)), None
    with path.open("rb") as file:
        file.seek(spad.header_bytes)
        for first in range(0, frames, length):
            count = min(length, frames - first)
            raw = np.fromfile(file, np.uint8, count * (size + footer)).reshape(count, -1)
            block, done = unpack_pf32(raw, spad.bit_depth, spad.shape), 0
            if footer >= 8:
                counters = frame_counters(raw[:, size:])
                before = counters[:1] - np.uint32(1) if previous is None else previous
                missing = np.diff(counters, prepend=before) - np.uint32(1)  # Wraps, as they do.
                previous = counters[-1:]
                for index in np.flatnonzero(missing).tolist():
                    if missing[index] > MAX_GAP:
                        raise InputError(
                            f"the frame counter repeats or jumps at frame {first + index}; "
                            "check spad's header_bytes and footer_bytes, or split the file there"
                        )
                    yield from (block[done:index], Gap(int(missing[index])))
                    done = index
            yield block[done:]
