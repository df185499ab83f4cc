"""Benchmarks of the g1 models, the correlator, flow fits and imaging."""

import functools
import math
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
import xarray as xr

from experiments.benchmarks import Job
from fusjax.dcs import Medium, Probe, fibre_spots, field_correlation, g2_statistics, simulate_frames
from fusjax.dcs.buried import Flicker, Grid, voxel_correlation
from fusjax.dcs.flow import flowing
from fusjax.io.curves import g2_dataset, load_curves, load_g2
from fusjax.io.files import write_text
from fusjax.io.flow import fit_curves
from fusjax.io.probe import load_probe, paper_probe
from fusjax.io.recordings import correlate_file
from fusjax.io.results import save_result
from fusjax.io.settings import to_yaml

LAGS = np.arange(1, 401) * 1.5e-6
FIELD = (48, 64)


_settings: Any = functools.cache(paper_probe)


@functools.cache
def _g1() -> np.ndarray:
    return np.asarray(field_correlation(_settings().build(), np.arange(1024) * LAGS[0]))[0]


def _save_inputs(curves: xr.Dataset, folder: Path) -> None:
    save_result(curves, folder / "g2.nc", "g2", {})
    write_text(folder / "probe.yaml", to_yaml(_settings()))


def g1_layers(scale: float, folder: Path) -> Job:
    head = Medium(
        absorption=[10, 12, 20],
        reduced_scattering=[800, 900, 1100],
        diffusion=[1e-12, 0, 6e-12],
        thickness=[5e-3, 7e-3],
    )
    probe = Probe(head, wavelength=785e-9, detectors=np.outer(np.linspace(0.01, 0.03, 12), [1, 0]))
    lags = np.geomspace(1e-7, 1e-2, round(400 * scale))
    return Job(f"3 layers, 12 detectors, {len(lags)} lags", lambda: field_correlation(probe, lags))


def g1_flicker(scale: float, folder: Path) -> Job:
    maps = np.random.default_rng(0).choice([0, 0, 0, 5e3], (round(30 * scale), *FIELD))
    probe, grid = _settings().build(), Grid(FIELD, pixel=0.22e-3)
    solve = eqx.filter_jit(lambda model, maps: jax.vmap(model)(maps))
    return Job(f"{len(maps)} maps, 16 lags", lambda: solve(Flicker(probe, grid, LAGS[::25]), maps))


def g1_voxels(scale: float, folder: Path) -> Job:
    probe, grid = _settings().build(), Grid((10, 10), pixel=1e-3)
    speed, lags = np.full((10, 10, 3), 5e-3), np.linspace(LAGS[0], LAGS[-1], round(20 * scale))
    return Job(
        f"{speed.size} voxels, {len(lags)} lags",
        lambda: voxel_correlation(probe, grid, lags, top=1.5e-3, speed=speed),
    )


def g2_noise(scale: float, folder: Path) -> Job:
    g1, lags = _g1(), np.arange(1, round(300 * scale**0.5) + 1)
    noise = {"beta": 1 / 3, "counts": 0.5, "frames": 266_667}
    return Job(f"a covariance of {len(lags)}² lags", lambda: g2_statistics(g1, lags, **noise))


def spad_frames(scale: float, folder: Path) -> Job:
    frames, g1, lookup = round(2000 * scale), _g1(), fibre_spots()
    return Job(f"{frames} frames", lambda: sum(map(len, simulate_frames(g1, lookup, frames))))


