"""Redraw Figures 6 to 10 of the CW-BOS paper from simulated photographs, with both estimators."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field
from tqdm import tqdm

from experiments.cwbos import Baseline
from experiments.fields import Seed
from fusjax.acoustics import FocusedDisc, Medium, beam_widths, full_width, linear_projection
from fusjax.bos.dots import measure_dots
from fusjax.bos.maps import make_map
from fusjax.bos.models import load_estimator, save_estimator
from fusjax.bos.optics import Projection, Rig
from fusjax.bos.paper import HARMONICS, measure_psf
from fusjax.bos.render import Camera
from fusjax.bos.scenes import focal_grid, photograph, project_beam, score_map, true_map
from fusjax.io.settings import Settings, Unit
from fusjax.qa.metrics import measure_focus, profiles
from fusjax.report.page import Draw, Report
from fusjax.report.panels import draw_curves, draw_maps

_Drives = list[Annotated[float, Unit("mV", 0, 300)]]
Maps = dict[str, xr.Dataset]
Result = tuple[dict[str, Any], dict[str, Draw]]

_PASCALS_PER_MILLIVOLT = 152.5e3 / 200
_SHOTS = 32  # off and on, at 4 x 4 shifts
_SPAN = (16e-3, 36e-3)
_SMALL, _USUAL, _WIDE = (400, 840), (440, 1200), (440, 3000)
_SILICONE = 0.5 * np.exp(2j)


class Config(Settings):
    figures: Annotated[list[Literal[6, 7, 8, 9, 10]], Field(min_length=1)]
    seed: Seed
    model: Path | None
    paper_1160: Path | None
    paper_2250: Path | None
    paper: Baseline
    millivolts: Annotated[_Drives, Field(min_length=2, max_length=50)]
    averaged_millivolts: Annotated[_Drives, Field(min_length=1, max_length=8)]
    repeats: Annotated[int, Field(ge=2, le=20)]
    averages: Annotated[int, Field(ge=2, le=50)]


class Tank:
    """The paper's rig at one frequency, with the estimators that read it."""

    def __init__(self, config: Config, out: Path, kilohertz: int) -> None:
        self.rig, self._config = Rig(frequency=1e3 * kilohertz), config
        self._seeds = np.random.default_rng((config.seed, kilohertz))
        self._out = out / f"paper_{kilohertz}"
        self._estimators = {"default": load_estimator(config.model)}
        if (folder := getattr(config, self._out.name)) is not None:
            self._estimators["paper"] = load_estimator(folder)

    def acquire(
        self, beam: Projection, size: tuple[int, int], count: int, averages: int = 1
    ) -> Iterator[np.ndarray]:
        """`count` sets of photographs, each with the light of `averages` acquisitions."""
        light = {"electrons": 550 * averages, "read_noise": 3 * averages**0.5}
        camera = Camera(size, roll=0.01, distortion=0.003 * (size[1] / _WIDE[1]) ** 2, **light)
        shots = photograph(
            beam, self.rig, camera, repeats=count, seed=int(self._seeds.integers(2**30))
        )
        return (np.stack(list(islice(shots, _SHOTS))) for _ in range(count))

    def read(self, photographs: Iterable[np.ndarray]) -> Maps:
        """Each estimator's map. A missing baseline is trained on these photographs' PSF."""
        dots = measure_dots(photographs, self.rig, harmonics=HARMONICS, green=1)
        if "paper" not in self._estimators:
            options = (measure_psf(dots), self._config.seed, self._out / "checkpoints")
            self._estimators["paper"] = self._config.paper.train(self.rig, *options)[0]
            save_estimator(self._estimators["paper"], self._out / "model")
        maps = {}
        for name, estimator in self._estimators.items():
            k = estimator.harmonics
            kept = np.s_[:, HARMONICS - k : HARMONICS + k + 1, : k + 1]
            fewer = replace(dots, on=dots.on[kept], off=dots.off[kept])
            maps[name] = make_map(fewer, self.rig, estimator)
        return maps

    def compare(
        self, beam: Projection, size: tuple[int, int] = _USUAL, level: float = 0.5
    ) -> tuple[dict[str, Any], dict[str, xr.DataArray]]:
        """Scores and pictures of one beam. Its length is taken at `level` x its peak."""
        maps = self.read(next(self.acquire(beam, size, 1, self._config.repeats)))
        truth, exact = true_map(beam, maps["default"]), np.sqrt(np.asarray(beam.mean_square))
        x, z = (
            1e3 * float(d) * np.arange(n) for n, d in zip(exact.shape, beam.spacing, strict=True)
        )
        widths = beam_widths(x, z, exact)[0], beam_widths(x, z, exact, level)[1]
        scores: dict[str, Any] = {"truth": _shape(float(truth.max()), *widths)}
        pictures = {"truth": truth}
        for name, result in maps.items():
            focus, truth = measure_focus(result), true_map(beam, result)
            widths = np.nan, np.nan
            if np.isfinite(focus.peak):
                at, across, along = profiles(result.p_rms, focus)
                widths = full_width(1e3 * at, across), full_width(1e3 * at, along, level)
            error = score_map(result, truth)["rmse_percent"]
            scores[name] = _shape(focus.peak, *widths) | {"rmse_percent": error}
            pictures[name] = result.p_rms.where(np.isfinite(truth))
        return scores, {
            k: v.dropna("x", how="all").dropna("z", how="all") for k, v in pictures.items()
        }


