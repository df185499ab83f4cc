"""Benchmarks of rendering, mapping and comparing."""

import dataclasses
import functools
import itertools
from pathlib import Path

import numpy as np
import xarray as xr

from experiments.benchmarks import Job
from experiments.benchmarks.acoustics import CASE_B
from fusjax.acoustics import FocusedDisc, Medium
from fusjax.bos.dots import read_dots
from fusjax.bos.field import fit_field
from fusjax.bos.maps import make_map
from fusjax.bos.models import load_estimator
from fusjax.bos.optics import Projection, Rig
from fusjax.bos.render import Camera, render_patches, render_photographs, shift_grid
from fusjax.bos.scenes import photograph, project_beam
from fusjax.io.dng import write_dng
from fusjax.io.references import load_map, load_reference
from fusjax.io.results import save_result
from fusjax.io.rig import RigSettings
from fusjax.io.settings import load_settings
from fusjax.qa.compare import compare_maps

RIG = Path(__file__).parents[2] / "conf/rig/paper.yaml"


@functools.cache
def _rig() -> Rig:
    return load_settings(RIG, RigSettings).build()


@functools.cache
def _projection() -> Projection:
    return project_beam(FocusedDisc(*CASE_B.values()), Medium())


def patches(scale: float, folder: Path) -> Job:
    side, rig = 8 * round(5 * scale**0.5), _rig()
    field = np.random.default_rng(0).normal(0, 500, (side, side, 8))
    beam = Projection(field, spacing=(2e-4, 5e-4))
    return Job(f"{side}² dots of 32² samples", lambda: render_patches(beam, rig))


def rendering(scale: float, folder: Path) -> Job:
    rows, columns = (2 * round(n * scale**0.5) for n in (280, 640))
    beam, rig, camera = _projection(), _rig(), Camera((rows, columns))
    return Job(
        f"one photograph of {rows} × {columns}",
        lambda: render_photographs(beam, rig, camera, shift_grid(rig, 1)),
    )


def save_photographs(folder: Path, count: int) -> None:
    shots = photograph(_projection(), _rig(), Camera(roll=0.01), repeats=10)
    for number, shot in enumerate(itertools.islice(shots, count)):
        write_dng(folder / f"{number:04}.dng", shot)


def map(scale: float, folder: Path, field: bool = False) -> Job:
    count, photos = max(8, round(32 * scale)), folder / "photos"

    def call() -> xr.Dataset:
        estimator = load_estimator(None)
        dots = read_dots(photos, _rig(), harmonics=estimator.harmonics)
        result = make_map(dots, _rig(), estimator)
        return fit_field(dots, _rig(), result) if field else result

    return Job(
        f"{count} photographs of 560 × 1280",
        call,
        lambda: save_photographs(photos, count),
        ("map", "photos", "--rig", str(RIG)),
    )


def map_field(scale: float, folder: Path) -> Job:
    job = map(scale, folder, field=True)
    return dataclasses.replace(job, command=(*job.command, "--fit-field"))


def compare(scale: float, folder: Path) -> Job:
    shape = [round(n * scale**0.5) for n in (100, 200)]
    x, z = np.linspace(-8e-3, 8e-3, shape[0]), np.linspace(-17e-3, 17e-3, shape[1])

    def prepare() -> None:
        for seed, name in enumerate(("map.nc", "earlier.nc")):
            beam = 6e3 / (1 + ((x[:, None] - seed * 2e-4) / 8e-4) ** 2 + (z / 5e-3) ** 2) ** 0.5
            values = {
                "p_rms": np.random.default_rng(seed).normal(beam, 50),
                "p_rms_std": 0 * beam + 50,
            }
            result = xr.Dataset(
                {key: (("x", "z"), value, {"units": "Pa m"}) for key, value in values.items()},
                {"x": ("x", x, {"units": "m"}), "z": ("z", z, {"units": "m"})},
            )
            save_result(result, folder / name, "map", {})

    return Job(
        f"two maps of {shape[0]} × {shape[1]}",
        lambda: compare_maps(load_map(folder / "map.nc"), load_reference(folder / "earlier.nc")),
        prepare,
        ("compare", "map.nc", "earlier.nc"),
    )
