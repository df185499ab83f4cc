"""A simulated PaDI bench: stand-ins for the DMD's and the camera's libraries, and for the pumps."""

import contextlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import jax.numpy as jnp
import numpy as np

from fusjax.dcs.buried import flicker_correlation
from fusjax.dcs.diffusion import field_correlation
from fusjax.dcs.spad import fibre_spots, simulate_frames
from fusjax.errors import InputError
from fusjax.io.probe import ProbeSettings
from fusjax.io.recordings import load_lookup
from fusjax.padi.simulator import field_grid
from hardware.bench_settings import BenchSettings
from hardware.protocols import Bench
from hardware.record import connect_bench
from hardware.simulated.pumps import FakePumps
from hardware.spad import SHAPE

_STEPS = np.concatenate([[0], np.unique(np.geomspace(1, 2048, 48).round())])
"""The lags, in frames, at which g1 is solved."""


class FakeMirrors:
    """The methods of ALP4lib's `ALP4` that the adapter calls."""

    nSizeX, nSizeY = 1024, 768
    running = False

    def Initialize(self) -> None:
        self.allocated = True

    def SeqAlloc(self, nbImg: int, bitDepth: int) -> int:
        return 1

    def SeqPut(self, imgData: np.ndarray) -> None:
        self.pictures = imgData.reshape(-1, self.nSizeY, self.nSizeX)

    def SeqControl(self, controlType: int, value: int) -> None:
        """The dark phase is not modelled."""

    def SetTiming(self, pictureTime: int) -> None:
        self.picture_time = pictureTime * 1e-6

    def Run(self, loop: bool) -> None:
        self.running = loop

    def Halt(self) -> None:
        self.running = False

    def FreeSeq(self, SequenceId: int) -> None:
        del self.pictures

    def Free(self) -> None:
        self.allocated = False

    def rates(self, shape: tuple[int, int], mirrors_per_pixel: float) -> np.ndarray:
        """Rates [Hz] at the pixels of a centred field, from how often the mirrors there flip."""
        rows, columns = (
            np.floor((np.arange(n) - (n - 1) / 2) * mirrors_per_pixel + size / 2).astype(int)
            for n, size in zip(shape, (self.nSizeY, self.nSizeX), strict=True)
        )
        states = self.pictures.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
        flips = self.running * np.mean(states != np.roll(states, 1, axis=0), axis=0)
        return -np.log1p(-2 * np.minimum(flips, 0.45)) / self.picture_time


class FakeCamera:
    """The functions of the PF32's library that the adapter calls. Frames come from `counts`."""

    def __init__(self, bit_depth: int, counts: Any) -> None:
        self._bit_depth, self._counts, self._counter = bit_depth, counts, 2**32 - 1000
        self.kept: dict[str, Any] = {"LinkStatus": 2, "BitMode": bit_depth}
        self.kept["EnabledNoOfPixels"] = np.prod(SHAPE)

    def __getattr__(self, name: str) -> Any:
        """Each setX keeps a value that getX returns."""
        if name.startswith("set"):
            return lambda _, value: self.kept.update({name[3:]: value})
        return lambda _: self.kept[name.removeprefix("get")]

    def PF32_construct(self) -> int:
        self.open = True
        return 1

    def PF32_destruct(self, handle: int) -> None:
        self.open = False

    def getNextFrames(self, handle: int, raw: np.ndarray, frames: int, *flags: bool) -> bool:
        counts = np.concatenate(list(self._counts(frames))).reshape(frames, -1)
        packed = (
            counts[:, ::2] << 4 | counts[:, 1::2] if self._bit_depth == 4 else counts.view("u1")
        )
        raw[:] = 0
        raw[:, : packed.shape[1]] = packed
        if self.kept["EnablePositionalData"]:
            counters = (self._counter + np.arange(frames)).astype("<u4")
            raw[:, -12:-8] = counters[:, None].view("u1")
        self._counter += 2 * frames
        return True


class SimulatedBench:
    """The camera sees speckle from the probe's medium, over whatever the mirrors are doing.

    The pumps answer on a pty, but their flow is not part of the light's model.
    """

    def __init__(self, bench: BenchSettings, probe: ProbeSettings) -> None:
        if not any(layer.diffusion or layer.speed for layer in probe.medium.stack):
            raise InputError("a simulation needs the probe's medium.diffusion; add it")
        if bench.dmd is not None and probe.medium.back != "mirror":
            raise InputError("a simulated DMD needs the probe's thickness, with back: mirror")
        self.bench, self.probe, self._windows = bench, probe, 0
        self.mirrors = FakeMirrors()
        self.camera = FakeCamera(probe.spad.bit_depth, self._counts)
        self.cables = {
            port: FakePumps(pump.address for pump in bench.pumps if pump.port == port)
            for port in {pump.port for pump in bench.pumps}
        }

    @contextlib.contextmanager
    def connect(self) -> Iterator[Bench]:
        """Start the fakes, and open the real adapters on them."""
        with ExitStack() as stack:
            ports = {name: stack.enter_context(cable).port for name, cable in self.cables.items()}
            patient = {"timeout": 3600}  # simulating takes the place of recording
            pumps = [
                p.model_copy(update={"port": ports[p.port]} | patient) for p in self.bench.pumps
            ]
            spad = self.bench.spad.model_copy(update={"firmware": None} | patient)
            wired = self.bench.model_copy(update={"pumps": pumps, "spad": spad})
            yield stack.enter_context(
                connect_bench(wired, self.probe, spad_api=self.camera, dmd_driver=self.mirrors)
            )

    def _counts(self, frames: int) -> Iterator[np.ndarray]:
        probe, spad, field = self.probe.build(), self.probe.spad, self.probe.field
        lags = jnp.asarray(_STEPS * self.camera.kept["Exposure_us"] * 1e-6)
        if self.bench.dmd is None:
            solved = field_correlation(probe, lags)
        else:
            rate = self.mirrors.rates(field.shape, field.pixel / self.bench.dmd.pitch)
            grid = field_grid(self.probe)
            solved = flicker_correlation(probe, grid, rate, lags, efficiency=field.efficiency)
        logarithm = np.log(np.maximum(solved, 1e-9))
        g1 = np.exp([np.interp(np.arange(_STEPS[-1]), _STEPS, row) for row in logarithm])
        lookup = load_lookup(self.probe, SHAPE)
        self._windows += 1
        return simulate_frames(
            g1,
            fibre_spots(len(g1)) if lookup is None else lookup,
            frames,
            counts=np.mean(spad.counts),
            beta=float(np.mean(spad.beta)),
            bit_depth=spad.bit_depth,
            seed=self.bench.seed + self._windows,
        )