def _shape(peak: float, width: float, length: float) -> dict[str, float]:
    return {"peak_pa_m": peak, "width_mm": width, "length_mm": length}


def _disc(millivolts: float) -> FocusedDisc:
    return FocusedDisc(31.6e-3, 63.2e-3, 1.16e6, millivolts * _PASCALS_PER_MILLIVOLT)


@cache
def _beam(millivolts: float) -> Projection:
    return project_beam(_disc(millivolts), Medium(), size=_SPAN)


def _placed(beam: Projection, **pose: Any) -> Projection:
    return Projection(beam.harmonics, spacing=beam.spacing, **pose)


def _near_focus(beam: Projection, maps: Maps) -> dict[str, xr.DataArray]:
    """The truth and each map on one grid, 8 x 20 mm about the focus."""
    grid = {"x": np.linspace(-4e-3, 4e-3, 55), "z": np.linspace(-10e-3, 10e-3, 135)}
    found = {name: result.interp(grid) for name, result in maps.items()}
    return {"truth": true_map(beam, found["default"])} | {k: v.p_rms for k, v in found.items()}


def _at_focus(values: xr.DataArray) -> float:
    return float(values.sel(x=0, z=0, method="nearest"))


def _cases(caption: str, cases: dict[str, tuple[dict, dict]]) -> Result:
    pictures = {name: case[1] for name, case in cases.items()}
    return {name: case[0] for name, case in cases.items()}, {caption: partial(draw_maps, pictures)}


def _frequencies(config: Config, tanks: dict[int, Tank]) -> Result:
    source = FocusedDisc(9.55e-3, 51e-3, 2.25e6, 200e3)
    long = project_beam(source, Medium(), size=(_SPAN[0], 70e-3))
    low = _cases("Figure 6a: 1.16 MHz", {"1.16 MHz": tanks[1160].compare(_beam(200))})
    high = _cases("Figure 6b: 2.25 MHz", {"2.25 MHz": tanks[2250].compare(long, _WIDE, 0.8)})
    return low[0] | high[0], low[1] | high[1]


def _linearity(config: Config, tanks: dict[int, Tank]) -> Result:
    tank, drives, rows, peaks = tanks[1160], config.millivolts, {}, []
    for drive in tqdm(drives, "drives"):
        sets = tank.acquire(_beam(drive), _SMALL, config.repeats)
        views = [_near_focus(_beam(drive), tank.read(shots)) for shots in sets]
        peaks.append({name: [_at_focus(view[name]) for view in views] for name in views[0]})
        rows[f"{drive:g} mV"] = {k: sum(view[k] for view in views) / len(views) for k in views[0]}
    curves = {name: np.transpose([peak[name] for peak in peaks]) for name in peaks[0]}
    metrics = {
        name: {
            "slope_pa_m_per_mv": np.polyfit(drives, values.mean(axis=0), 1)[0],
            "pearson_r": np.corrcoef(values.mean(axis=0), curves["truth"][0])[0, 1],
            "focus_pa_m": values.mean(axis=0),
            "repeat_std_pa_m": values.std(axis=0, ddof=1),
        }
        for name, values in curves.items()
    }
    lines = partial(draw_curves, "drive (mV)", drives, {"at the focus (Pa m)": curves})
    return metrics, {"Figure 7a: drives": partial(draw_maps, rows), "Figure 7b: linearity": lines}


