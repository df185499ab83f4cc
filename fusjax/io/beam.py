"""beam.yaml, which describes a transducer, its drives and a medium."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from fusjax import acoustics
from fusjax.acoustics.plan import Solver
from fusjax.errors import InputError
from fusjax.io.arrays import map_array
from fusjax.io.settings import Settings, Unit, load_settings

MAX_SAMPLES = 2048**2
_Listed = pydantic.BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Many = pydantic.Field(min_length=1, max_length=10_000)
_Size = Annotated[float, Unit("m", 1e-5, 0.5)]
_Hole = Annotated[float, Unit("m", 0, 0.5)]
_Position = Annotated[float, Unit("m", -2, 2)]
_Depth = Annotated[float, Unit("m", 0, 2)]
_Point = tuple[_Position, _Position, _Position]
_Spacing = Annotated[float, Unit("m", 1e-7, 0.05)]
_Delay = Annotated[float, Unit("s", -1e-3, 1e-3)]
_Factor = Annotated[float, Unit("", -100, 100)]

_DISC = {"radius", "diameter", "hole_radius", "hole_diameter"}
_PHASED = {"focus", "delays", "amplitudes", "steer_to"}
_KEYS = {
    "focused_disc": (_DISC | {"focus"}, {"focus"}),
    "bowl": (_DISC | {"focus"}, {"focus"}),
    "piston": (_DISC, set()),
    "annular": (_PHASED | {"rings"}, {"rings"}),
    "array": (_PHASED | {"centres", "element_radius"}, {"centres", "element_radius"}),
    "plane": ({"pattern", "spacing"}, {"pattern", "spacing"}),
}
"""For each kind of source, the keys of its shape, and those of them that it must have."""


class SourceSettings(Settings):
    """A transducer, and its drives as one of `pressure`, `power` and `p_min`."""

    kind: Literal["focused_disc", "bowl", "piston", "annular", "array", "plane"]
    frequency: Annotated[float, Unit("Hz", 2e4, 5e7)]
    pressure: Annotated[list[Annotated[float, Unit("Pa", 0, 2e7)]], _Many, _Listed] | None = None
    power: Annotated[list[Annotated[float, Unit("W", 0, 1e5)]], _Many, _Listed] | None = None
    p_min: Annotated[list[Annotated[float, Unit("Pa", -5e7, -100)]], _Many, _Listed] | None = None
    efficiency: Annotated[float, Unit("", 1e-3, 1)] | None = None
    radius: _Size | None = None
    diameter: _Size | None = None
    hole_radius: _Hole | None = None
    hole_diameter: _Hole | None = None
    focus: Annotated[float, Unit("m", 1e-4, 2)] | None = None
    rings: (
        Annotated[list[tuple[_Hole, _Size]], pydantic.Field(min_length=1, max_length=256)] | None
    ) = None
    centres: Annotated[list[_Point], _Many] | None = None
    element_radius: _Size | None = None
    delays: list[_Delay] | None = None
    amplitudes: list[_Factor] | None = None
    steer_to: _Point | None = None
    pattern: Path | None = None
    spacing: _Spacing | None = None

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        given = {name for name, value in self if value is not None}
        allowed, needed = _KEYS[self.kind]
        shape = given - {"kind", "frequency", "pressure", "power", "p_min", "efficiency"}
        if shape - allowed:
            raise ValueError(f"a {self.kind} takes no {', '.join(sorted(shape - allowed))}")
        if needed - given:
            raise ValueError(f"a {self.kind} needs {', '.join(sorted(needed - given))}")
        for keys, least in (
            (("pressure", "power", "p_min"), 1),
            (("radius", "diameter"), "radius" in allowed),
            (("hole_radius", "hole_diameter"), 0),
            (("delays", "steer_to"), 0),
        ):
            if not least <= len(given.intersection(keys)) <= 1:
                raise ValueError(f"give exactly one of {', '.join(keys)}")
        if self.efficiency is not None and self.power is None:
            raise ValueError(
                "efficiency turns an electrical power into an acoustic one; give power"
            )
        count = len(self.rings or self.centres or ())
        if any(each is not None and len(each) != count for each in (self.delays, self.amplitudes)):
            raise ValueError(f"delays and amplitudes need one value for each of {count} elements")
        return self

    def shape(self, medium: acoustics.Medium) -> acoustics.Source:
        """The transducer at a drive of 1 Pa."""
        focus, drive = self.focus or math.inf, (self.frequency, 1.0)
        if self.pattern is not None:
            return acoustics.SourcePlane(_samples(self.pattern, (2,), "iufc"), self.spacing, *drive)
        excitation = (self.delays or 0.0, self.amplitudes or 1.0)
        if self.rings is not None:
            inner, outer = np.transpose(self.rings)
            array = acoustics.AnnularArray(inner, outer, focus, *drive, *excitation)
        elif self.centres is not None:
            layout = (np.array(self.centres), self.element_radius, focus)
            array = acoustics.ElementArray(*layout, *drive, *excitation)
        else:
            radius = self.radius or (self.diameter or 0) / 2
            hole = self.hole_radius or (self.hole_diameter or 0) / 2
            kind = acoustics.FocusedDisc if self.kind == "focused_disc" else acoustics.Bowl
            return kind(radius, focus, *drive, hole)
        if self.steer_to is None:
            return array
        if self.rings is not None and any(self.steer_to[:2]):
            raise InputError("steer_to: rings can steer only along the axis; set x and y to 0")
        return acoustics.steer(array, np.array(self.steer_to), medium)

    def drives(self, simulator: acoustics.Simulator) -> np.ndarray:
        """The drive pressures [Pa] that the settings ask for."""
        if self.power is not None:
            power = np.multiply(self.power, self.efficiency or 1)
            return acoustics.drive_for_power(simulator.source, simulator.medium, power)
        return np.array(self.pressure or [simulator.find_drive(p) for p in self.p_min or ()])

    def build(self, medium: acoustics.Medium) -> acoustics.Source:
        """The transducer at its one drive."""
        source = self.shape(medium)
        if len(self.pressure or self.power or self.p_min or ()) > 1:
            raise InputError("source: give one drive here, not a list")
        return source.driven(self.drives(acoustics.Simulator(source, medium))[0])


class FluidSettings(Settings):
    """A fluid; by default, the water of the CW-BOS paper."""

    sound_speed: Annotated[float, Unit("m/s", 200, 7000)] = 1500.0
    density: Annotated[float, Unit("kg/m^3", 100, 20000)] = 1000.0
    beta: Annotated[float, Unit("", 0, 50)] = 3.5
    attenuation_db_cm_mhz: Annotated[float, Unit("", 0, 50)] = 2.17e-3
    attenuation_exponent: Annotated[float, Unit("", 0, 2.5)] = 2.0

    def fluid(self, *inserts: acoustics.Layer | acoustics.Screen) -> acoustics.Medium:
        """The fluid, with `inserts` in it."""
        values = {name: getattr(self, name) for name in FluidSettings.model_fields}
        return acoustics.Medium(**values, inserts=inserts)


class LayerSettings(FluidSettings):
    """The fluid from `z` on."""

    z: _Depth


class ScreenSettings(Settings):
    """A thin screen. Each map is a number, a radial list, a row for each x, or a .npy file."""

    z: _Depth
    spacing: _Spacing
    delay: Any = 0.0
    transmission: Any = 1.0

    @pydantic.field_validator("delay", "transmission")
    @classmethod
    def _map(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if isinstance(value, str | Path) and str(value).lower().endswith(".npy"):
            return Path(value)
        unit = Unit("s", -1e-3, 1e-3) if info.field_name == "delay" else Unit("", 0, 1)
        rows = value if isinstance(value, list) else [value]
        shapes = {len(row) if isinstance(row, list) else None for row in rows}
        if len(shapes) != 1 or 0 in shapes or len(rows) * (shapes.pop() or 1) > MAX_SAMPLES:
            raise ValueError("give a number, a list, rows of equal length, or a .npy file")
        return [[*map(unit, row)] if isinstance(row, list) else unit(row) for row in rows]

    def build(self) -> acoustics.Screen:
        """The screen, with its files read."""
        maps = (
            _samples(each, (1, 2), "iufb") if isinstance(each, Path) else np.array(each)
            for each in (self.delay, self.transmission)
        )
        return acoustics.Screen(self.z, self.spacing, *maps)


class MediumSettings(FluidSettings):
    """The fluid at the source, the layers after it, and thin screens."""

    layers: list[LayerSettings] = pydantic.Field(default_factory=list, max_length=32)
    screens: list[ScreenSettings] = pydantic.Field(default_factory=list, max_length=32)

    def build(self) -> acoustics.Medium:
        """The medium, with its inserts in order."""
        layers = [acoustics.Layer(layer.z, layer.fluid()) for layer in self.layers]
        inserts = [*layers, *(screen.build() for screen in self.screens)]
        return self.fluid(*sorted(inserts, key=lambda insert: float(insert.z)))


class BurstSettings(Settings):
    """A tone burst in place of a continuous wave."""

    cycles: Annotated[int, pydantic.Field(ge=1, le=200)]
    ramp: Annotated[float, Unit("", 0.5, 100)] | None = None


class BeamSettings(Settings):
    """The schema of beam.yaml."""

    source: SourceSettings
    medium: MediumSettings = pydantic.Field(default_factory=MediumSettings)
    z_max: Annotated[float, Unit("m", 1e-4, 3)] | None = None
    solver: Solver = "auto"
    burst: BurstSettings | None = None
    tolerance: Annotated[float, Unit("", 1e-4, 0.2)] = 0.01
    max_harmonics: Annotated[int, pydantic.Field(ge=8, le=512)] | None = None

    def simulate(self) -> acoustics.Simulation:
        """The beam at each drive."""
        medium, burst = self.medium.build(), self.burst
        simulator = acoustics.Simulator(
            self.source.shape(medium),
            medium,
            z_max=self.z_max,
            solver=self.solver,
            burst=burst and acoustics.Burst(burst.cycles, burst.ramp or min(2, burst.cycles)),
            accuracy=acoustics.Accuracy(self.tolerance, self.max_harmonics),
        )
        return simulator.run(self.source.drives(simulator))


def load_beam(path: str | Path) -> BeamSettings:
    """Read beam.yaml. The files that it names are taken relative to it."""
    settings = load_settings(path, BeamSettings)

    def joined(part: Any) -> Any:
        files = {key: Path(path).parent / file for key, file in part if isinstance(file, Path)}
        return part.model_copy(update=files)

    screens = [joined(screen) for screen in settings.medium.screens]
    medium = settings.medium.model_copy(update={"screens": screens})
    return settings.model_copy(update={"source": joined(settings.source), "medium": medium})


def _samples(path: Path, ranks: tuple[int, ...], kinds: str) -> np.ndarray:
    values = map_array(path)
    if values.ndim not in ranks or values.dtype.kind not in kinds:
        wanted = (
            f"{' or '.join(map(str, ranks))}-D array of {'' if 'c' in kinds else 'real '}numbers"
        )
        raise InputError(f"{path}: holds {values.dtype} of shape {values.shape}; give a {wanted}")
    if not 0 < values.size <= MAX_SAMPLES or not np.isfinite(values).all():
        raise InputError(f"{path}: give between 1 and {MAX_SAMPLES} values, all finite")
    return np.array(values)
