"""Train a PaDI imager, and score it on windows that it never saw."""

from functools import partial
from pathlib import Path

from experiments.fields import ProbeChoice, Seed, Steps, Windows
from fusjax.errors import naming
from fusjax.io.curves import load_g2
from fusjax.io.results import save_result
from fusjax.io.settings import Settings
from fusjax.padi.evaluation import as_curves, evaluate, unseen_set
from fusjax.padi.imaging import labelled_set
from fusjax.padi.inversion import invert
from fusjax.padi.scores import score_images
from fusjax.padi.simulator import Labelled
from fusjax.padi.targets import Family
from fusjax.padi.training import Model, train_imager
from fusjax.report.images import draw_gallery
from fusjax.report.page import Report

_INVERTED = 64


class Config(Settings):
    probe: ProbeChoice
    targets: Family
    model: Model
    steps: Steps | None
    seed: Seed
    test: Windows
    recorded: Path | None


def run(config: Config, out: Path) -> Report:
    probe, training = config.probe, None
    if config.recorded is None:
        test = unseen_set(probe, config.targets, config.test)
        notes = ["The training and test windows are simulated."]
    else:
        recorded = load_g2(config.recorded)
        with naming(config.recorded):
            curves, rate = labelled_set(probe, recorded)
        kept = len(rate) - min(config.test, len(rate) // 5)
        training, test = Labelled(curves[:kept], rate[:kept]), Labelled(curves[kept:], rate[kept:])
        notes = [f"The test windows are the last {len(test.rate)} of the recording."]
    options = config.model_dump(include={"targets", "model", "steps", "seed"})
    imager, losses = train_imager(
        probe, recorded=training, checkpoints=out / "checkpoints", **options
    )
    imager.save(out / "model")
    save_result(as_curves(probe, *test), out / "test.nc", "g2", probe)

    images, metrics = evaluate(imager, test)
    inverted = invert(probe, as_curves(probe, test.curves[:_INVERTED])).rate.to_numpy()
    metrics["model_based"] = score_images(inverted, test.rate[:_INVERTED]) | {
        "windows": len(inverted)
    }
    metrics["training"] = {"steps": len(losses), "final_loss": losses[-50:].mean()}
    rows = {
        "truth": test.rate,
        "learned": images.rate.to_numpy(),
        "its error bar": images.rate_std.to_numpy(),
        "model-based": inverted,
    }
    figures = {"Unseen maps and their images": partial(draw_gallery, rows)}
    return Report(f"PaDI: the {config.model} model on {config.targets}", metrics, figures, notes)
