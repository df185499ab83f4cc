"""Simulate beams, train an estimator, and map photographs of a beam that it never saw."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator
from tqdm import tqdm

from experiments.fields import Seed, Steps
from fusjax.acoustics import Medium
from fusjax.bos.dots import Dots, measure_dots, read_dots
from fusjax.bos.examples import render_examples, simulate_beams
from fusjax.bos.maps import make_map
from fusjax.bos.models import save_estimator
from fusjax.bos.network import SmearNetwork
from fusjax.bos.optics import Projection, Rig
from fusjax.bos.paper import PaperNetwork, measure_psf, psf_variance
from fusjax.bos.paper_beams import simulate_paper_beams
from fusjax.bos.paper_training import train_paper
from fusjax.bos.render import Camera
from fusjax.bos.scenes import photograph, project_beam, score_map, true_map
from fusjax.bos.training import train_estimator
from fusjax.errors import InputError
from fusjax.io.beam import MediumSettings, SourceSettings
from fusjax.io.results import save_result
from fusjax.io.rig import RigSettings
from fusjax.io.settings import Settings, Unit
from fusjax.report.map import draw_map, map_report
from fusjax.report.page import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Harmonics = Annotated[int, Field(ge=4, le=128)]
_Rate = Annotated[float, Unit("", 1e-7, 0.1)]
_Rarefaction = Annotated[float, Unit("Pa", -2e7, -1e4)]


class Baseline(Settings):
    """How the paper's reconstructor is trained."""

    radius: Annotated[float, Unit("m", 1e-3, 0.1)] | None
    f_numbers: Annotated[
        list[Annotated[float, Unit("", 0.7, 10)]], Field(min_length=1, max_length=8)
    ]
    p_min: tuple[_Rarefaction, _Rarefaction]
    drives: Annotated[int, Field(ge=2, le=100)]
    harmonics: _Harmonics
    patches: Annotated[int, Field(ge=1000, le=4_000_000)]
    components: Annotated[int, Field(ge=2, le=500)]
    epochs: Annotated[int, Field(ge=1, le=1000)]
    steps_per_epoch: Annotated[int, Field(ge=1, le=10_000)]
    learning_rate: tuple[_Rate, _Rate]
    rotation: Annotated[float, Unit("degree", 0, 90)]

    def train(self, rig: Rig, psf: np.ndarray, seed: int, checkpoints: Path) -> tuple[Any, dict]:
        """The trained model, and figures that describe its training."""
        beams = simulate_paper_beams(
            rig,
            radius=self.radius or 20 * float(rig.sound_speed) / float(rig.frequency),
            **self.model_dump(include={"f_numbers", "p_min", "drives", "patches", "harmonics"}),
        )
        model = PaperNetwork(self.components, seed)
        fit = train_paper(
            model,
            beams,
            rig,
            psf,
            steps=self.epochs * self.steps_per_epoch,
            learning_rate=self.learning_rate,
            rotation=math.radians(self.rotation),
            seed=seed,
            checkpoints=checkpoints,
        )
        return model, {
            "beams": len(beams.p_min),
            "p_min_pa": [beams.p_min.max(), beams.p_min.min()],
            "patches": len(beams.pressure),
            "svd_energy_lost": 1 - fit.energy,
            "held_out_error_pa_m": fit.held_out_error,
            "losses": fit.losses,
        }


class PaperSettings(Baseline):
    psf: Path | None


class Scene(Settings):
    """How the unseen beam is simulated and photographed."""

    harmonics: _Harmonics
    heading: Annotated[float, Unit("degree", -360, 360)]
    size: tuple[Annotated[int, Field(ge=200, le=2000)], Annotated[int, Field(ge=200, le=3000)]]
    patch: Annotated[float, Unit("", 12, 120)]
    blur: Annotated[float, Unit("", 0.7, 6)]
    electrons: Annotated[float, Unit("", 20, 1e6)]
    shifts: Annotated[int, Field(ge=1, le=8)]
    repeats: Annotated[int, Field(ge=1, le=10)]

    def shoot(
        self, source: SourceSettings, medium: Medium, rig: Rig, harmonics: int, seed: int
    ) -> tuple[Projection, Dots]:
        """The beam, and the dots measured in its photographs to `harmonics` cycles a period."""
        heading = math.radians(self.heading)
        beam = project_beam(source.build(medium), medium, harmonics=self.harmonics, heading=heading)
        if not np.isfinite(beam.harmonics).all():
            raise InputError(
                "the source is too strong for scene.harmonics; raise them to 32 or more"
            )
        camera = Camera(
            self.size, patch=self.patch, blur=self.blur, electrons=self.electrons, roll=0.01
        )
        shots = photograph(beam, rig, camera, shifts=self.shifts, repeats=self.repeats, seed=seed)
        shots = tqdm(shots, "photographs", 2 * self.shifts**2 * self.repeats, mininterval=1)
        return beam, measure_dots(shots, rig, harmonics=harmonics, green=1)


