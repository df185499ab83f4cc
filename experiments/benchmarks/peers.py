"""Other programs doing the benchmark's jobs: `python peers.py NAME FOLDER [CHECKOUT]`.

Their pins clash with ours, so this file runs alone in any interpreter and imports no fusjax.
"""

import importlib.metadata
import importlib.util
import json
import resource
import sys
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CASE = "case.npz"


def megabytes(usage: resource.struct_rusage) -> float:
    """A process's peak resident memory."""
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def time_calls(call: Callable[[], Any], folder: Path, compiles: bool = True) -> dict[str, float]:
    """Time a first call, then take the best of those that fit in 1.5 s, or one.

    `error` is the result's largest difference from the folder's reference, over the latter's peak.
    """
    seconds, result = [], None
    while not seconds or (len(seconds) < 200 and sum(seconds[compiles:]) < 1.5):
        started, result = time.perf_counter(), None
        result = call()
        seconds.append(time.perf_counter() - started)
    timing = {"first_s": seconds[0], "warm_s": min(seconds[compiles:])}
    timing["memory_mb"] = megabytes(resource.getrusage(resource.RUSAGE_SELF))
    if (folder / CASE).exists():
        reference = np.load(folder / CASE)["reference"]
        part = np.abs(np.asarray(result))[tuple(map(slice, reference.shape))]
        timing["error"] = float(np.abs(part - reference).max() / reference.max())
    return timing


