"""The paper's training beams: flat focused discs of several f-numbers, at a ladder of drives."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from tqdm import tqdm

from fusjax.acoustics import Beam, FocusedDisc, Medium, Plan, plan_beam, rms, sweep, waveform
from fusjax.acoustics.simulate import search_drive
from fusjax.bos.optics import Projection, Rig, ray_displacement
from fusjax.errors import InputError

INSTANTS = 40
_KEPT = 16
_HELD_OUT = np.array([0.12, 0.37, 0.62, 0.87])


class PaperBeams(NamedTuple):
    """Each training location's displacement [periods] over a cycle, and RMS pressure [Pa m].

    `p_min` [Pa] is each beam's lowest pressure. The `held_out` beams have other drives.
    """

    displacement: Float[np.ndarray, "patch 2 instant"]
    pressure: Float[np.ndarray, " patch"]
    p_min: Float[np.ndarray, " beam"]
    held_out: list[Projection]


def simulate_paper_beams(
    rig: Rig,
    *,
    radius: float,
    f_numbers: Sequence[float],
    p_min: tuple[float, float],
    drives: int,
    patches: int,
    harmonics: int = 32,
) -> PaperBeams:
    """About `patches` locations, λ/8 by λ/4 apart, around the foci of discs of `radius` [m].

    An f-number is focus / radius, as in the paper. All discs get the same evenly spaced drives,
    which take the weakest beam to `p_min[0]` and the strongest to `p_min[1]` [Pa, below zero].
    """
    water = Medium(sound_speed=rig.sound_speed)
    spacing = float(rig.sound_speed) / float(rig.frequency) / np.array([8, 4])
    side = max(16, round(np.sqrt(patches / drives / len(f_numbers))))
    x, z = (np.arange(side) - (side - 1) / 2) * spacing[:, None]
    discs: list[tuple[FocusedDisc, Medium, Plan]] = []
    for focus in radius * np.sort(f_numbers):
        source = FocusedDisc(radius, focus, rig.frequency, 1.0)
        planes = z + max(focus, radius / 8 - z[0])
        discs.append((source, water, plan_beam(source, water, harmonics=harmonics, x=x, z=planes)))
    low, high = _find_drive(*discs[-1], p_min[0]), _find_drive(*discs[0], p_min[1])
    if low >= high:
        raise InputError(f"p_min spans no drives for these f-numbers; go below {p_min[1]:g} Pa")
    # Held-out drives lie midway between two of the ladder's.
    between = (np.floor(_HELD_OUT * (drives - 1)) + 0.5) / (drives - 1)
    shares = np.r_[np.linspace(0, 1, drives), np.unique(between)]

    count = len(discs) * drives
    displacement = np.empty((count, side**2, 2, INSTANTS), np.float32)
    pressure, lowest, held_out = np.empty((count, side**2), np.float32), [], []
    for number, disc in enumerate(tqdm(discs, "beams")):
        fields, reached = _march(*disc, low + (high - low) * shares)
        beams = [Projection(field, spacing=spacing) for field in fields]
        for row, beam in enumerate(beams[:drives], number * drives):
            displacement[row], pressure[row] = _locations(beam, rig)
        lowest.extend(reached[:drives])
        held_out.extend(beams[drives:])
    flat = displacement.reshape(-1, 2, INSTANTS)
    return PaperBeams(flat, pressure.ravel(), np.array(lowest), held_out)


def _keep(beam: Beam) -> tuple[Array, Array, Array]:
    return beam.projected[..., :_KEPT], beam.p_min.min(), beam.load


def _march(
    source: FocusedDisc, water: Medium, plan: Plan, drives: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    fields, lowest, load = sweep(source, water, plan, drives, _keep)
    if not np.all((load <= 1) & np.isfinite(lowest)):
        raise InputError(
            f"a drive of {drives.max():.3g} Pa is too strong for {plan.harmonics} harmonics; "
            "raise them, or ask for a weaker p_min"
        )
    return fields, lowest


def _find_drive(source: FocusedDisc, water: Medium, plan: Plan, p_min: float) -> float:
    """On the training grid itself, so that nothing else is compiled."""

    def lowest(drive: float) -> float:
        return float(_march(source, water, plan, np.array([drive]))[1][0])

    return search_drive(lowest, p_min, tolerance=0.003)


@jax.jit
def _locations(beam: Projection, rig: Rig) -> tuple[Array, Array]:
    moved = waveform(ray_displacement(beam, rig), INSTANTS) / (rig.period * rig.pixel_pitch)
    return jnp.moveaxis(moved, 0, -2).reshape(-1, 2, INSTANTS), rms(beam.harmonics).ravel()