class Config(Settings):
    model: Literal["default", "paper"]
    seed: Seed
    sources: Annotated[int, Field(ge=1, le=8)]
    harmonics: _Harmonics
    rigs: Annotated[int, Field(ge=1, le=50_000)]
    width: Annotated[int, Field(ge=4, le=2048)]
    depth: Annotated[int, Field(ge=1, le=16)]
    steps: Steps
    paper: PaperSettings
    scene: Scene
    source: SourceSettings
    medium: MediumSettings = Field(default_factory=MediumSettings)
    rig: RigSettings

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not math.isclose(self.rig.frequency, self.source.frequency):
            raise ValueError("rig.frequency follows the source's; set source.frequency instead")
        if not math.isclose(self.rig.tank.sound_speed, self.medium.sound_speed):
            raise ValueError("rig.tank.sound_speed follows the medium's; set +medium.sound_speed")
        if self.paper.psf is not None and self.model != "paper":
            raise ValueError("only model=paper takes paper.psf")
        return self


def run(config: Config, out: Path) -> Report:
    rig, scene, medium = config.rig.build(), config.scene, config.medium.build()
    kind = PaperNetwork if config.model == "paper" else SmearNetwork
    psf = None
    if config.paper.psf is not None:
        # The unseen beam is then photographed through a Gaussian lens of the same width.
        own = read_dots(config.paper.psf, rig, harmonics=kind.harmonics)
        psf, patch = measure_psf(own), own.pixels_per_period
        blur = patch * math.sqrt(max(psf_variance(psf) - (rig.dot / rig.period) ** 2 / 12, 2e-4))
        scene = scene.model_copy(update={"patch": patch, "blur": blur})

    # Photographing first finds a bad scene before the time is spent on training.
    beam, dots = scene.shoot(config.source, medium, rig, kind.harmonics, config.seed)

    if config.model == "paper":
        psf = measure_psf(dots) if psf is None else psf
        model, training = config.paper.train(rig, psf, config.seed, out / "checkpoints")
    else:
        model, training = _train_default(config, out / "checkpoints")
    save_estimator(model, out / "model")

    result = make_map(dots, rig, model).assign_attrs(model=(out / "model").resolve().as_uri())
    save_result(result, out / "map.nc", "map", config.rig)
    truth, found, losses = true_map(beam, result), map_report(result), training.pop("losses")
    training |= {"steps": len(losses), "final_loss": losses[-100:].mean()}
    metrics = score_map(result, truth) | {"map": found.metrics, "training": training}
    figures = {
        "The true beam, and its map's error": partial(_draw_error, result.p_rms, truth),
        **found.figures,
        "The training loss": partial(_draw_losses, losses),
    }
    notes = ["The beam and its photographs are simulated.", *found.notes]
    return Report(f"CW-BOS with the {config.model} estimator", metrics, figures, notes)


def _train_default(config: Config, checkpoints: Path) -> tuple[Any, dict]:
    beams = simulate_beams(config.sources, config.harmonics)
    examples = render_examples(beams, config.rigs, config.seed)
    model = SmearNetwork(config.width, config.depth, config.seed)
    losses = train_estimator(
        model, examples, steps=config.steps, seed=config.seed, checkpoints=checkpoints
    )
    sizes = {"beams": math.prod(beams.harmonics.shape[:2]), "patches": examples.spread.size}
    return model, sizes | {"losses": losses}


def _draw_error(p_rms: xr.DataArray, truth: xr.DataArray, figure: "Figure") -> None:
    figure.set_size_inches(8, 6)
    top, bottom = figure.subplots(2)
    error = 100 * (p_rms - truth) / truth.max()
    limit = float(abs(error).max())
    draw_map(top, truth)
    draw_map(bottom, error, "% of the peak", cmap="RdBu_r", vmin=-limit, vmax=limit)


def _draw_losses(losses: np.ndarray, figure: "Figure") -> None:
    figure.set_size_inches(8, 2.5)
    axes = figure.subplots()
    axes.plot(losses, linewidth=0.5)
    axes.set(xlabel="step", ylabel="loss", ylim=(None, np.percentile(losses, 98)))
