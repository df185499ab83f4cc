"""Simulated versions of the paper's video and of its flow phantom."""

import numpy as np
import xarray as xr

from fusjax.dcs.buried import Grid, voxel_correlation
from fusjax.dcs.diffusion import field_correlation
from fusjax.io.probe import ProbeSettings
from fusjax.padi.evaluation import as_curves
from fusjax.padi.simulator import add_noise, build_simulator, field_grid, measure_curves
from fusjax.padi.targets import Family, draw_targets

_SPEEDS, _RADIUS, _VOXEL = (2.7e-3, 8e-3), 1.5e-3, 0.75e-3


def pulsed_video(probe: ProbeSettings, targets: Family, *, seed: int = 0) -> xr.Dataset:
    """Ten windows' time, in which six maps each show for one window. Windows overlap by 2/3.

    `rate` is the mean of the maps over each window.
    """
    third = probe.changed(spad={"window": probe.spad.window / 3})
    maps = draw_targets(targets, 6, seed=seed + 1, grid=field_grid(probe))
    rate = maps.repeat(5, 0) * np.tile(np.array([0, 1, 1, 1, 0], np.float32), 6)[:, None, None]
    short = build_simulator(third)
    # Overlapping windows share noise. The bias is that of the whole window.
    bias = np.asarray(build_simulator(probe).background - short.background)
    parts = measure_curves(short, rate, seed) + bias, rate
    return as_curves(third, *((x[:-2] + x[1:-1] + x[2:]) / 3 for x in parts))


def flowing_tubes(
    probe: ProbeSettings, count: int, *, seed: int = 0
) -> tuple[xr.Dataset, xr.Dataset]:
    """Windows of two parallel 3 mm tubes that flow at 2.7 and 8 mm/s, and a baseline without flow.

    The medium is deepened by 3 mm to hold the tubes. `speed` (time, x, y) is the truth in m/s.
    """
    from scipy.interpolate import CubicSpline

    top, field, lags = probe.medium.thickness or 0, field_grid(probe), probe.spad.lag_times
    deeper = probe.changed(medium={"thickness": top + 2 * _RADIUS})
    simulator, physics = build_simulator(deeper), deeper.build()
    x, y = np.round(np.asarray(field.size) / _VOXEL).astype(int).tolist()
    voxels = Grid((x, y), pixel=_VOXEL, centre=field.centre)
    heights = np.arange(-_RADIUS + _VOXEL / 2, _RADIUS, _VOXEL)
    nodes = np.geomspace(lags[0], lags[-1], 10)
    spline = CubicSpline(np.log(nodes), np.eye(len(nodes)))(np.log(lags)).T
    still = np.asarray(field_correlation(physics, nodes)) ** 2

    def speeds(
        grid: Grid, heights: np.ndarray, normal: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        across = np.asarray(grid.points - grid.centre[None, None]) @ normal
        inside = [np.hypot(across[..., None] - offset, heights) < _RADIUS for offset in offsets]
        return np.tensordot(_SPEEDS, inside, 1)

    random, changes, maps = np.random.default_rng(seed), [], []
    for angle in random.uniform(0, 2 * np.pi, count):
        tubes = (
            np.array([np.cos(angle), np.sin(angle)]),
            random.uniform(1.6e-3, 3.5e-3, 2) * [1, -1],
        )
        g1 = voxel_correlation(
            physics, voxels, nodes, top=top, speed=speeds(voxels, heights, *tubes)
        )
        changes.append(
            (np.asarray(g1) ** 2 - still) @ spline * np.reshape(probe.spad.beta, (-1, 1))
        )
        maps.append(speeds(field, np.zeros(1), *tubes)[..., 0])
    means = np.asarray(simulator.background) + np.concatenate([changes, np.zeros_like(changes)])
    flowing, resting = np.split(add_noise(simulator, means.astype(np.float32), seed), 2)
    truth = ("time", "x", "y"), np.array(maps), {"units": "m/s"}
    return as_curves(probe, flowing).assign(speed=truth), as_curves(probe, resting)