def correlate(scale: float, folder: Path) -> Job:
    lookup, windows = np.arange(1024).reshape(32, 32) * 12 // 1024, math.ceil(scale)
    spad = _settings().spad.model_copy(
        update={"window": 0.4 * min(scale, 1), "lookup": Path("lookup.npy")}
    )

    def prepare() -> None:
        np.save(folder / "lookup.npy", lookup)
        write_text(folder / "probe.yaml", to_yaml(_settings().model_copy(update={"spad": spad})))
        block, shape = next(simulate_frames(_g1(), lookup, 3000)), (windows * spad.frames, 32, 32)
        frames = np.lib.format.open_memmap(folder / "frames.npy", "w+", np.uint8, shape)
        for first in range(0, len(frames), len(block)):
            frames[first : first + len(block)] = block[: len(frames) - first]
        frames.flush()

    def case() -> dict[str, Any]:
        x = np.load(folder / "frames.npy", mmap_mode="r")[:, lookup == 0].astype(float)
        pairs = [np.einsum("tp,tp->p", x[:-k], x[k:]) / (len(x) - k) for k in range(1, 17)]
        reference = (pairs / x.mean(axis=0) ** 2).mean(axis=1)[None, None]
        return {"lookup": lookup, "lags": spad.lags, "reference": reference}

    return Job(
        f"{windows} × {spad.frames} frames of 1024 pixels",
        lambda: correlate_file(folder / "frames.npy", load_probe(folder / "probe.yaml")).g2.values,
        prepare,
        ("correlate", "frames.npy", "--probe", "probe.yaml"),
        case,
    )


def fit(scale: float, folder: Path) -> Job:
    probe, shape = _settings().build(), (round(100 * scale), 12)
    bfi = np.random.default_rng(0).uniform(3e-13, 1e-12, shape)
    products = np.geomspace(1e-20, 1e-14, 300)

    @functools.cache
    def case() -> dict[str, Any]:
        squares = np.asarray(field_correlation(flowing(probe, 1e-12), products / 1e-12))[0] ** 2
        g2 = 1 + np.interp(np.log(bfi[..., None] * LAGS), np.log(products), squares) / 3
        g2 += np.random.default_rng(1).normal(0, 1e-3, g2.shape)
        model = {"log_product": np.log(products), "squares": squares, "start": np.log(5e-13)}
        return model | {"lags": LAGS, "g2": g2, "reference": bfi}

    def prepare() -> None:
        curves = g2_dataset(case()["g2"], time=0.4 * np.arange(len(bfi)), lag=LAGS, exposure=24)
        _save_inputs(curves, folder)

    curves = functools.cache(lambda: load_curves(folder / "g2.nc")[0])
    return Job(
        f"{bfi.size} curves of 400 lags",
        lambda: fit_curves(curves(), probe).bfi.values,
        prepare,
        ("fit", "g2.nc", "--probe", "probe.yaml"),
        case,
    )


def save_windows(count: int, folder: Path, **medium: float) -> None:
    """g2.nc from the paper's probe, on its `medium` or another, and the paper's probe.yaml."""
    from fusjax.padi import draw_targets, simulate_curves

    curves = simulate_curves(_settings().changed(medium=medium), draw_targets("circles", count))
    _save_inputs(curves.drop_vars("rate"), folder)


def save_imager(folder: Path) -> None:
    """How long it has trained does not change its speed."""
    from fusjax.padi import train_imager

    if not folder.exists():
        train_imager(_settings(), steps=20).imager.save(folder)


def image(scale: float, folder: Path) -> Job:
    from fusjax.padi.imaging import reconstruct
    from fusjax.padi.networks import load_imager

    count, model = round(30 * scale), folder.parent / "model"

    def prepare() -> None:
        save_windows(count, folder)
        save_imager(model)

    return Job(
        f"{count} windows",
        lambda: reconstruct(load_imager(model), load_g2(folder / "g2.nc")),
        prepare,
        ("image", "g2.nc", "--probe", "probe.yaml", "--model", str(model)),
    )


def inversion(scale: float, folder: Path) -> Job:
    from fusjax.padi.inversion import invert

    count = round(60 * scale)
    return Job(
        f"{count} windows",
        lambda: invert(_settings(), load_g2(folder / "g2.nc")),
        lambda: save_windows(count, folder),
    )
