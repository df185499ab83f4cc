"""Differentiate one of the physics models, and rank what its outputs depend on."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from experiments.fields import ProbeChoice
from fusjax import sensitivity
from fusjax.bos.render import Camera
from fusjax.io.beam import MediumSettings, SourceSettings
from fusjax.io.rig import RigSettings
from fusjax.io.settings import Settings, Unit
from fusjax.report.page import Report
from fusjax.report.sensitivity import sensitivity_report

_Position = Annotated[float, Unit("m", -0.1, 0.1)]


class Photographs(Settings):
    patch: Annotated[float, Unit("", 12, 120)]
    blur: Annotated[float, Unit("", 0.7, 6)]
    electrons: Annotated[float, Unit("", 20, 1e6)]
    shifts: Annotated[int, Field(ge=1, le=8)]
    repeats: Annotated[int, Field(ge=1, le=100)]


class Target(Settings):
    centre: tuple[_Position, _Position]
    radius: Annotated[float, Unit("m", 1e-4, 0.05)]
    rate: Annotated[float, Unit("Hz", 1, 1e6)]


class Config(Settings):
    physics: Literal["diffraction", "steepening", "beam", "bos", "dcs", "padi"]
    outputs: Annotated[list[str], Field(min_length=1)]
    parameters: Annotated[list[str], Field(min_length=1)] | None
    fitted: list[str] | None
    tolerances: dict[str, float | str | None] | None
    z: Annotated[float, Unit("m", 1e-4, 3)] | None
    source: SourceSettings
    medium: MediumSettings = Field(default_factory=MediumSettings)
    rig: RigSettings
    photographs: Photographs
    probe: ProbeChoice
    target: Target

    def study(self) -> sensitivity.Study:
        if self.physics == "dcs":
            return sensitivity.dcs_study(self.probe)
        if self.physics == "padi":
            return sensitivity.padi_study(self.probe, **dict(self.target))
        medium = self.medium.build()
        source = self.source.build(medium)
        if self.physics == "steepening":
            wave = {"pressure": float(source.pressure), "frequency": float(source.frequency)}
            return sensitivity.steepening_study(medium, distance=self.z or 0.1, **wave)
        if self.physics == "bos":
            shots = self.photographs
            camera = Camera(patch=shots.patch, blur=shots.blur, electrons=shots.electrons)
            protocol = {"shifts": shots.shifts, "repeats": shots.repeats}
            return sensitivity.bos_study(source, medium, self.rig.build(), camera, **protocol)
        make = sensitivity.beam_study if self.physics == "beam" else sensitivity.diffraction_study
        return make(source, medium, z=self.z)


def run(config: Config, out: Path) -> Report:
    study = config.study()
    fitted = study.fitted if config.fitted is None else config.fitted
    stated = {name: value for name, value in (config.tolerances or {}).items() if value is not None}
    tolerances = {name: value for name, value in stated.items() if name not in fitted}
    result = study.differentiate([*(config.parameters or study.usual), *tolerances], fitted)
    return sensitivity_report(f"Sensitivity: {config.physics}", result, config.outputs, tolerances)
