"""Fine-tune a PaDI imager on unlabelled curves: a user's, or those of simulated rigs."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from experiments.fields import Seed, Steps
from fusjax.errors import naming
from fusjax.io.files import write_text
from fusjax.io.probe import ProbeSettings, load_probe, paper_probe
from fusjax.io.settings import Settings, Unit, to_yaml
from fusjax.io.windows import load_windows
from fusjax.padi.evaluation import as_curves, unseen_set
from fusjax.padi.finetune import FEWEST_WINDOWS, MOST_WINDOWS, FineTuning, finetune_imager
from fusjax.padi.imaging import apply_imager, calibrated, check_probe
from fusjax.padi.networks import Imager, load_imager
from fusjax.padi.rig import ALWAYS_FIXED, UNKNOWNS, moved
from fusjax.padi.scores import reference_scores, score_images
from fusjax.padi.simulator import Labelled, simulate_set
from fusjax.padi.training import train_imager
from fusjax.report.images import draw_gallery
from fusjax.report.page import Report

_Factor = Annotated[float, Unit("", 0.5, 2)]


class Config(Settings):
    model: Path | None
    curves: Path | None
    probe: Path | None
    steps: Steps
    seed: Seed
    pretraining_steps: Steps
    seeds: Annotated[int, Field(ge=1, le=100)]
    windows: Annotated[int, Field(ge=FEWEST_WINDOWS, le=MOST_WINDOWS)]
    diffusion: _Factor
    reduced_scattering: _Factor
    beta: tuple[_Factor, _Factor]
    gain: tuple[_Factor, _Factor]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.curves is not None and self.model is None:
            raise ValueError("name the model to adapt to these curves, as model=FOLDER")
        return self


def run(config: Config, out: Path) -> Report:
    probe = None if config.probe is None else load_probe(config.probe)
    if config.model is None:
        imager = train_imager(probe or paper_probe(), steps=config.pretraining_steps).imager
    else:
        imager = load_imager(config.model)
    if probe is not None:
        with naming(config.probe):
            check_probe(imager, probe)
    if config.curves is None:
        return _trial(config, imager, out)
    curves = load_windows(config.curves, probe or imager.nominal)
    with naming(config.curves):
        result = finetune_imager(imager, curves, steps=config.steps, seed=config.seed)
    _save(result, out)
    rows, novelty = {}, {}
    for name, model in {"before": imager, "after": result.imager}.items():
        found = apply_imager(model, calibrated(model, curves, None))
        rows[name], novelty[name] = found.rate, np.nanmedian(found.novelty)
    metrics = {"windows": curves.sizes["time"], "median_novelty": novelty, **_rig(result)}
    figures = {"The first windows": partial(draw_gallery, rows)}
    return Report("PaDI fine-tuning", metrics, figures, _notes(result))


def _trial(config: Config, imager: Imager, out: Path) -> Report:
    def look(model: Imager, test: Labelled) -> tuple[np.ndarray, float]:
        rate = apply_imager(
            model, calibrated(model, as_curves(model.probe, test.curves), None)
        ).rate
        return rate, score_images(rate, test.rate)["rms_error_hz"]

    def adapt(rig: ProbeSettings, seed: int) -> FineTuning:
        unlabelled = simulate_set(rig, imager.targets, config.windows, seed=seed + 1).curves
        return finetune_imager(imager, as_curves(rig, unlabelled), steps=config.steps, seed=seed)

    home = unseen_set(imager.probe, imager.targets, 512)
    matched, runs, rows, notes = look(imager, home)[1], {}, {}, []
    shift = {name: np.log(getattr(config, name)) for name in ("diffusion", "reduced_scattering")}
    for seed in range(config.seed, config.seed + config.seeds):
        random, channels = np.random.default_rng(seed), len(imager.probe.detectors)
        beta, gain = (
            random.uniform(min(span), max(span), channels) for span in (config.beta, config.gain)
        )
        rig = moved(imager.probe, shift, beta=beta, counts=gain)
        result, test = adapt(rig, seed), unseen_set(rig, imager.targets, 512)
        (old, before), (new, after) = look(imager, test), look(result.imager, test)
        runs[f"seed_{seed}"] = {
            "error_before_hz": before,
            "error_after_hz": after,
            "extra_error_removed": (before - after) / (before - matched)
            if before > matched
            else None,
            "matched_error_after_hz": look(adapt(imager.probe, seed).imager, home)[1],
            **_rig(result),
        }
        if not rows:
            rows, notes = {"truth": test.rate, "before": old, "after": new}, _notes(result)
            _save(result, out)
    removed = [run["extra_error_removed"] for run in runs.values()]
    metrics = {
        "extra_error_removed": None if None in removed else min(removed),
        "matched_error_hz": matched,
        "matched_error_after_hz": max(run["matched_error_after_hz"] for run in runs.values()),
        **reference_scores(home.rate),
        **runs,
    }
    figures = {"Fresh windows from the first mismatched rig": partial(draw_gallery, rows)}
    notes = ["The rigs are simulated. The first three figures are for the worst seed.", *notes]
    return Report("PaDI fine-tuning on simulated rigs", metrics, figures, notes)


def _save(result: FineTuning, out: Path) -> None:
    result.imager.save(out / "model")
    write_text(out / "fitted_probe.yaml", to_yaml(result.imager.probe))


def _rig(result: FineTuning) -> dict[str, Any]:
    probe, fit = result.imager.probe, result.rig
    values = probe.medium.stack[0].model_dump()
    return {
        "fitted": {name: values[name] for name in fit.free}
        | probe.spad.model_dump(include={"beta", "counts"}),
        "held_fixed": [name for name in UNKNOWNS if name not in fit.free] + list(ALWAYS_FIXED),
        "relative_error_if_fitted": fit.errors,
    }


def _notes(result: FineTuning) -> list[str]:
    fixed = ", ".join(name for name in UNKNOWNS if name not in result.rig.free)
    notes = [
        f"Held fixed, because the data cannot determine them to 5%: {fixed or 'none'}. The fitted "
        "values absorb their errors, so they are not measurements of the medium.",
        "Also held fixed: thickness, flicker efficiency and the fibres' positions, which trade "
        "against the unknown maps.",
        "A fibre's gain cancels from g2. It is fitted from the noise, as `counts`, with the number "
        "of pixels held fixed.",
    ]
    same = ["The curves match the model's rig, so the model is saved unchanged."]
    return notes if result.losses.size else same + notes
