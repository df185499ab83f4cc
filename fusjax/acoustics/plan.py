"""Choosing the grid and the steps for a source, once and outside `jit`."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal, get_args

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from fusjax.acoustics.checks import GridTooLarge, check_positions, check_size
from fusjax.acoustics.grid import Grid, Symmetry, make_grid, mode_count
from fusjax.acoustics.media import Medium, Screen
from fusjax.acoustics.rusanov import Scheme
from fusjax.acoustics.scales import Scales
from fusjax.acoustics.sources import Bowl, FocusedDisc, RoundSource, Source
from fusjax.arrays import real
from fusjax.errors import InputError

Solver = Literal["auto", "axisymmetric", "cartesian"]


@dataclass(frozen=True)
class Burst:
    """A tone burst of `cycles` at half amplitude, which rises and falls over `ramp` cycles."""

    cycles: int
    ramp: float = 2.0


class Stage(eqx.Module):
    """A run of steps in one fluid, on one grid, with `bins` frequencies and `samples` times.

    Step i has length `lengths[kinds[i]]`, and starts at `starts[i]`. `stretch` says how each
    length follows the inserts when they move. `inserts` are the ones met before the first step.
    """

    grid: Grid
    lengths: Float[Array, " kind"] = eqx.field(converter=real)
    stretch: Float[Array, "kind insert"] = eqx.field(converter=real)
    kinds: Int[Array, " step"] = eqx.field(converter=jnp.asarray)
    starts: Float[Array, " step"] = eqx.field(converter=real)
    bins: int = eqx.field(static=True)
    samples: int = eqx.field(static=True)
    inserts: tuple[int, ...] = eqx.field(static=True)


class Plan(eqx.Module):
    """The grids and steps of a march, and the `x` and `z` [m] at which it records the beam.

    A plan serves any drive, and any source and medium within a few percent of its own. The time
    window holds `periods` cycles; `envelope` is the drive's spectrum in that window's bins.
    """

    x: Float[Array, " x"] = eqx.field(converter=real)
    z: Float[Array, " z"] = eqx.field(converter=real)
    stages: tuple[Stage, ...]
    recorded: Int[Array, " z"] = eqx.field(converter=jnp.asarray)
    insert_z: Float[Array, " insert"] = eqx.field(converter=real)
    envelope: Float[Array, " bin"] = eqx.field(converter=real)
    edge: float = eqx.field(static=True)
    extent: float = eqx.field(static=True)
    steepest: float = eqx.field(static=True)
    symmetry: Symmetry = eqx.field(static=True)
    scheme: Scheme = eqx.field(static=True)
    harmonics: int = eqx.field(static=True)
    periods: int = eqx.field(static=True)
    source_modes: int = eqx.field(static=True)
    nodes: int = eqx.field(static=True)


def plan_beam(
    source: Source,
    medium: Medium,
    *,
    harmonics: int = 16,
    z: ArrayLike | None = None,
    x: ArrayLike | None = None,
    solver: Solver = "auto",
    scheme: Scheme | None = None,
    burst: Burst | None = None,
) -> Plan:
    """Plan a march that keeps `harmonics` harmonics and records the beam at ascending `x`, `z` [m].

    `harmonics` is the accuracy setting: modes, time samples and steps all grow with it. From 32 on,
    the scheme captures shocks, and only the focal zone gets the full grid. By default `z` runs from
    the source to 1.5 × the focus, and `x` across the aperture.
    """
    scales = Scales.of(source, medium)
    z = check_positions("z", scales.planes() if z is None else z, lowest=0.0)
    x = check_positions("x", scales.offsets() if x is None else x, lowest=-math.inf)
    if harmonics < 2 or z[-1] <= 0:
        raise InputError("a beam needs at least 2 harmonics, and a last z beyond the source")
    symmetry = symmetry_of(source, medium, solver)
    scheme = scheme or ("shock" if harmonics >= 32 else "smooth")
    periods, envelope = _window(scales, burst)
    wavelength, wavenumber = scales.wavelength, 2 * math.pi / scales.wavelength

    def cone(at: float) -> float:
        return scales.radius * abs(1 - at / scales.focus)

    spread = cone(z[-1]) + 2 * wavelength * z[-1] / scales.radius
    edge = float(max(scales.radius + 2 * wavelength, spread, np.abs(x).max()))
    # A round wall focuses its echo on the axis, where it would ripple derivatives by c and f.
    thickness = 2.2 if symmetry == "round" else 1.0
    extent = edge + thickness * max(6 * wavelength, 1.3 * math.sqrt(wavelength * z[-1]))
    # Screens scatter into every direction, and bursts reach above the centre frequency.
    least = wavenumber * (1.5 if burst or medium.inserts else 1.0)

    def modes(kept: int) -> int:
        return mode_count(symmetry, extent, max(least, kept / 2 * scales.sine * wavenumber))

    large = harmonics >= 32 or (symmetry != "round" and modes(harmonics) > max(100, 1.4 * modes(2)))
    zoned = large and scales.slope == scales.radius / scales.focus
    zones = scales.focus + scales.depth * np.array([-2, -0.8, 0.8, 3]) if zoned else np.array([])
    fractions = (4, 2, 1, 2, 4) if zoned else (1,)
    insert_z = np.array([float(item.z) for item in medium.inserts])
    # Zones begin on recorded planes where they can, so that they add no odd step lengths.
    planes = np.union1d(z, [0.0])
    nearest = planes[np.abs(planes - zones[:, None]).argmin(axis=1)]
    zones = np.where(np.abs(nearest - zones) < scales.step, nearest, zones)
    cuts = np.union1d(zones, insert_z)
    cuts = np.r_[0, cuts[(cuts > 0) & (cuts < z[-1])], z[-1]]
    planes = np.union1d(planes, cuts)
    narrow = zoned and harmonics >= 16 and isinstance(source, FocusedDisc | Bowl)
    narrow = narrow and not medium.inserts
    stages, reached = [], [np.zeros(1)]
    for start, end in itertools.pairwise(cuts):
        fraction = fractions[int(np.searchsorted(zones, start, side="right"))]
        kept = max(harmonics // fraction, min(harmonics, 6))
        gaps = np.diff(planes[(planes >= start) & (planes <= end)])
        splits = np.ceil(gaps / (scales.step * 16 / kept) - 1e-3).clip(1).astype(int)
        samples = periods * (max(40, 3 * kept) if scheme == "paper" else 3 * kept)
        steps = int(splits.sum()) + sum(len(stage.kinds) for stage in stages)
        check_size(
            modes(kept),
            1 if symmetry == "round" else 2,
            samples,
            steps,
            len(x) * harmonics * periods,
        )
        lengths = np.repeat(gaps / splits, splits)
        stretch = np.zeros((len(lengths), len(insert_z)))
        stretch[0] -= (insert_z == start) & (start > 0)
        stretch[-1] += insert_z == end
        ticks = np.c_[np.round(lengths / scales.step, 6), stretch]
        _, first, kinds = np.unique(ticks, axis=0, return_index=True, return_inverse=True)
        core = max(cone(start), cone(end)) + 3 * wavelength / scales.sine if narrow else edge
        grid = make_grid(symmetry, modes(kept), x, core=min(core, edge), edge=edge, extent=extent)
        reached.append(start + np.cumsum(lengths))
        met = tuple(np.flatnonzero(insert_z == start).tolist())
        table = (lengths[first], stretch[first], kinds, reached[-1] - lengths)
        stages.append(Stage(grid, *table, kept * periods, samples, met))
    return Plan(
        x=x,
        z=z,
        stages=tuple(stages),
        recorded=np.searchsorted(np.concatenate(reached), z - 1e-9 * scales.step),
        insert_z=insert_z,
        envelope=envelope,
        edge=edge,
        extent=extent,
        steepest=max(1.5, 1.4 * scales.slope),
        symmetry=symmetry,
        scheme=scheme,
        harmonics=harmonics,
        periods=periods,
        source_modes=mode_count(symmetry, extent, least if burst else wavenumber),
        nodes=scales.nodes * (2 if burst else 1),
    )


def symmetry_of(source: Source, medium: Medium, solver: Solver) -> Symmetry:
    """The symmetry that the grid will assume."""
    if solver not in get_args(Solver):
        raise InputError(f"solver must be one of {', '.join(get_args(Solver))}, got {solver!r}")
    screens = [item for item in medium.inserts if isinstance(item, Screen)]
    if isinstance(source, RoundSource) and all(screen.is_round for screen in screens):
        return "mirrored" if solver == "cartesian" else "round"
    if solver == "axisymmetric":
        raise InputError("the source or a screen is not round; use the solver auto or cartesian")
    return "none"


def _window(scales: Scales, burst: Burst | None) -> tuple[int, np.ndarray]:
    """The cycles in the time window, and the drive's amplitude in each of its frequency bins."""
    if burst is None:
        return 1, np.ones(1)
    if not 0 < burst.ramp <= burst.cycles:
        raise InputError("a burst's ramp must be positive and no longer than its cycles")
    # Room for the rim's lead at the source, and for the lag of its edge wave on the axis.
    spread = scales.radius * (0.62 + scales.sine / 2) / scales.wavelength
    periods = math.ceil(burst.cycles + burst.ramp + spread)
    if periods > 400:
        raise GridTooLarge("a burst and its echoes must fit in 400 cycles; use a continuous wave")
    time = np.fft.fftfreq(16 * periods) * periods
    rise = np.clip((burst.cycles / 2 - np.abs(time)) / burst.ramp + 0.5, 0, 1)
    wave = np.sin(np.pi / 2 * rise) ** 2 * np.cos(2 * np.pi * time)
    return periods, np.fft.rfft(wave).real[1 : 2 * periods + 1] * 2 / len(wave)
