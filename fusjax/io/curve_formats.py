"""One g2 measurement from an ALV .ASC, correlator.com .sin or CSV file."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusjax.errors import InputError
from fusjax.io.settings import unit_factor
from fusjax.io.tables import parse_table, read_lines, to_number

_LAG_NAME = re.compile(r"lag|tau|τ|delay", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[]\s*([^()\[\]]{1,20}?)\s*[)\]]")
_TRAILING_UNIT = re.compile(
    r"(?:^|[\s_/.-])([mµμun\ufffd]?s(?:ecs?)?|(?:milli|micro|nano)?seconds?|frames?)$",
    re.IGNORECASE,
)


class Measurement(NamedTuple):
    """Curves at `lag` [s], NaN where unused. Times are in seconds, and NaN where not stated."""

    lag: np.ndarray
    g2: np.ndarray  # (channel, lag)
    duration: float = np.nan
    time_of_day: float = np.nan


def read_alv(path: Path) -> Measurement:
    """ALV-5000, 6000 and 7004 files hold lags in ms and g2 − 1."""
    lines = read_lines(path)
    if "alv" not in "".join(lines[:5]).lower():
        raise InputError(f"{path}: does not begin like an ALV file; name plain tables .csv")
    values = _section(path, lines, r'"?correlation\b', r'"?(count rate|standarddev)|"[a-z]')
    duration = _stated(lines, r"floatdur \[ms\]") / 1e3
    duration = duration if duration > 0 else _stated(lines, r"duration \[s\]")
    clock = re.search(
        r"^time\s*:\W*(\d\d?)[:.](\d\d)[:.](\d\d)\s*([ap]m)?", "\n".join(lines[:10]), re.I | re.M
    )
    time_of_day = np.nan
    if clock:
        hour = int(clock[1]) % 12 + 12 * (clock[4].lower() == "pm") if clock[4] else int(clock[1])
        time_of_day = 3600 * hour + 60 * int(clock[2]) + int(clock[3])
    values[:, 1:][:, np.all(values[:, 1:] == 0, axis=0)] = np.nan  # Inputs that are not in use.
    lag, g2 = _ordered(path, values[:, 0] * 1e-3, values[:, 1:].T + 1)
    one_run = not _stated(lines, "runs") > 1
    return Measurement(lag, g2, duration if one_run and duration > 0 else np.nan, time_of_day)


def read_sin(path: Path) -> Measurement:
    """correlator.com files, in a named or an integer mode, hold lags in s and g2."""
    lines = read_lines(path)
    values = _section(path, lines, r"\[correlationfunction\]", r"\[")
    duration = _stated(lines, "duration")
    return Measurement(
        *_ordered(path, values[:, 0], values[:, 1:].T), duration if duration > 0 else np.nan
    )


def read_csv(path: Path) -> Measurement:
    """A lag column, in seconds unless its heading names a unit, then g2 or g2 − 1 per channel."""
    headings, values = parse_table(read_lines(path), path)
    headings = [row for row in headings if sum(map(bool, row)) > 1 or row is headings[-1]][-2:]
    names = [" ".join(cells).strip() for cells in zip(*headings, strict=True)]
    names = names or [""] * values.shape[1]
    if any(re.match(r"\|?g_?1\s*(\||\(t|\(τ|$)", name, re.I) for name in names) and not any(
        re.match(r"g_?2", name, re.I) for name in names
    ):
        raise InputError(f"{path}: its headings say g1; give g2 = 1 + β g1²")
    column = next((i for i, name in enumerate(names) if _LAG_NAME.match(name.lstrip("# "))), 0)
    counting = np.all(np.diff(values, axis=0) == 1, axis=0)  # Row numbers are no channel.
    others = [i for i in range(len(names)) if i != column and not counting[i]]
    unit = _BRACKETED.search(names[column]) or _TRAILING_UNIT.search(names[column])
    try:
        factor = unit_factor(unit[1].lower(), "s") if unit else 1.0
    except ValueError:
        raise InputError(
            f"{path}: the lag column, {names[column]!r:.60}, has no unit of time that can be read; "
            "write (s), (ms) or (us)"
        ) from None
    lag, g2 = _ordered(path, values[:, column] * factor, values[:, others].T)
    if not unit and not like_seconds(lag):
        raise InputError(
            f"{path}: lags from {lag[0]:g} to {lag[-1]:g} do not look like seconds; "
            "head the first column with its unit, as in 'lag (ms)'"
        )
    late = g2[:, len(lag) // 2 :]
    level = np.median(late[np.isfinite(late)]) if np.isfinite(late).any() else 1
    return Measurement(lag, g2 + (level < 0.8))


def like_seconds(lag: np.ndarray) -> bool:
    """Whether ascending lags of no stated unit can be taken for seconds."""
    return bool(lag[lag > 0][0] < 5e-4 and lag[-1] <= 1e3)


def _section(path: Path, lines: list[str], opening: str, closing: str) -> np.ndarray:
    """The numbers between a line that matches `opening` and the next that matches `closing`."""
    marks = [(n, line.strip()) for n, line in enumerate(lines) if not line.lstrip()[:1].isdigit()]
    start = next((n for n, line in marks if re.match(opening, line, re.I)), None)
    if start is None:
        raise InputError(f"{path}: has no correlation section; it is truncated or of another kind")
    stop = next((n for n, line in marks if n > start and re.match(closing, line, re.I)), None)
    if stop is None:
        raise InputError(f"{path}: truncated within its correlation section; copy it again")
    return parse_table(lines[start + 1 : stop], path, start + 2).values


def _stated(lines: list[str], key: str) -> float:
    match = re.search(rf"^\s*{key}\s*[:=](.*)", "\n".join(lines[:100]), re.I | re.M)
    value = to_number(match[1]) if match else None
    return value if value is not None and np.isfinite(value) else np.nan


def _ordered(path: Path, lag: np.ndarray, g2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort by lag, drop lag 0 with its shot noise, and blank the zeros that pad either end."""
    order = np.argsort(lag)
    if not np.all(np.isfinite(lag) & (lag >= 0)) or np.any(np.diff(lag[order]) == 0):
        raise InputError(f"{path}: lags are missing, negative or repeated; check the lag column")
    order = order[lag[order] > 0]
    if len(order) < 2 or not len(g2):
        raise InputError(f"{path}: holds no curve; give a lag column, then one for each channel")
    g2 = np.where(np.isfinite(g2), g2, np.nan)[:, order]
    live = np.abs(g2) > 0
    inside = (live.cumsum(axis=1) > 0) & (live[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    return lag[order], np.where(inside, g2, np.nan)