def _running_means(tank: Tank, drive: float, count: int) -> list[dict[str, xr.DataArray]]:
    total, views = np.float32(0), []
    for shots in tank.acquire(_beam(drive), _SMALL, count):
        total = total + shots
        views.append(_near_focus(_beam(drive), tank.read(total)))
    return views


def _averaging(config: Config, tanks: dict[int, Tank]) -> Result:
    drives, counts = sorted(config.averaged_millivolts), np.arange(1, config.averages + 1)
    *series, twins = (
        _running_means(tanks[1160], drive, config.averages)
        for drive in tqdm([*drives, drives[-1]], "averages")
    )
    changes, snr, views = {}, {}, series[-1]
    quiet = views[0]["truth"] <= 0.1 * views[0]["truth"].max()
    for name in ("default", "paper"):
        for drive, maps in zip(drives, series, strict=True):
            steps = np.diff([view[name].sel(x=slice(-2.8e-3, 2.8e-3)) for view in maps], axis=0)
            changes[f"{name}, {drive:g} mV"] = np.r_[np.nan, np.sqrt(np.nanmean(steps**2, (1, 2)))]
        # Side lobes fill the background, so its noise is taken from two independent maps.
        snr[name] = [
            np.sqrt(2) * _at_focus(one[name]) / float((one[name] - other[name]).where(quiet).std())
            for one, other in zip(views, twins, strict=True)
        ]
    rows = {f"{n} averaged": views[n - 1] for n in (1, 2, 4, 8) if n <= config.averages}
    panels = {"RMS change by the last average (Pa m)": changes, "SNR": snr}
    return {"snr": snr, "rms_change_pa_m": changes}, {
        "Figure 8a: averages": partial(draw_maps, rows),
        "Figure 8b and c: noise": partial(draw_curves, "averages", counts, panels),
    }


def _poses(config: Config, tanks: dict[int, Tank]) -> Result:
    compare = tanks[1160].compare
    turned = {f"{a}°": compare(_placed(_beam(200), heading=np.radians(a))) for a in (0, 15, 30)}
    moved = {
        f"{z:+} mm": compare(_placed(_beam(150), centre=(0, z / 1e3)), _WIDE) for z in (-25, 0, 25)
    }
    for (_, pictures), z in zip(moved.values(), (-25e-3, 0, 25e-3), strict=True):
        pictures.update({k: v.assign_coords(z=v.z - z) for k, v in pictures.items()})
    first = _cases("Figure 9a: rotation", turned)
    second = _cases("Figure 9b: translation, with z from the focus", moved)
    return first[0] | second[0], first[1] | second[1]


def _aberration(config: Config, tanks: dict[int, Tank]) -> Result:
    disc, water, cases = _disc(125), Medium(), {}
    x, z = focal_grid(disc, water, _SPAN)
    bottom = np.repeat([1, _SILICONE], 128)[:, None] * np.ones(256)
    for name, mask in {"bottom half": bottom, "left half": bottom.T}.items():
        field = linear_projection(disc.masked(mask, water), water, x, z)
        beam = Projection(field[..., None], spacing=(x[1] - x[0], z[1] - z[0]))
        cases[name] = tanks[1160].compare(beam)
    return _cases("Figure 10: half the transducer covered", cases)


def run(config: Config, out: Path) -> Report:
    tanks = {kilohertz: Tank(config, out, kilohertz) for kilohertz in (1160, 2250)}
    makers = {6: _frequencies, 7: _linearity, 8: _averaging, 9: _poses, 10: _aberration}
    metrics, figures = {}, {}
    for number in tqdm(sorted(set(config.figures)), "figures"):
        metrics[f"figure_{number}"], drawn = makers[number](config, tanks)
        figures |= drawn
    note = "Every beam and photograph here is simulated; the paper's are real."
    return Report("The CW-BOS paper's results", metrics, figures, [note])
