"""Redraw Figures 4 to 6 of the PaDI paper in simulation, and compare the two models."""

import functools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from experiments.fields import Seed, Steps, Windows
from fusjax.dcs.flow import fit_flow
from fusjax.io.probe import ProbeSettings, paper_probe
from fusjax.io.results import save_result
from fusjax.io.settings import Settings
from fusjax.padi.evaluation import as_curves, evaluate, unseen_set
from fusjax.padi.imaging import apply_imager, as_flicker, calibrated, reconstruct
from fusjax.padi.inversion import invert
from fusjax.padi.networks import Imager
from fusjax.padi.phantoms import flowing_tubes, pulsed_video
from fusjax.padi.scores import edge_width, reference_scores, score_images
from fusjax.padi.targets import Family
from fusjax.padi.training import Model, train_imager
from fusjax.report.images import draw_gallery, save_animation
from fusjax.report.page import Draw, Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Study = Literal["vessels", "digits", "depth", "video", "window", "fibres", "flow", "models"]
Outcome = tuple[dict[str, Any], dict[str, Draw]]


class Config(Settings):
    studies: Annotated[list[Study], Field(min_length=1)]
    sweeps: Annotated[list[Family], Field(min_length=1)]
    families: Annotated[list[Family], Field(min_length=1)]
    steps: Steps
    paper_steps: Steps
    test: Windows
    seed: Seed


class Studies:
    """One method per study. They share their trained imagers."""

    def __init__(self, config: Config, out: Path) -> None:
        self.config, self.out, self.probe = config, out, paper_probe()
        self.imager = functools.cache(self._train)

    def _train(self, probe: ProbeSettings, targets: Family, model: Model) -> Imager:
        steps = self.config.paper_steps if model == "paper" else self.config.steps
        seed = self.config.seed
        return train_imager(probe, targets=targets, model=model, steps=steps, seed=seed).imager

    def _test(
        self,
        probe: ProbeSettings,
        seen: Family,
        shown: Family | None = None,
        model: Model = "default",
    ) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        test = unseen_set(probe, shown or seen, self.config.test)
        images, scores = evaluate(self.imager(probe, seen, model), test)
        return test.rate, images.rate.fillna(0).to_numpy(), scores

    def vessels(self) -> Outcome:
        truth, learned, scores = self._test(self.probe, "vessels")
        curves = as_curves(self.probe, unseen_set(self.probe, "vessels", self.config.test).curves)
        inverted = invert(self.probe, curves).rate.to_numpy()
        rows = {"truth": truth, "learned": learned, "model-based": inverted}
        return scores | {"model_based": score_images(inverted, truth)}, {
            "Figure 4B: the twelve curves of the first map": partial(_draw_curves, curves.g2[0]),
            "Figure 4C: learned against model-based": partial(draw_gallery, rows),
        }

    def digits(self) -> Outcome:
        scores, rows = {}, {}
        for shown in ("letters", "digits"):
            rows[shown], rows[f"image of {shown}"], scores[shown] = self._test(
                self.probe, "letters", shown
            )
        return scores, {"Figure 5A, B: a model trained on letters": partial(draw_gallery, rows)}

    def depth(self) -> Outcome:
        scores, rows = {}, {}
        for millimetres in (5, 8):
            probe, name = (
                self.probe.changed(medium={"thickness": millimetres / 1e3}),
                f"{millimetres} mm",
            )
            rows["truth"], rows[name], found = self._test(probe, "circles")
            width = edge_width(rows[name], rows["truth"], probe.field.pixel)
            scores[name] = found | {"edge_width_m": width}
        return scores, {"Figure 5C, E: two rates at two depths": partial(draw_gallery, rows)}

    def video(self) -> Outcome:
        probe = self.probe.changed(spad={"window": 0.3})
        curves = pulsed_video(probe, "circles", seed=self.config.seed)
        images = reconstruct(self.imager(probe, "circles", "default"), curves)
        save_result(images, self.out / "video.nc", "images", probe)
        save_animation(images, self.out / "video.gif")
        truth, found = curves.rate.to_numpy(), images.rate.fillna(0).to_numpy()
        gamma = fit_flow(probe.build(), probe.spad.lag_times, curves.g2.to_numpy()).gamma
        rows, time = {"truth": truth[5:], "image": found[5:]}, curves.time.to_numpy()
        return score_images(found, truth) | reference_scores(truth), {
            "Figure 5D: frames of a 3 s video": partial(
                draw_gallery, rows, titles=[f"{t:.1f} s" for t in time[5:]]
            ),
            "Figure 5F: the decay rate at four fibres": partial(_draw_rates, time, gamma),
        }

    def window(self) -> Outcome:
        probes = {t: self.probe.changed(spad={"window": t}) for t in (0.1, 0.2, 0.3, 0.4)}
        return self._sweep("Figure 5G", "integration time (s)", probes)

    def fibres(self) -> Outcome:
        return self._sweep("Figure 5H", "fibres", {n: paper_probe(n) for n in (3, 4, 6, 12)})

    def _sweep(self, figure: str, label: str, probes: dict[Any, ProbeSettings]) -> Outcome:
        scores = {
            family: {value: self._test(probe, family)[2] for value, probe in probes.items()}
            for family in self.config.sweeps
        }
        return scores, {f"{figure}: scores against {label}": partial(_draw_sweep, label, scores)}

    def flow(self) -> Outcome:
        imager = self.imager(self.probe, "tubes", "default")
        curves, baseline = flowing_tubes(self.probe, 12, seed=self.config.seed)
        found = apply_imager(imager, as_flicker(imager, calibrated(imager, curves, baseline))).rate
        speed = curves.speed.to_numpy()
        truth = speed * 12e3 / speed.max()
        rates = {f"{1e3 * v:.1f} mm/s": found[speed == v].mean() for v in np.unique(speed)}
        scores = {"mean_rate_hz": rates}
        rows = {"truth": truth, "image": found}
        return score_images(found, truth) | reference_scores(truth) | scores, {
            "Figure 6: flow in tubes, from a model trained on flicker; the truth shows 8 mm/s as "
            "12 kHz": partial(draw_gallery, rows)
        }

    def models(self) -> Outcome:
        scores, figures = {}, {}
        for family in self.config.families:
            rows, scores[family] = {}, {}
            for model in ("default", "paper"):
                rows["truth"], rows[model], scores[family][model] = self._test(
                    self.probe, family, model=model
                )
            figures[f"The two models on {family}"] = partial(draw_gallery, rows)
        return scores, figures


