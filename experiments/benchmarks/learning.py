"""Benchmarks of what runs on gradients. Each one's command is its experiment, at the usual size."""

import functools
from pathlib import Path

from experiments.benchmarks import Job
from experiments.benchmarks.bos import RIG, save_photographs
from experiments.benchmarks.dcs import save_imager, save_windows
from fusjax.acoustics import Medium
from fusjax.bos import Rig
from fusjax.bos.dots import read_dots
from fusjax.bos.examples import render_examples, simulate_beams
from fusjax.bos.finetune import finetune
from fusjax.bos.models import load_estimator
from fusjax.bos.network import SmearNetwork
from fusjax.bos.training import train_estimator
from fusjax.design import design_delays, random_aberrator, spiral_array
from fusjax.io.curves import load_g2
from fusjax.io.files import write_text
from fusjax.io.settings import to_yaml
from fusjax.padi import finetune_imager, load_imager, paper_probe, train_imager
from fusjax.sensitivity import dcs_study

_beams = functools.cache(lambda: simulate_beams(1, 16))


def _experiment(scale: float, overrides: str, *more: str) -> tuple[str, ...]:
    return ("run", *overrides.split(), *more) if scale == 1 else ()


def train_cwbos(scale: float, folder: Path) -> Job:
    rigs, steps = round(20 * scale), round(50 * scale)
    return Job(
        f"{rigs} rigs, {steps} steps",
        lambda: train_estimator(SmearNetwork(), render_examples(_beams(), rigs), steps=steps),
        command=_experiment(scale, f"+exp=cwbos sources=1 harmonics=16 rigs={rigs} steps={steps}"),
    )


def train_padi(scale: float, folder: Path) -> Job:
    steps = round(40 * scale)
    return Job(
        f"{steps} steps",
        lambda: train_imager(paper_probe(), steps=steps).losses,
        command=_experiment(scale, f"+exp=padi steps={steps} test=16"),
    )


def finetune_cwbos(scale: float, folder: Path) -> Job:
    steps, photos = round(40 * scale), folder / "photos"
    return Job(
        f"32 photographs, {steps} steps",
        lambda: finetune(load_estimator(), [read_dots(photos, Rig())], Rig(), steps=steps).pupil,
        lambda: save_photographs(photos, 32),
        _experiment(scale, f"+exp=finetune photos=photos steps={steps}", f"rig_file='{RIG}'"),
    )


def finetune_padi(scale: float, folder: Path) -> Job:
    steps, model = round(20 * scale), folder.parent / "model"
    return Job(
        f"64 windows, {steps} steps",
        lambda: finetune_imager(load_imager(model), load_g2(folder / "g2.nc"), steps=steps).losses,
        lambda: (save_windows(64, folder, diffusion=6.5e-13), save_imager(model)),
        _experiment(scale, f"+exp=finetune task=padi curves=g2.nc model=../model steps={steps}"),
    )


def sensitivity(scale: float, folder: Path) -> Job:
    probe = paper_probe(max(1, round(6 * scale)))
    return Job(
        f"a flow index from {len(probe.detectors)} × 400 lags",
        lambda: dcs_study(probe).differentiate().cramer_rao(),
        lambda: write_text(folder / "probe.yaml", to_yaml(probe)),
        _experiment(scale, "+exp=sensitivity study=dcs probe=probe.yaml"),
    )


def design(scale: float, folder: Path) -> Job:
    elements = round(128 * scale)
    array = spiral_array(elements, radius=15e-3, focus=35e-3, frequency=1e6, pressure=350e3)
    screen = random_aberrator(z=6e-3, size=45e-3, delay=0.25e-6, grain=6e-3)
    return Job(
        f"{elements} delays, 4 gradients",
        lambda: design_delays(array, Medium(inserts=[screen]), steps=4).history,
        command=_experiment(scale, "+exp=design parts=[array] steps=4"),
    )
