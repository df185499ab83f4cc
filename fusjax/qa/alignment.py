"""Finding where one picture of a beam lies in another."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import optimize

from fusjax.interpolation import cubic_weights
from fusjax.qa.metrics import sample_map


class Pose(NamedTuple):
    """Where a beam's frame lies in a map: its origin [m], and its `heading` [rad] from +z towards
    +x. `side` is −1 for the mirror image.
    """

    x: float
    z: float
    heading: float
    side: int = 1

    def place(self, across: np.ndarray, along: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The map's x and z of points in this frame."""
        point = np.exp(1j * self.heading) * (along + 1j * self.side * across)
        return self.x + point.imag, self.z + point.real

    def offset(self, other: "Pose") -> tuple[float, float]:
        """Another frame's origin, across and along this one."""
        point = np.exp(-1j * self.heading) * complex(other.z - self.z, other.x - self.x)
        return self.side * point.imag, point.real

    def read(
        self, values: xr.DataArray, across: np.ndarray, along: np.ndarray, *, cubic: bool = False
    ) -> np.ndarray:
        """A map (x, z) on a grid in this frame; NaN where it is masked or ends.

        `cubic` is slower, but keeps the peak and width of a coarsely sampled focus.
        """
        points = self.place(across[:, None], along)
        linear = sample_map(values, *points)
        if not cubic:
            return linear
        taps = []
        for at, axis in zip(points, (values.x.values, values.z.values), strict=True):
            index, part = np.divmod(np.interp(at, axis, np.arange(len(axis))), 1)
            near = [np.clip(index.astype(int) + n, 0, len(axis) - 1) for n in range(-1, 3)]
            taps.append(list(zip(near, cubic_weights(part), strict=True)))
        grid = values.transpose("x", "z").values
        smooth = sum(u * v * grid[i, j] for i, u in taps[0] for j, v in taps[1])
        return np.where(np.isnan(linear + smooth), linear, smooth)


def align(
    values: xr.DataArray,
    start: Pose,
    expected: np.ndarray,
    axes: list[np.ndarray],
    size: np.ndarray,
    heading: float | None = None,
) -> Pose:
    """The pose at which `values` has the shape of `expected` on `axes`, whatever its gain.

    It may have any heading, and lies within half of `size` (across, along) of `start`. Giving the
    likely `heading` rules out mirror images.
    """
    stride = max(1, len(axes[1]) // 60)
    target, across, along = expected[::2, ::stride], axes[0][::2], axes[1][::stride]

    def misfit(pose: Pose) -> np.ndarray:
        seen = pose.read(values, across, along)
        both = np.isfinite(seen + target)
        a, b = (np.where(both, part, 0).ravel() for part in (seen, target))
        return a / (np.sqrt(np.sum(a * a)) or 1) - b / (np.sqrt(np.sum(b * b)) or 1)

    def refine(first: Pose) -> tuple[float, Pose]:
        def moved(step: np.ndarray) -> Pose:
            x, z = first.place(*step[:2] * size)
            return Pose(float(x), float(z), first.heading + 0.3 * step[2], first.side)

        fit = optimize.least_squares(
            lambda step: misfit(moved(step)),
            np.zeros(3),
            bounds=(-0.5, 0.5),
            ftol=1e-4,
            max_nfev=20,
        )
        return fit.cost, moved(fit.x)

    turns = [start._replace(heading=start.heading + n * np.pi / 24) for n in range(24)]
    best = min(turns, key=lambda pose: np.sum(misfit(pose) ** 2))
    halves = round((best.heading - (heading or 0)) / np.pi)
    # A beam is nearly symmetric, so a less likely way round has to fit clearly better.
    odds = {(1, 0): 1, (1, 1): 1.3}
    if heading is None:
        odds = {(1, 0): 1, (1, 1): 1, (-1, 0): 1.3, (-1, 1): 1.3}
    fits = []
    for (side, flip), handicap in odds.items():
        cost, pose = refine(
            best._replace(heading=best.heading + (flip - halves) * np.pi, side=side)
        )
        fits.append(((cost + 1e-5) * handicap, pose))
    return min(fits)[1]
