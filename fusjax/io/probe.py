"""probe.yaml: the medium, the optodes, the SPAD camera and the imaged field."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from fusjax.dcs.correlator import log_lags
from fusjax.dcs.probe import Back, Medium, Probe
from fusjax.io.settings import Settings, Unit, load_settings, parse_settings

MAX_CHANNELS = 1024

_Position = tuple[Annotated[float, Unit("m", -0.2, 0.2)], Annotated[float, Unit("m", -0.2, 0.2)]]
_Absorption = Annotated[float, Unit("1/m", 0.05, 1e3)]
_Scattering = Annotated[float, Unit("1/m", 50, 2e4)]
_Diffusion = Annotated[float, Unit("m^2/s", 0, 1e-9)]
_Speed = Annotated[float, Unit("m/s", 0, 1)]
_Thickness = Annotated[float, Unit("m", 1e-4, 0.3)]
_Beta = Annotated[float, Unit("", 0.005, 1)]
_Counts = Annotated[float, Unit("", 1e-5, 1e3)]
_Pixels = Annotated[int, Field(ge=1, le=2**22)]


class LayerSettings(Settings):
    """One layer. The last one has no `thickness` where the medium is bottomless."""

    absorption: _Absorption
    reduced_scattering: _Scattering
    diffusion: _Diffusion | None = None
    speed: _Speed = 0.0
    thickness: _Thickness | None = None


class MediumSettings(Settings):
    """A uniform medium, or `layers` from the top down. `back` goes with a last `thickness`."""

    absorption: _Absorption | None = None
    reduced_scattering: _Scattering | None = None
    diffusion: _Diffusion | None = None
    speed: _Speed | None = None
    thickness: _Thickness | None = None
    layers: Annotated[tuple[LayerSettings, ...], Field(min_length=1, max_length=16)] | None = None
    refractive_index: Annotated[float, Unit("", 1, 2)]
    back: Back | None = None

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.layers is None and None in (self.absorption, self.reduced_scattering):
            raise ValueError("give absorption and reduced_scattering, or layers")
        if self.layers is not None and (beside := self._uniform()):
            raise ValueError(f"with layers, move {', '.join(beside)} into each layer")
        *upper, last = stack = self.stack
        if any(layer.thickness is None for layer in upper):
            raise ValueError("every layer but the last needs a thickness")
        if (last.thickness is None) != (self.back is None):
            raise ValueError(
                "give thickness together with back (mirror or absorbing), "
                "or neither for a semi-infinite medium"
            )
        if sum((layer.thickness or math.inf) * layer.reduced_scattering for layer in stack) < 2:
            raise ValueError("light does not diffuse in a thickness below 2 / reduced_scattering")
        return self

    def _uniform(self) -> dict[str, Any]:
        return self.model_dump(include=set(LayerSettings.model_fields), exclude_none=True)

    @property
    def stack(self) -> tuple[LayerSettings, ...]:
        """The layers, of which a uniform medium has one."""
        return self.layers or (LayerSettings(**self._uniform()),)

    def build(self) -> Medium:
        """The physics; a `diffusion` that is not given is zero."""
        stack = self.stack
        return Medium(
            absorption=[layer.absorption for layer in stack],
            reduced_scattering=[layer.reduced_scattering for layer in stack],
            diffusion=[layer.diffusion or 0.0 for layer in stack],
            speed=[layer.speed for layer in stack],
            thickness=[layer.thickness for layer in stack if layer.thickness is not None],
            refractive_index=self.refractive_index,
            back=self.back,
        )


class SpadSettings(Settings):
    """The camera and how its frames become curves. The defaults are the PaDI paper's.

    `beta`, `counts` (per pixel and frame) and `pixels` (per channel) describe the noise for
    simulation and imaging. Each is one number, or one per channel.
    """

    frame_period: Annotated[float, Unit("s", 1e-9, 0.1)] = 1.5e-6
    window: Annotated[float, Unit("s", 1e-5, 3600)] = 0.4
    lags: Annotated[int, Field(ge=1, le=2**20)] = 400
    step: Annotated[float, Unit("s", 1e-6, 3600)] | None = None
    spacing: Literal["linear", "log"] = "linear"
    lookup: Path | None = None
    shape: tuple[_Pixels, _Pixels] = (32, 32)
    bit_depth: Literal[4, 8, 16] = 4
    header_bytes: Annotated[int, Field(ge=0, le=2**20)] = 0
    footer_bytes: Annotated[int, Field(ge=0, le=2**20)] | None = None
    dataset: str | None = None
    beta: _Beta | tuple[_Beta, ...] = 1 / 3
    counts: _Counts | tuple[_Counts, ...] = 0.5
    pixels: _Pixels | tuple[_Pixels, ...] = 60

    @pydantic.model_validator(mode="after")
    def _lags_fit(self) -> Self:
        if 2 * self.lags > self.frames:
            raise ValueError("lags × frame_period is over half the window; lengthen the window")
        return self

    @property
    def frames(self) -> int:
        """Camera frames in one window."""
        return round(self.window / self.frame_period)

    @property
    def lag_frames(self) -> np.ndarray:
        """The lags of a curve, in frame periods."""
        return log_lags(self.lags) if self.spacing == "log" else np.arange(1, self.lags + 1)

    @property
    def lag_times(self) -> np.ndarray:
        """The lags of a curve, in seconds."""
        return self.lag_frames * self.frame_period


class FieldSettings(Settings):
    """The imaged part of the back face, centred on the source unless `centre` is given.

    A pixel that flickers at rate f multiplies the g1 of the light that hits it by
    1 − `efficiency` (1 − exp(−fτ)). `tolerance` scales how far training lets the rig stray.
    """

    shape: tuple[Annotated[int, Field(ge=8, le=512)], Annotated[int, Field(ge=8, le=512)]] = (
        48,
        64,
    )
    pixel: Annotated[float, Unit("m", 1e-5, 5e-3)] = 0.22e-3
    centre: _Position | None = None
    efficiency: Annotated[float, Unit("", 0.01, 1)] = 0.5
    tolerance: Annotated[float, Unit("", 0, 10)] = 1.0


class ProbeSettings(Settings):
    """The whole of probe.yaml."""

    wavelength: Annotated[float, Unit("m", 3e-7, 2.5e-6)]
    medium: MediumSettings
    source: _Position = (0.0, 0.0)
    detectors: Annotated[tuple[_Position, ...], Field(min_length=1, max_length=MAX_CHANNELS)]
    spad: SpadSettings = SpadSettings()
    field: FieldSettings = FieldSettings()

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        nearest = 1 / self.medium.stack[0].reduced_scattering
        for channel, detector in enumerate(self.detectors):
            if math.dist(detector, self.source) < nearest:
                raise ValueError(
                    f"detector {channel} is within 1 / reduced_scattering of the source, "
                    "where light has not diffused; check its position"
                )
        for name in ("beta", "counts", "pixels"):
            values = getattr(self.spad, name)
            if isinstance(values, tuple) and len(values) != len(self.detectors):
                raise ValueError(f"spad.{name}: give one number, or one per detector")
        return self

    def __hash__(self) -> int:
        """Simulators are cached by their settings."""
        return hash(tuple(getattr(self, name) for name in type(self).model_fields))

    def build(self) -> Probe:
        """The physics."""
        return Probe(
            self.medium.build(),
            wavelength=self.wavelength,
            source=self.source,
            detectors=self.detectors,
        )

    def changed(self, **changes: Any) -> Self:
        """A checked copy; a section takes only the keys to change, as in `spad={"window": 0.1}`."""
        values = self.model_dump()
        for name, value in changes.items():
            section = values.get(name)
            merge = isinstance(section, Mapping) and isinstance(value, Mapping)
            values[name] = {**section, **value} if merge else value  # pyright: ignore
        return parse_settings(values, type(self), "probe")


def paper_probe(fibres: int = 12) -> ProbeSettings:
    """The PaDI paper's ring of 9 mm radius, on 5 mm of its phantom in front of a mirror."""
    angles = [2 * math.pi * number / fibres for number in range(fibres)]
    medium = MediumSettings(
        absorption=10,
        reduced_scattering=700,
        refractive_index=1.33,
        diffusion=5.4e-13,
        thickness=5e-3,
        back="mirror",
    )
    ring = tuple((round(9e-3 * math.cos(a), 7), round(9e-3 * math.sin(a), 7)) for a in angles)
    return ProbeSettings(wavelength=670e-9, medium=medium, detectors=ring)


def load_probe(path: str | Path) -> ProbeSettings:
    """Read probe.yaml. `spad.lookup` comes back joined to the file's folder."""
    probe = load_settings(path, ProbeSettings)
    if probe.spad.lookup is None:
        return probe
    spad = probe.spad.model_copy(update={"lookup": Path(path).parent / probe.spad.lookup})
    return probe.model_copy(update={"spad": spad})