def run(config: Config, out: Path) -> Report:
    studies, metrics, figures = Studies(config, out), {}, {}
    for name in config.studies:
        study: Callable[[], Outcome] = getattr(studies, name)
        metrics[name], drawn = study()
        figures |= drawn
    notes = [f"Everything is simulated, and each imager trained for {config.steps} steps."]
    return Report("The PaDI paper's figures", metrics, figures, notes)


def _draw_curves(g2: Any, figure: "Figure") -> None:
    whole, detail = figure.subplots(1, 2)
    whole.plot(g2.lag * 1e6, g2.T, linewidth=0.8)
    whole.set(xlabel="lag (µs)", ylabel="g2")
    detail.plot(g2.lag * 1e6, (g2 - g2.mean("channel")).T, linewidth=0.8)
    detail.set(xlabel="lag (µs)", ylabel="g2 less the mean of the fibres")


def _draw_rates(time: np.ndarray, gamma: np.ndarray, figure: "Figure") -> None:
    axes = figure.subplots()
    for channel in (0, 3, 6, 9):
        axes.plot(time, gamma[:, channel], ".-", label=f"fibre {channel}")
    axes.set(xlabel="start of the window (s)", ylabel="γ (1/s)")
    axes.legend()


def _draw_sweep(label: str, scores: dict[Any, dict], figure: "Figure") -> None:
    names = {"ssim": "SSIM", "variance_explained": "variance explained"}
    for axes, (key, name) in zip(figure.subplots(1, 2), names.items(), strict=True):
        for family, points in scores.items():
            (line,) = axes.plot(list(points), [p[key] for p in points.values()], "o-", label=family)
            for reference, style in (("blank", ":"), ("mean", "--")):
                level = next(iter(points.values()))[reference][key]
                axes.axhline(level, color=line.get_color(), ls=style, label=f"{reference} image")
        axes.set(xlabel=label, ylabel=name)
    figure.axes[0].legend()
