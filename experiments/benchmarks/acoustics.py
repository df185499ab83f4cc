"""Benchmarks of beams and linear propagation."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.benchmarks import Job
from fusjax.acoustics import (
    FocusedDisc,
    Medium,
    linear_projection,
    march,
    plan_beam,
    propagate,
    rusanov_step,
)
from fusjax.acoustics.plan import Solver
from fusjax.io.beam import load_beam
from fusjax.io.files import write_text
from fusjax.io.settings import to_yaml

CASE_A = {"radius": 9.55e-3, "focus": 38.2e-3, "frequency": 2.25e6, "pressure": 150e3}
CASE_B = {"radius": 31.6e-3, "focus": 63.2e-3, "frequency": 1.16e6, "pressure": 152.5e3}


def beam(scale: float, folder: Path) -> Job:
    drives = np.linspace(1, 0.1, max(1, round(scale))) * CASE_B["pressure"]
    source = CASE_A if scale < 1 else CASE_B | {"pressure": drives.tolist()}
    settings = to_yaml({"source": {"kind": "focused_disc", **source}})
    return Job(
        "case A" if scale < 1 else "case B" + f", {len(drives)} drives" * (scale > 1),
        lambda: load_beam(folder / "beam.yaml").simulate(),
        lambda: write_text(folder / "beam.yaml", settings),
        ("beam", "beam.yaml"),
    )


def _enlarged(case: dict[str, float], scale: float) -> tuple[FocusedDisc, str]:
    """A disc whose beam fills `scale` times the volume, and is about as nonlinear."""
    factor = scale ** (1 / 3)
    radius, focus = case["radius"] * factor, case["focus"] * factor
    source = FocusedDisc(radius, focus, case["frequency"], case["pressure"] / factor)
    return source, f"radius {radius * 1e3:.1f} mm at {case['frequency'] / 1e6} MHz"


def beam_round(scale: float, folder: Path, solver: Solver = "axisymmetric") -> Job:
    (source, text), water = _enlarged(CASE_A, scale), Medium()
    z = np.arange(1, 25) / 16 * float(source.focus)

    def focal_peak(**options: Any) -> np.ndarray:
        peaks = march(source, water, plan_beam(source, water, z=z, **options)).p_max
        return np.asarray(peaks)[15:16]

    return Job(
        f"{text}, 8 harmonics",
        lambda: focal_peak(solver=solver, harmonics=8),
        case=lambda: {"source": [*CASE_A.values()], "reference": focal_peak(harmonics=24)},
    )


def beam_cartesian(scale: float, folder: Path) -> Job:
    return beam_round(scale, folder, "cartesian")


def steepening(scale: float, folder: Path) -> Job:
    amplitudes, water = np.linspace(1e5, 2e6, round(1e4 * scale)), Medium()
    waves = np.outer(np.sin(np.arange(96) * np.pi / 48), amplitudes).astype(np.float32)
    step = jax.jit(lambda waves: rusanov_step(waves, water, frequency=1e6, distance=0.01))
    return Job(f"{len(amplitudes)} waves of 96 samples", lambda: step(waves))


def projection(scale: float, folder: Path) -> Job:
    source, water, side = FocusedDisc(*CASE_B.values()), Medium(), round(200 * scale**0.5)
    x, z = np.linspace(-0.01, 0.01, side), np.linspace(0.04, 0.09, side)
    return Job(f"case B on {side}² points", lambda: linear_projection(source, water, x, z))


def beam_gradient(scale: float, folder: Path) -> Job:
    (source, text), water = _enlarged(CASE_B, scale), Medium()
    plan = functools.cache(lambda: plan_beam(source, water, harmonics=12))
    gradient = jax.jit(jax.grad(lambda *a: march(*a).p_max.max(), argnums=(0, 1)))
    return Job(f"{text}, 12 harmonics", lambda: gradient(source, water, plan()))


def propagation(scale: float, folder: Path) -> Job:
    nodes = {0.1: 80, 1: 256, 10: 800}[scale]
    frequency, spacing, distances = 1e6, 0.5e-3, np.linspace(2e-3, 64e-3, 32)
    offsets = np.linalg.norm(np.indices((nodes, nodes)) - nodes / 2, axis=0)
    plane = np.exp(-((4 * offsets / nodes) ** 8)).astype(np.float32)
    water = Medium(attenuation_db_cm_mhz=0)

    def call() -> jax.Array:
        return propagate(plane, water, frequency=frequency, spacing=spacing, distance=distances)

    def case() -> dict[str, Any]:
        f = np.fft.fftfreq(nodes, spacing)
        kz = 2 * np.pi * np.emath.sqrt((frequency / 1500) ** 2 - f[:, None] ** 2 - f**2)
        exact = np.fft.ifft2(
            np.fft.fft2(plane.astype(float)) * np.exp(1j * np.multiply.outer(distances, kz))
        )
        scalars = {"frequency": frequency, "spacing": spacing}
        return scalars | {"plane": plane, "distances": distances, "reference": np.abs(exact)}

    return Job(f"{nodes}² points to 32 planes", call, case=case)
