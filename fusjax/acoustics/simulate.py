"""Beams on grids that are refined, drive by drive, until they meet a tolerance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from fusjax.acoustics.beam import Beam, mechanical_index, waveform
from fusjax.acoustics.checks import GridTooLarge
from fusjax.acoustics.media import Medium
from fusjax.acoustics.plan import Burst, Plan, Solver, plan_beam, symmetry_of
from fusjax.acoustics.scales import Scales
from fusjax.acoustics.sources import Source
from fusjax.acoustics.sweep import sweep
from fusjax.errors import InputError
from fusjax.qa.widths import beam_widths

ESTIMATED = ("p_max", "p_min", "p_rms")
SHOCK_ALLOWANCE = 10
"""No grid resolves a shock front in water, so a shocked beam's peaks get this many tolerances."""
MAX_MAP_VALUES = 2**28
_STORED_HARMONICS = 8


@dataclass(frozen=True)
class Accuracy:
    """The error to aim for, as a share of each quantity's peak, and the finest grid to try.

    By default the finest grid keeps 128 harmonics of a round beam and 32 of a Cartesian one. A beam
    that misses its aim by more than a factor of two on that grid is refused.
    """

    tolerance: float = 0.01
    max_harmonics: int | None = None


@dataclass(frozen=True)
class Simulation:
    """Beams at several drives, in SI; the quantities are `Beam`'s. All but `x` and `z` begin with
    the drive's axis.

    `error` estimates the largest numerical error of `p_max`, `p_min` and `p_rms`, in that order, as
    a share of each one's peak. It and `figures` cover z ≥ `near`. `waveform` is on the axis where
    `p_max` peaks, and `kept` is the number of harmonics on the grid that was used.
    """

    x: Float[np.ndarray, " x"]
    z: Float[np.ndarray, " z"]
    frequency: float
    periods: int
    near: float
    pressure: Float[np.ndarray, " drive"]
    p_max: Float[np.ndarray, "drive z"]
    p_min: Float[np.ndarray, "drive z"]
    harmonics: Float[np.ndarray, "drive z harmonic"]
    waveform: Float[np.ndarray, "drive time"]
    p_rms: Float[np.ndarray, "drive x z"]
    intensity: Float[np.ndarray, "drive x z"]
    brightest: Float[np.ndarray, "drive z"]
    power: Float[np.ndarray, "drive z"]
    absorbed: Float[np.ndarray, "drive z"]
    shock_loss: Float[np.ndarray, "drive z"]
    escaped: Float[np.ndarray, "drive z"]
    emitted: Float[np.ndarray, " drive"]
    imbalance: Float[np.ndarray, " drive"]
    error: Float[np.ndarray, "drive 3"]
    shocked: np.ndarray
    kept: np.ndarray

    def figures(self) -> dict[str, Float[np.ndarray, " drive"]]:
        """Each drive's peaks, mechanical index and −6 dB widths of the RMS pressure, in SI.

        The pressures are the largest on the axis; the intensity and widths are those of y = 0.
        The index is NaN for a beam that peaks off the axis, and so are those if it peaks off y = 0.
        """
        far = self.z >= self.near
        z, p_max, p_min = self.z[far], self.p_max[:, far], self.p_min[:, far]
        intensity = self.intensity[..., far]
        widths = np.array([beam_widths(self.x, z, np.sqrt(plane)) for plane in intensity])
        nearly = 0.9 * self.brightest[:, far].max(axis=1)
        on_axis, in_plane = (
            np.where(part.max(axis=(1, 2)) >= nearly, 1, np.nan)
            for part in (intensity[:, [len(self.x) // 2]], intensity)
        )
        free, derated = (mechanical_index(p_min, self.frequency, at).max(axis=1) for at in (0.0, z))
        return {
            "p_max": p_max.max(axis=1),
            "p_min": p_min.min(axis=1),
            "z_of_p_max": z[p_max.argmax(axis=1)],
            "z_of_p_min": z[p_min.argmin(axis=1)],
            "peak_p_rms": self.p_rms[..., far].max(axis=(1, 2)),
            "peak_intensity": in_plane * intensity.max(axis=(1, 2)),
            "mechanical_index": on_axis * free,
            "derated_mechanical_index": on_axis * derated,
            "lateral_width": in_plane * widths[:, 0],
            "axial_width": in_plane * widths[:, 1],
        }


def _compared(beam: Beam) -> dict[str, Any]:
    return {name: getattr(beam, name) for name in ESTIMATED}


def _stored(beam: Beam) -> dict[str, Any]:
    powers = ("power", "absorbed", "shock_loss", "escaped", "emitted")
    names = ("intensity", "brightest", *powers, "load", "tail")
    peaks = _compared(beam)
    samples = max(512, 64 * beam.periods)
    return {
        **peaks,
        **{name: getattr(beam, name) for name in names},
        "harmonics": beam.harmonics[:, :_STORED_HARMONICS],
        "waveform": waveform(beam.axial[jnp.argmax(peaks["p_max"])], samples),
        "imbalance": jnp.abs(beam.imbalance).max(),
    }


class Simulator:
    """Simulates one transducer in one medium at any drives, reusing its plans between calls.

    Every beam is compared with one on a grid half as fine in every way, and the grid is doubled
    until the difference says that `accuracy` is met. `z_max` [m] is 1.5 × the focus by default.
    """

    def __init__(
        self,
        source: Source,
        medium: Medium,
        *,
        z_max: float | None = None,
        solver: Solver = "auto",
        burst: Burst | None = None,
        accuracy: Accuracy | None = None,
    ) -> None:
        scales, accuracy = Scales.of(source, medium), accuracy or Accuracy()
        self.source, self.medium, self.tolerance = source, medium, accuracy.tolerance
        self.x, self.z = scales.offsets(), scales.planes(z_max)
        self.near = min(scales.radius, scales.focus / 2)
        if not self.z[-1] > self.near + 2 * scales.step:
            raise InputError(
                f"z_max must exceed {self.near + 2 * scales.step:.3g} m for this source"
            )
        is_round = symmetry_of(source, medium, solver) == "round"
        self._last = accuracy.max_harmonics or (128 if is_round else 32)
        if not (self.tolerance > 0 and self._last >= _STORED_HARMONICS):
            raise InputError("tolerance must be positive, and max_harmonics at least 8")
        # A round march is so cheap that it starts fine enough for every drive short of shocks.
        self._first = 16 if is_round and burst is None and self._last >= 16 else 8
        self._options: dict[str, Any] = {"solver": solver, "burst": burst}
        self._plans: dict[int, Plan] = {}

    def _sweep(self, harmonics: int, drives: np.ndarray) -> dict[str, np.ndarray]:
        thin = 2 if harmonics < self._first else 1
        if harmonics not in self._plans:
            self._plans[harmonics] = plan_beam(
                self.source,
                self.medium,
                harmonics=harmonics,
                x=self.x[::thin],
                z=self.z[::thin],
                **self._options,
            )
        keep = _compared if thin == 2 else _stored
        return sweep(self.source, self.medium, self._plans[harmonics], drives, keep)

    def run(self, pressures: ArrayLike | None = None) -> Simulation:
        """The beams at each drive pressure [Pa]; by default, at the source's own."""
        given = self.source.pressure if pressures is None else pressures
        drives = np.atleast_1d(np.asarray(given, float))
        if drives.ndim > 1 or not drives.size or not (np.isfinite(drives) & (drives >= 0)).all():
            raise InputError("drive pressures must be a list of finite numbers, none negative")
        if drives.size * self.x.size * self.z.size > MAX_MAP_VALUES:
            most = MAX_MAP_VALUES // (self.x.size * self.z.size)
            raise InputError(f"this beam's maps fit in memory for {most} drives; split the list")
        harmonics, pending = self._first, np.arange(len(drives))
        result = fine = self._sweep(harmonics, drives)
        coarse = self._sweep(harmonics // 2, drives)
        while True:
            fine |= self._judge(fine, coarse, harmonics)
            if fine is not result:
                for name, values in fine.items():
                    result[name][pending] = values
            again = (fine["miss"] > 1) | (fine["shocked"] & (harmonics < 64))
            if not again.any() or 2 * harmonics > self._last:
                break
            coarse = {name: values[again] for name, values in _thinned(fine).items()}
            try:
                fine = self._sweep(2 * harmonics, drives[pending[again]])
            except GridTooLarge:
                break
            harmonics, pending = 2 * harmonics, pending[again]
        if (refused := result.pop("miss") > 2).any():
            raise InputError(
                f"a drive of {drives[refused].min():.4g} Pa is too strong for the finest grid "
                f"allowed ({harmonics} harmonics), so its peaks would be wrong; lower the drive, "
                "or raise max_harmonics or tolerance"
            )
        del result["load"], result["tail"]
        periods, frequency = self._plans[self._first].periods, float(self.source.frequency)
        return Simulation(self.x, self.z, frequency, periods, self.near, drives, **result)

    def _judge(self, fine: dict, coarse: dict, harmonics: int) -> dict[str, np.ndarray]:
        """Estimate each drive's errors, and `miss`: the worst of them over what is allowed."""
        far, thinned = self.z[::2] >= self.near, _thinned(fine)

        def largest(values: np.ndarray) -> np.ndarray:
            return np.abs(values[..., far]).reshape(len(values), -1).max(axis=1)

        changes = [
            largest(thinned[name] - coarse[name]) / np.maximum(largest(thinned[name]), 1e-30)
            for name in ESTIMATED
        ]
        # The error is a third of the change when the steps limit it (second order), less when
        # the harmonics of a smooth wave do, and all of it when they fall as 1/n, at a shock.
        sharpness, limited = fine["tail"] * harmonics, self._plans[harmonics].scheme == "shock"
        dip = 0.4 if limited else 0.2
        share = np.interp(sharpness, [0, 0.03, 0.1, 0.5], [1 / 3, dip, dip, 1])
        error = np.stack(changes, axis=1) * share[:, None]
        shocked = sharpness > 0.2
        captured = shocked & limited
        allowance = np.where(captured[:, None], [SHOCK_ALLOWANCE, SHOCK_ALLOWANCE, 1], 1)
        miss = (error / allowance).max(axis=1) / self.tolerance
        sound = (fine["load"] <= 1) & (captured | (sharpness < 0.5)) & np.isfinite(miss)
        kept = np.full(len(miss), harmonics)
        return {
            "error": error,
            "miss": np.where(sound, miss, np.inf),
            "shocked": shocked,
            "kept": kept,
        }

    def find_drive(self, p_min: float) -> float:
        """The drive pressure [Pa] whose lowest pressure on the axis is `p_min` [Pa], below zero."""

        def lowest(drive: float) -> float:
            figures = self.run([drive]).figures()
            if np.isnan(figures["mechanical_index"][0]):
                raise InputError("the beam peaks off the axis, so p_min cannot set its drive")
            return float(figures["p_min"][0])

        return search_drive(lowest, p_min, tolerance=self.tolerance / 20)


def search_drive(lowest: Callable[[float], float], p_min: float, *, tolerance: float) -> float:
    """The drive [Pa] at which `lowest(drive)` is `p_min` [Pa], by secants in the logarithms."""
    if not -np.inf < p_min < 0:
        raise InputError(f"p_min must be a pressure below zero, got {p_min}")
    drive, exponent, last = -p_min * 1e-4, 1.0, None
    for _ in range(12):
        reached = lowest(drive)
        if abs(reached / p_min - 1) < tolerance:
            return drive
        if not reached < 0:
            break
        if last is not None:
            exponent = float(np.clip(np.log(reached / last[1]) / np.log(drive / last[0]), 0.3, 1))
        last, drive = (drive, reached), drive * (p_min / reached) ** (1 / exponent)
    raise InputError(f"no drive gives {p_min:.4g} Pa on the axis; ask for a weaker p_min")


def _thinned(result: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The compared quantities at every other x and z."""
    every_other = (slice(None), slice(None, None, 2), slice(None, None, 2))
    return {name: result[name][every_other[: result[name].ndim]] for name in ESTIMATED}
