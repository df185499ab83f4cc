"""Time every feature, as a function and as a command, beside the peers that are at hand."""

import importlib.metadata
import json
import os
import platform
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator
from tqdm import tqdm

from experiments.benchmarks import FEATURES, SIZES, peers
from experiments.benchmarks.tables import as_markdown, draw_times
from fusjax.io.files import write_text
from fusjax.io.settings import Settings
from fusjax.report.page import Report

_FUSJAX = sys.executable, "-c", "from experiments.cli import main; raise SystemExit(main())"
_WORKER = sys.executable, "-m", "experiments.benchmarks.worker"


class Interpreters(Settings):
    """The Python that has each peer installed; by default, this one."""

    jwave: str | None
    kwave: str | None
    multipletau: str | None


class Config(Settings):
    features: Annotated[list[str], Field(min_length=1)] | None
    sizes: list[Literal["small", "usual", "large"]] = Field(min_length=1)
    commands: bool
    peers: bool
    pinton: Path | None
    python: Interpreters

    @field_validator("features")
    @classmethod
    def _known(cls, features: list[str] | None) -> list[str]:
        features = features or ["startup", *FEATURES]
        if unknown := set(features) - {"startup", *FEATURES}:
            raise ValueError(f"no {', '.join(unknown)}; choose from startup, {', '.join(FEATURES)}")
        return list(dict.fromkeys(features))


class _Failed(Exception):
    """A child process failed. The benchmark notes it and goes on."""


def run(config: Config, out: Path) -> Report:
    results, notes = {}, []
    with tempfile.TemporaryDirectory(prefix="inputs-", dir=out) as scratch:
        for name in (bar := tqdm(config.features, unit=" features")):
            bar.set_description(name)
            try:
                root = Path(scratch).absolute()
                results[name] = (
                    _startup(root) if name == "startup" else _feature(name, config, root)
                )
            except _Failed as failure:
                notes.append(f"{name} failed: {failure}")
            write_text(out / "tables.md", as_markdown(results))  # What is done survives a kill.
    for feature in results.values():
        absent = {name: row for name, row in feature.get("peers", {}).items() if "skipped" in row}
        notes += [f"Skipped {name}: {row['skipped']}." for name, row in absent.items()]
    machine = {"cores": os.cpu_count(), "processor": platform.machine()}
    machine |= {"python": platform.python_version(), "jax": importlib.metadata.version("jax")}
    figures = {"Warm time of each function": partial(draw_times, results)}
    notes.append(f"Tables: {out / 'tables.md'}")
    return Report("Benchmarks", results | {"machine": machine}, figures, notes)


def _launch(command: Sequence[Any], folder: Path, cache: Path | None) -> tuple[float, float, str]:
    """Seconds, peak megabytes and the last line printed. `cache` replaces the user's of JAX."""
    environment = os.environ | {"JAX_TRACEBACK_FILTERING": "off"}  # So an error is the last line.
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(cache)} if cache else {}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        started = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - started, status
        log.seek(0)
        last = ["", *log.read().strip().splitlines()][-1]
    if status:
        raise _Failed(last or f"wait status {status}")
    return seconds, peers.megabytes(usage), last


def _time_function(name: str, sizes: str, root: Path) -> dict[str, Any]:
    """Sizes ascend in one process and share one cache, so a first run pays only for new shapes."""
    return json.loads(_launch((*_WORKER, "time", root, name, sizes), root, root / name / "cold")[2])


def _prepare(name: str, sizes: str, root: Path) -> None:
    if FEATURES[name].files or FEATURES[name].peers:
        _launch((*_WORKER, "prepare", root, name, sizes), root, None)


def _time_command(arguments: Sequence[str], folder: Path) -> tuple[float, float, str]:
    """Each run has an output of its own, so that none resumes another."""
    output = secrets.token_hex(4)
    where = [f"hydra.run.dir=run_{output}"] if arguments[0] == "run" else ["-o", f"{output}.nc"]
    return _launch((*_FUSJAX, *arguments, *where), folder, folder.parent / "cache")


def _startup(root: Path) -> dict[str, Any]:
    """Second runs of two commands, against their bound of three imports of JAX plus their work."""
    timers = {
        "help": partial(_launch, (*_FUSJAX, "--help"), root, None),
        "import_jax": partial(_launch, (sys.executable, "-c", "import jax"), root, None),
    }
    work = {}
    for name in ("beam", "map"):
        _prepare(name, "usual", root)
        row = _time_function(name, "usual", root)["usual"]
        timers[name] = partial(_time_command, row["command"], root / name / "usual")
        work[name] = row["function"]["warm_s"]
    rounds = [{name: timer()[0] for name, timer in timers.items()} for _ in range(6)][1:]
    rows = {name: {"median_s": statistics.median(each[name] for each in rounds)} for name in timers}
    rows["help"]["bound_s"] = 0.3
    for name, seconds in work.items():
        rows[name]["bound_s"] = 3 * rows["import_jax"]["median_s"] + seconds
        shutil.rmtree(root / name)
    return rows


def _feature(name: str, config: Config, root: Path) -> dict[str, Any]:
    sizes = ",".join(size for size in SIZES if size in config.sizes)
    _prepare(name, sizes, root)
    result = _time_function(name, sizes, root)
    for size, row in result.items():
        if (arguments := row.pop("command")) and config.commands:
            first, warm = (_time_command(arguments, root / name / size) for _ in range(2))
            row["command"] = {"first_s": first[0], "warm_s": warm[0], "memory_mb": warm[1]}
    if config.peers and "usual" in result and FEATURES[name].peers:
        result["peers"] = {peer: _peer(peer, name, config, root) for peer in FEATURES[name].peers}
    shutil.rmtree(root / name)
    return result


def _peer(name: str, feature: str, config: Config, root: Path) -> dict[str, Any]:
    """The peer and we take turns, since a machine's pace drifts. Each keeps its best turn."""
    python = shutil.which(getattr(config.python, name, None) or sys.executable)
    if python is None:
        return {"skipped": f"python.{name} names no interpreter"}
    folder = root / feature / "usual"
    command = [Path(python).absolute(), peers.__file__, name, folder]
    if name == "pinton":
        if config.pinton is None:
            return {"skipped": "name its checkout with pinton=FOLDER"}
        command.append(config.pinton.absolute())
    theirs, ours, started = [], [], time.perf_counter()
    while len(theirs) < 5 and time.perf_counter() - started < 30:
        try:
            theirs.append(json.loads(_launch(command, folder, folder / name)[2]))
        except _Failed as failure:
            return {"skipped": f"it failed with {failure}"}
        if "skipped" in theirs[-1]:
            return theirs[-1]
        ours.append(_time_function(feature, "usual", root)["usual"]["function"])
    best, own = (min(turns, key=lambda turn: turn["warm_s"]) for turns in (theirs, ours))
    return best | {"ours": own, "speed_up": best["warm_s"] / own["warm_s"]}
