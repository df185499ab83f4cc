"""Benchmarks of the acquisition sequences, on simulated instruments. Simulating is in the time."""

import tempfile
from pathlib import Path

from experiments.benchmarks import Job
from experiments.benchmarks.bos import RIG
from fusjax.io.files import write_text
from fusjax.io.probe import load_probe, paper_probe
from fusjax.io.rig import RigSettings
from fusjax.io.settings import load_settings, to_yaml
from hardware import acquire as cwbos
from hardware import record as padi
from hardware.bench_settings import load_bench
from hardware.simulated.bench import SimulatedBench
from hardware.simulated.rig import SimulatedRig, simulated_settings
from hardware.simulated.scene import SimulatedScene


def acquire(scale: float, folder: Path) -> Job:
    shifts, repeats = (4, round(scale)) if scale >= 1 else (1, 1)
    protocol = {"acquisition": {"shifts": shifts, "repeats": repeats}}
    settings = load_settings(RIG, RigSettings).model_copy(update=protocol)

    def call() -> None:
        rig = simulated_settings(settings)
        connection = SimulatedRig(rig, SimulatedScene(rig)).connect()
        cwbos.acquire(rig, tempfile.mkdtemp(dir=folder), connection, simulated=True)

    return Job(
        f"{2 * shifts**2 * repeats} photographs",
        call,
        lambda: write_text(folder / "rig.yaml", to_yaml(settings)),
        ("acquire", "rig.yaml", "--simulate"),
    )


def record(scale: float, folder: Path) -> Job:
    count = max(1, round(3 * scale))

    def prepare() -> None:
        bench = {"spad": {"library": "none"}, "dmd": {"version": "4.3"}, "patterns": "circles"}
        write_text(folder / "bench.yaml", to_yaml(bench | {"count": count}))
        write_text(folder / "probe.yaml", to_yaml(paper_probe().changed(spad={"window": 3e-3})))

    def call() -> None:
        bench, probe = load_bench(folder / "bench.yaml"), load_probe(folder / "probe.yaml")
        connection = SimulatedBench(bench, probe).connect()
        padi.record(bench, probe, tempfile.mkdtemp(dir=folder), connection, simulated=True)

    arguments = "record", "bench.yaml", "--probe", "probe.yaml", "--simulate"
    return Job(f"{count} × 2000 frames", call, prepare, arguments)
