"""List a camera's folder: one file a shot, in the order they were taken."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from fusjax.errors import InputError
from fusjax.io.photographs import FORMATS

MAX_PHOTOGRAPHS = 20_000
_SUBFOLDER = re.compile(r"photos|dcim|\d{3}[a-z_]\w{4}", re.IGNORECASE)


def list_photographs(folder: str | Path) -> tuple[list[Path], list[str]]:
    """The photographs in `folder`, and notes on the files that are left out or missing.

    `photos/` and a memory card's `DCIM/100CANON` folders are looked into. Hidden files are
    ignored. Only one format is used, RAW if it covers at least half of the shots.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the photographs.")
    by_format = defaultdict(list)
    for path in _visible_files(folder):
        by_format[FORMATS.get(path.suffix.lower())].append(path)
    by_format.pop(None, None)
    if not by_format:
        raise InputError(
            f"{folder} holds no photographs. Give the folder of RAW (CR2, CR3, NEF, ARW, DNG),"
            " TIFF, PNG or JPEG files."
        )
    kind = max(by_format, key=lambda k: (len(by_format[k]) * (2 if k == "RAW" else 1), k != "JPEG"))
    paths = by_format.pop(kind)
    if len(paths) > MAX_PHOTOGRAPHS:
        raise InputError(
            f"{folder} holds {len(paths)} photographs, over the limit of {MAX_PHOTOGRAPHS}."
            " Keep one map's photographs in each folder."
        )
    stems = {path.stem.casefold() for path in paths}
    others = [path for group in by_format.values() for path in group]
    notes = [
        f"{path.name} is skipped: the photographs in use are {kind} files."
        for path in sorted(others)
        if path.stem.casefold() not in stems
    ]
    paths, missing = _in_capture_order(paths)
    return paths, notes + [f"{name} is missing from the numbered files." for name in missing]


def _visible_files(folder: Path) -> list[Path]:
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    inner = [path for path in entries if _SUBFOLDER.fullmatch(path.name) and path.is_dir()]
    files = [path for path in entries if not path.is_dir()]
    return files + [path for child in inner for path in _visible_files(child)]


def natural_order(path: Path) -> list[tuple[int, str]]:
    """A sorting key that takes numbers as numbers, and ignores letter case and the suffix."""
    parts = re.findall(r"(\d+)|(\D+)", str(path.with_suffix("")).casefold())
    return [(int(digits or -1), text) for digits, text in parts]


def _in_capture_order(paths: list[Path]) -> tuple[list[Path], list[str]]:
    """Sort numbers as numbers, let a four-digit counter wrap, and name the counts skipped."""
    paths = sorted(paths, key=natural_order)
    series = defaultdict(list)
    for path in paths:
        if match := re.fullmatch(r"(\D*)(\d+)", path.stem):
            series[match[1].casefold()].append((int(match[2]), path, match))
    counted = sorted(max(series.values(), key=len, default=[]), key=lambda item: item[0])
    if 2 * len(counted) <= len(paths) or len({item[0] for item in counted}) < len(counted):
        return paths, []
    if counted[-1][0] <= 9999 and len(counted) > 1:
        gaps = [after[0] - before[0] for before, after in pairwise(counted)]
        if max(gaps) > 5000:
            start = gaps.index(max(gaps)) + 1
            counted = counted[start:] + counted[:start]
    missing = []
    for (before, path, match), (after, _, _) in pairwise(counted):
        after += 9999 * (after < before)
        if after - before <= 9:  # A longer jump is a pause, not a loss.
            width = len(match[2])
            counts = [
                (count - 1) % 9999 + 1 if before < 1e4 else count
                for count in range(before + 1, after)
            ]
            missing += [f"{match[1]}{count:0{width}d}{path.suffix}" for count in counts]
    ordered = dict.fromkeys([item[1] for item in counted] + paths)
    return list(ordered), missing
