"""Judge an estimator on transducers and rigs that it never saw, through simulated photographs."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr
from pydantic import Field

from experiments.cwbos import Scene
from experiments.fields import Seed
from fusjax.acoustics import Medium
from fusjax.bos.maps import make_map
from fusjax.bos.models import load_estimator
from fusjax.bos.scenes import score_map, true_map
from fusjax.errors import InputError
from fusjax.io.beam import SourceSettings
from fusjax.io.rig import RigSettings
from fusjax.io.settings import Settings, parse_settings
from fusjax.report.map import draw_map
from fusjax.report.page import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Case(Settings):
    """A transducer, and what differs from the base `rig` and `scene`."""

    source: SourceSettings
    screen: dict = Field(default_factory=dict)
    tank: dict = Field(default_factory=dict)
    camera: dict = Field(default_factory=dict)
    scene: dict = Field(default_factory=dict)


class Config(Settings):
    model: Path | None
    seed: Seed
    only: list[str] | None
    rig: RigSettings
    scene: Scene
    cases: dict[str, Case]

    def build(self, name: str) -> tuple[SourceSettings, RigSettings, Scene]:
        if name not in self.cases:
            raise InputError(f"only: no case is named {name}; use {', '.join(self.cases)}")
        case = self.cases[name]
        parts = {
            key: dict(getattr(self.rig, key)) | getattr(case, key)
            for key in ("screen", "tank", "camera")
        }
        rig = parse_settings({"frequency": case.source.frequency, **parts}, RigSettings, name)
        return case.source, rig, parse_settings(dict(self.scene) | case.scene, Scene, name)


def run(config: Config, out: Path) -> Report:
    estimator, metrics, figures = load_estimator(config.model), {}, {}
    cases = {name: config.build(name) for name in config.only or config.cases}
    for name, (source, settings, scene) in cases.items():
        rig = settings.build()
        beam, dots = scene.shoot(source, Medium(), rig, estimator.harmonics, config.seed)
        result = make_map(dots, rig, estimator)
        truth = true_map(beam, result)
        metrics[name] = score_map(result, truth)
        figures[f"{name}: the map and the truth"] = partial(_draw, result.p_rms, truth)
    return Report("Unseen rigs", metrics, figures, ["The beams and photographs are simulated."])


def _draw(p_rms: xr.DataArray, truth: xr.DataArray, figure: "Figure") -> None:
    figure.set_size_inches(9, 2.8)
    for axes, values in zip(figure.subplots(1, 2), (p_rms, truth), strict=True):
        draw_map(axes, values, vmax=float(truth.max()))
