"""Design by gradient: refocus a beam through an aberrator, and place a PaDI probe's optodes."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from experiments.fields import ProbeChoice, Seed, Steps
from fusjax import design
from fusjax.acoustics import FocusedDisc
from fusjax.io.beam import FluidSettings
from fusjax.io.files import replacing, write_text
from fusjax.io.settings import Settings, Unit, to_yaml
from fusjax.padi import score_probe
from fusjax.padi.targets import Family
from fusjax.report.design import draw_layout, draw_refocusing
from fusjax.report.page import Report

_Length = Annotated[float, Unit("m", 1e-4, 0.5)]


class Transducer(Settings):
    radius: _Length
    focus: _Length
    frequency: Annotated[float, Unit("Hz", 2e4, 5e7)]
    pressure: Annotated[float, Unit("Pa", 1, 2e7)]


class Aberrator(Settings):
    z: Annotated[float, Unit("m", 0, 0.5)]
    delay: Annotated[float, Unit("s", 0, 1e-4)]
    grain: _Length


class Config(Settings):
    parts: Annotated[list[Literal["array", "lens", "probe"]], Field(min_length=1)]
    steps: Annotated[int, Field(ge=1, le=10_000)]
    seed: Seed
    transducer: Transducer
    elements: Annotated[int, Field(ge=2, le=2048)]
    medium: FluidSettings
    aberrator: Aberrator
    harmonics: Annotated[int, Field(ge=4, le=32)]
    probe: ProbeChoice
    targets: Family
    training_steps: Steps | None


def _refocus(config: Config, part: str, out: Path) -> tuple[dict[str, Any], Any]:
    shape, options = dict(config.transducer), {"steps": config.steps, "harmonics": config.harmonics}
    size = 3 * config.transducer.radius
    screen = design.random_aberrator(size=size, seed=config.seed, **dict(config.aberrator))
    clear, aberrated = config.medium.fluid(), config.medium.fluid(screen)
    if part == "array":
        source = design.spiral_array(config.elements, **shape)
        found = design.design_delays(source, aberrated, **options)
        files = {"array_centres": source.centres, "array_delays": found.delays}
    else:
        source = FocusedDisc(**shape)
        found = design.design_lens(source, aberrated, **options)
        files = {"lens_delay": found.delays}
    for name, values in (files | {"aberrator_delay": screen.delay}).items():
        with replacing(out / f"{name}.npy") as draft:
            np.save(draft, values)
    cases = {"clear": (source, clear), "aberrated": (source, aberrated), "corrected": found[:2]}
    foci = {
        name: design.focal_plane(*it, harmonics=2 * config.harmonics) for name, it in cases.items()
    }
    metrics: dict[str, Any] = {name: focus.figures for name, focus in foci.items()}
    metrics["restored"] = {n: v / metrics["clear"][n] for n, v in metrics["corrected"].items()}
    return metrics, partial(draw_refocusing, screen, found, foci)


def _place(config: Config, out: Path) -> tuple[dict[str, Any], Any]:
    common = {"targets": config.targets, "seed": config.seed}
    layout = design.design_optodes(config.probe, steps=config.steps, **common)
    write_text(out / "probe.yaml", to_yaml(layout.probe))
    metrics: dict[str, Any] = {}
    for name, probe, step in (("before", config.probe, 0), ("designed", layout.probe, -1)):
        scores = score_probe(probe, steps=config.training_steps, **common)
        metrics[name] = {key: value for key, value in scores.items() if isinstance(value, float)}
        counts = np.broadcast_to(probe.spad.counts, len(probe.detectors)).sum()
        metrics[name] |= {"bits": layout.history[step], "total_counts": counts}
    before, after = (metrics[name]["rms_error_hz"] for name in ("before", "designed"))
    metrics["error_change_percent"] = 100 * (after / before - 1)
    return metrics, partial(draw_layout, config.probe, layout)


def run(config: Config, out: Path) -> Report:
    captions = {
        "array": "An array's delays, designed through the aberrator",
        "lens": "A lens on a focused disc, designed through the aberrator",
        "probe": "The probe before and after; a fibre's area shows its counts",
    }
    metrics, figures = {}, {}
    for part in dict.fromkeys(config.parts):
        done = _place(config, out) if part == "probe" else _refocus(config, part, out)
        metrics[part], figures[captions[part]] = done
    notes = ["Simulated. Beams are judged on a finer grid, and imagers on maps they never saw."]
    return Report("Design by gradient", metrics, figures, notes)
