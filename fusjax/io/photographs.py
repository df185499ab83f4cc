"""Decode a RAW, TIFF, PNG or JPEG file to the linear light on its green pixels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Real

from fusjax.errors import InputError
from fusjax.io.tones import from_srgb, is_srgb

RAW_SUFFIXES = (".cr2", ".cr3", ".nef", ".nrw", ".arw", ".dng", ".orf", ".rw2", ".pef", ".raf")
FORMATS = dict.fromkeys(RAW_SUFFIXES, "RAW") | {
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
}
MAX_PIXELS = 160_000_000
_BAYER = [[True, False, False, True], [False, True, True, False]]
_CORRECTIONS = ("ActiveArea", "LinearizationTable", "BlackLevelDeltaH", "BlackLevelDeltaV")


@dataclass(frozen=True)
class Photograph:
    """Pixels as the file stores them, whatever its orientation tag says.

    Attributes:
        pixels: Proportional to light, once `black` is subtracted.
        black: The level of no light.
        white: The level at which the file says that pixels clip, if there is one.
        green: For a Bayer mosaic, `(row + column) % 2` at the green sites, which alone are read.
        srgb: Whether the file held sRGB values, which have been linearised.
    """

    pixels: Real[np.ndarray, "rows columns"]
    black: float = 0.0
    white: float | None = None
    green: int | None = None
    srgb: bool = False


def read_photograph(path: str | Path, *, srgb: bool | None = None) -> Photograph:
    """Decode one file. RAW files keep their mosaic.

    `srgb` says whether whole-number pixels follow the sRGB curve. By default a JPEG's do, and a
    TIFF's or PNG's are judged by their noise.
    """
    path = Path(path)
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"{path.name} is not a photograph. Use a RAW, TIFF, PNG or JPEG file.")
    try:
        if kind == "RAW":
            return _map_plain_dng(path) or _read_raw(path)
        pixels = _read_tiff(path) if kind == "TIFF" else _read_picture(path)
        return _develop(pixels, True if srgb is None and kind == "JPEG" else srgb)
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path.name} may not be read. Change its permissions.") from error
    except Exception as error:  # Each decoder has its own errors, and damage finds others.
        raise InputError(
            f"{path.name} is truncated, damaged or not a {kind} file. Copy it again."
        ) from error


def _check_size(path: Path, rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise InputError(
            f"{path.name} has {rows} × {columns} pixels, over the limit of"
            f" {MAX_PIXELS // 10**6} megapixels. Crop it."
        )


def _map_plain_dng(path: Path) -> Photograph | None:
    """An uncompressed Bayer DNG needs no decoding: its pixels are used where they lie on disk."""
    if path.suffix.lower() != ".dng":
        return None
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        pattern, black, white = map(page.tags.get, ("CFAPattern", "BlackLevel", "WhiteLevel"))
        if not (pattern and black and white and page.is_memmappable and page.dtype == np.uint16):
            return None
        greens = [colour == 1 for colour in pattern.value]
        plain = (
            type(black.value) is type(white.value) is int
            and file.byteorder == "<"
            and page.ndim == 2
        )
        if not plain or greens not in _BAYER or any(name in page.tags for name in _CORRECTIONS):
            return None
        _check_size(path, *page.shape)
        pixels = np.memmap(path, "<u2", "r", page.dataoffsets[0], page.shape)
        return Photograph(np.asarray(pixels), black.value, white.value, _BAYER.index(greens))


def _read_raw(path: Path) -> Photograph:
    import rawpy

    # Never closed by hand: the pixels point into `raw`, and keep it alive while they are in use.
    raw = rawpy.imread(str(path))
    _check_size(path, raw.sizes.raw_height, raw.sizes.raw_width)
    pixels, black, white = raw.raw_image_visible, raw.black_level_per_channel, raw.white_level
    if pixels.ndim == 3:
        return Photograph(pixels[..., min(1, raw.num_colors - 1)].copy(), black[1], white)
    if raw.num_colors == 1:
        return Photograph(pixels, black[0], white)
    top, left = raw.sizes.top_margin, raw.sizes.left_margin
    colours = np.array([[raw.raw_color(top + i, left + j) for j in range(6)] for i in range(6)])
    is_green = np.frombuffer(raw.color_desc, "S1")[colours] == b"G"
    green = int(is_green[0, 1])
    if np.any(is_green != (np.indices((6, 6)).sum(axis=0) % 2 == green)):
        raise InputError(f"{path.name} is not a Bayer mosaic. Convert it to a linear TIFF.")
    return Photograph(pixels, float(np.take(black, colours[is_green]).mean()), white, green)


def _read_tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        _check_size(path, page.imagelength, page.imagewidth)
        return np.moveaxis(page.asarray(), (page.axes.index("Y"), page.axes.index("X")), (0, 1))


def _read_picture(path: Path) -> np.ndarray:
    from PIL import Image

    with Image.open(path) as image:
        _check_size(path, image.height, image.width)
        if image.format == "PNG":  # Pillow keeps only 8 bits of 16-bit colour.
            import imagecodecs

            return imagecodecs.png_decode(path.read_bytes())
        return np.asarray(image if image.mode == "L" else image.convert("RGB").getchannel("G"))


def _develop(pixels: np.ndarray, srgb: bool | None) -> Photograph:
    if pixels.ndim == 3:
        pixels = np.ascontiguousarray(pixels[..., 1 if pixels.shape[2] > 2 else 0])
    if pixels.dtype not in (np.uint8, np.uint16):
        return Photograph(pixels.astype(np.float32), white=np.inf)
    if is_srgb(pixels) if srgb is None else srgb:
        return Photograph(from_srgb(pixels), white=1.0, srgb=True)
    return Photograph(pixels, white=np.iinfo(pixels.dtype).max)