def pinton(case: dict[str, Any], folder: Path, checkout: str) -> dict[str, float]:
    """One period on 91² points, about the coarsest grid that keeps the focal peak near 1%.

    The solver scales its wavenumbers by n/(n − 1), which is undone here, and only its plain Rusanov
    flux has the full nonlinearity. It is charged for its steps alone, at the median step's time.
    """
    stub = sys.modules["tof_extraction"] = types.ModuleType("tof_extraction")  # Not in its tree.
    vars(stub).update(extract_tof_envelope=None, extract_tof_matched_filter_parabolic=None)
    sys.path.insert(0, checkout)
    solver = importlib.import_module("angular_spectrum_solver")
    radius, focus, frequency, pressure = case["source"].tolist()
    nodes, samples, steps, speed = 91, 135, 58, 1500.0
    pitch = 3 * radius / nodes
    rho = np.linalg.norm(np.indices((nodes, nodes, 1))[:2] - nodes // 2, axis=0) * pitch
    cycles = np.arange(samples) / samples + frequency * (np.hypot(rho, focus) - focus) / speed
    covered = np.clip(0.5 + (radius - rho) / pitch, 0, 1)
    field = np.float32(pressure * covered * np.sin(2 * np.pi * cycles))
    settings = solver.SolverParams(c0=speed, f0=frequency, alpha0=-1, dZmin=focus / steps)
    settings.dX = settings.dY = 3 * radius / (nodes - 1)
    settings.dT, settings.beta = 1 / frequency / (samples - 1), 3.5 * samples / (samples - 1)
    settings.propDist, settings.stabilityThreshold = 1.5 * focus - 1e-12, 0.45
    settings.useFreqWeightedBoundary, settings.boundaryFactor = True, 0.15
    for option in ("useBoundaryLayer", "useAdaptiveFiltering", "useSplitStep", "useTVD"):
        setattr(settings, option, False)
    clock = []

    def call() -> np.ndarray:
        clock.clear()
        outputs = solver.angular_spectrum_solve(
            field, settings, False, lambda *_: clock.append(time.perf_counter())
        )
        return outputs[6][:, steps - 1].max(keepdims=True)

    timing = time_calls(call, folder, compiles=False)
    return timing | {"warm_s": len(clock) * float(np.median(np.diff(clock)))}


def jwave(case: dict[str, Any], folder: Path) -> dict[str, float]:
    """`angular_spectrum` under jit and vmap, with no padding or restriction."""
    jax, peer = importlib.import_module("jax"), importlib.import_module("jwave")
    harmonic = importlib.import_module("jwave.acoustics.time_harmonic")
    domain = peer.Domain(case["plane"].shape, (float(case["spacing"]),) * 2)
    medium, frequency = peer.geometry.Medium(domain, sound_speed=1500.0), float(case["frequency"])

    def propagate(plane: Any, z: Any) -> Any:
        field = peer.FourierSeries(plane[..., None] + 0j, domain)
        options = {"f0": frequency, "medium": medium, "angular_restriction": False}
        return harmonic.angular_spectrum(field, z_pos=z, **options).on_grid[..., 0]

    planes = jax.jit(jax.vmap(propagate, (None, 0)))
    return time_calls(lambda: planes(case["plane"], case["distances"]).block_until_ready(), folder)


def kwave(case: dict[str, Any], folder: Path) -> dict[str, float]:
    """`angular_spectrum_cw` on all distances at once, with no padding or restriction."""
    spec = importlib.util.find_spec("kwave")
    if spec is None:
        raise ModuleNotFoundError("No module named 'kwave'")
    # Running the package's __init__ would download binaries that this function does not use.
    sys.modules["kwave"] = package = importlib.util.module_from_spec(spec)
    vars(package)["__version__"] = importlib.metadata.version("k-wave-python")
    module = importlib.import_module("kwave.utils.angular_spectrum_cw")
    propagate = module.angular_spectrum_cw.__wrapped__  # Its type check allows one distance only.
    arguments = case["plane"], float(case["spacing"]), case["distances"], case["frequency"], 1500
    options = {"angular_restriction": False, "fft_length": len(case["plane"])}
    return time_calls(lambda: np.moveaxis(propagate(*arguments, **options), 2, 0), folder, False)


def _by_pixel(folder: Path) -> np.ndarray:
    """The counts as (pixel, time) in memory. Peers are not charged for reading or transposing."""
    frames = np.load(folder / "frames.npy", mmap_mode="r")
    blocks = np.array_split(frames.reshape(len(frames), -1), 1 + len(frames) // 256)
    return np.hstack([np.ascontiguousarray(block.T) for block in blocks])


def _by_channel(g2: np.ndarray, lookup: np.ndarray) -> np.ndarray:
    return np.array([[g2[lookup.ravel() == c].mean(axis=0) for c in range(lookup.max() + 1)]])


def scipy_fft(case: dict[str, Any], folder: Path) -> dict[str, float]:
    """One float32 transform of the whole window for each pixel, with two workers."""
    from scipy import fft

    counts, lags = _by_pixel(folder), np.arange(1, int(case["lags"]) + 1)
    frames = counts.shape[1]
    size = fft.next_fast_len(frames + lags[-1], real=True)

    def group(rows: np.ndarray) -> np.ndarray:
        spectrum: Any = fft.rfft(rows.astype(np.float32), size, workers=2)
        sums = np.asarray(fft.irfft(spectrum.real**2 + spectrum.imag**2, size, workers=2))
        return sums[:, lags] / (frames - lags) / (spectrum[:, :1].real / frames) ** 2

    def call() -> np.ndarray:
        return _by_channel(
            np.vstack([group(x) for x in np.array_split(counts, 32)]), case["lookup"]
        )

    return time_calls(call, folder)


def multipletau(case: dict[str, Any], folder: Path) -> dict[str, float]:
    """Its multi-tau scheme for each pixel, of which only the first 16 lags are not binned."""
    correlate, counts = importlib.import_module("multipletau").autocorrelate, _by_pixel(folder)

    def call() -> np.ndarray:
        curves = [correlate(row, normalize=True, dtype=np.float64)[1:, 1] for row in counts]
        return _by_channel(1 + np.array(curves), case["lookup"])

    return time_calls(call, folder, compiles=False)


def curve_fit(case: dict[str, Any], folder: Path) -> dict[str, float]:
    """A loop of both fits, flow and γ, on a table of our model, from a start near the answer."""
    from scipy import optimize

    lags, table, start = case["lags"], (case["log_product"], case["squares"]), case["start"]
    log_lags = np.log(lags)

    def flow(log_lag: np.ndarray, log_bfi: float, beta: float) -> np.ndarray:
        return 1 + beta * np.interp(log_lag + log_bfi, *table)

    def decay(lag: np.ndarray, gamma: float, beta: float) -> np.ndarray:
        return 1 + beta * np.exp(-gamma * lag)

    def fit(g2: np.ndarray) -> float:
        gamma, beta = optimize.curve_fit(decay, lags, g2, (1e4, 0.4))[0]
        early = lags < np.log(4) / gamma
        return np.exp(optimize.curve_fit(flow, log_lags[early], g2[early], (start, beta))[0][0])

    g2 = case["g2"].astype(float)
    return time_calls(lambda: np.array([[fit(x) for x in row] for row in g2]), folder, False)


def main(name: str, folder: str, *checkout: str) -> None:
    """Print the timing, or why the peer is absent, as one line of JSON."""
    drivers = pinton, jwave, kwave, scipy_fft, multipletau, curve_fit
    driver: Any = next(driver for driver in drivers if driver.__name__ == name)
    try:
        result = driver(dict(np.load(Path(folder) / CASE)), Path(folder), *checkout)
    except ImportError as error:
        result = {"skipped": str(error)}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
