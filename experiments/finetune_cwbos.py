"""Fine-tune the CW-BOS estimator on a user's photographs, or try that on a simulated rig."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator
from tqdm import tqdm

from experiments.fields import Seed
from fusjax.acoustics import FocusedDisc, Medium
from fusjax.bos.dots import Dots, measure_dots, read_dots
from fusjax.bos.finetune import HELD_FIXED, Tuning, finetune
from fusjax.bos.maps import make_map
from fusjax.bos.models import load_estimator, save_estimator
from fusjax.bos.optics import Projection, Rig
from fusjax.bos.render import Camera
from fusjax.bos.scenes import photograph, project_beam, score_map, true_map
from fusjax.io.rig import RigSettings
from fusjax.io.settings import Settings, Unit, load_settings
from fusjax.report.map import draw_map
from fusjax.report.page import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLE = "Fine-tuning for CW-BOS"
_NOTES = [f"Held fixed: {names}; {why}." for names, why in HELD_FIXED.items()]


class Config(Settings):
    model: Path | None
    photos: Path | Annotated[list[Path], Field(min_length=1, max_length=16)] | None
    rig_file: Path | None
    steps: Annotated[int, Field(ge=1, le=100_000)]
    learning_rate: Annotated[float, Unit("", 1e-7, 1e-2)]
    seed: Seed
    seeds: Annotated[int, Field(ge=1, le=20)]
    pupil: Annotated[float, Unit("", 0.3, 2)]
    dot: Annotated[int, Field(ge=1, le=4)]
    blur: Annotated[float, Unit("", 0.7, 4)]

    @model_validator(mode="after")
    def _photos_have_a_rig(self) -> Self:
        if (self.photos is None) != (self.rig_file is None):
            raise ValueError("give both photos=FOLDER and rig_file=rig.yaml, or neither")
        return self


def run(config: Config, out: Path) -> Report:
    model = load_estimator(config.model)
    tune = partial(finetune, model, steps=config.steps, learning_rate=config.learning_rate)
    if config.photos is None or config.rig_file is None:
        return _trial(config, out, model, tune)
    rig = load_settings(config.rig_file, RigSettings).build()
    folders = config.photos if isinstance(config.photos, list) else [config.photos]
    sets = [read_dots(folder, rig, harmonics=model.harmonics) for folder in folders]
    tuning = tune(sets, rig, seed=config.seed)
    save_estimator(tuning.model, out / "model")
    before, after = (make_map(sets[0], rig, one).p_rms for one in (model, tuning.model))
    caption = "The first set's map after fine-tuning, and its change"
    figure = partial(_draw_maps, after, {"change": after - before})
    return Report(_TITLE, _findings(tuning), {caption: figure}, _NOTES)


def _findings(tuning: Tuning) -> dict[str, Any]:
    return {
        "pupil_over_stated": tuning.pupil,
        "dot_periods": tuning.dot,
        "blur_periods": tuning.blur,
        "held_out_misfit_before": tuning.misfit_before,
        "held_out_misfit_after": tuning.misfit_after,
        "weights_kept": tuning.weights_kept,
    }


def _measure(beam: Projection, actual: Rig, camera: Camera, count: int, seed: int) -> list[Dots]:
    """Independent sets of photographs of one beam, read as if the rig were the paper's."""
    shots = photograph(beam, actual, camera, repeats=count, seed=seed)
    return [measure_dots(islice(shots, 32), Rig(), green=1) for _ in range(count)]


def _trial(config: Config, out: Path, model: Any, tune: Any) -> Report:
    """Tune on one transducer and score on another, in the matched rig and the mismatched one."""
    rig, water = Rig(), Medium()
    taught = project_beam(FocusedDisc(31.6e-3, 63.2e-3, rig.frequency, 150e3), water)
    fresh = project_beam(
        FocusedDisc(28e-3, 60e-3, rig.frequency, 130e3), water, heading=3.2, centre=(4e-4, -1e-3)
    )
    # One exposure five times as long has the noise of the paper's five repeats.
    camera = partial(Camera, electrons=5 * 550, read_noise=3 * 5**0.5)
    rigs = {
        "mismatched": (Rig(f_number=rig.f_number / config.pupil, dot=config.dot), config.blur),
        "matched": (rig, 1.2),
    }
    metrics: dict[str, Any] = {}
    shown: dict[str, xr.DataArray] = {}
    for number, (name, (actual, blur)) in enumerate(rigs.items()):
        sets = [
            _measure(
                beam, actual, camera(blur=blur), config.seeds, 4 * config.seed + 2 * number + i
            )
            for i, beam in enumerate((taught, fresh))
        ]
        rows = []
        for i, (unlabelled, test) in enumerate(tqdm(list(zip(*sets, strict=True)), name)):
            tuning = tune([unlabelled], rig, seed=config.seed + i)
            models = {"before": model, "pupil_only": tuning.untrained, "after": tuning.model}
            maps = {stage: make_map(test, rig, one) for stage, one in models.items()}
            truth = true_map(fresh, maps["before"])
            errors = {
                f"rmse_percent_{stage}": score_map(found, truth)["rmse_percent"]
                for stage, found in maps.items()
            }
            rows.append(errors | _findings(tuning))
            if not shown:
                save_estimator(tuning.model, out / "model")
                shown = {"truth": truth} | {k: maps[k].p_rms - truth for k in ("before", "after")}
        metrics[name] = {key: np.array([row[key] for row in rows]) for key in rows[0]}

    wrong, right = metrics["mismatched"], metrics["matched"]
    extra = wrong["rmse_percent_before"] - right["rmse_percent_before"]
    removed = wrong["rmse_percent_before"] - wrong["rmse_percent_after"]
    summary = {
        "extra_error_removed": removed / np.where(extra > 0, extra, np.nan),
        "matched_error_ratio": right["rmse_percent_after"] / right["rmse_percent_before"],
    }
    caption = "The fresh beam, and the error of its map in the mismatched rig"
    figure = partial(_draw_maps, shown.pop("truth"), shown)
    return Report(_TITLE, summary | metrics, {caption: figure}, _NOTES)


def _draw_maps(p_rms: xr.DataArray, changes: dict[str, xr.DataArray], figure: "Figure") -> None:
    figure.set_size_inches(8, 3 * (1 + len(changes)))
    first, *others = figure.subplots(1 + len(changes))
    draw_map(first, p_rms)
    limit = max(float(abs(change).max()) for change in changes.values())
    for axes, (title, change) in zip(others, changes.items(), strict=True):
        draw_map(axes, change, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set_title(title)
