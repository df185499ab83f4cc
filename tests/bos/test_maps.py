"""The shipped estimator and the map, on made-up beams that are not in its training set."""

import importlib
import sys
from dataclasses import replace
from types import SimpleNamespace

import equinox as eqx
import jax
import numpy as np
import pytest

from fusjax.bos import Projection, Rig, patch_spectrum, render_patches, shift_grid
from fusjax.bos.dots import Dots
from fusjax.bos.maps import make_map
from fusjax.bos.models import load_estimator
from fusjax.bos.scenes import score_map, true_map
from fusjax.errors import InputError
from fusjax.qa.metrics import measure_focus
from fusjax.report.map import map_report

GRID = (96, 28)


def gaussian_beam(rig, smear, waist=1.6e-3, heading=0.0, centre=(0.0, 0.0)):
    """A two-dimensional Gaussian beam that moves its focal dot by `smear` periods RMS."""
    spacing = np.array([0.2e-3, 1.2e-3])
    x, z = ((np.arange(n) - (n - 1) / 2) * d for n, d in zip(GRID, spacing, strict=True))
    spread = 1 + 2j * z / (float(rig.wavenumber) * waist**2)
    field = np.exp(-(x[:, None] ** 2) / waist**2 / spread) / np.sqrt(spread)
    field *= np.sqrt(2) * smear / float(rig.sensitivity)
    return Projection(field[..., None], spacing=spacing, heading=heading, centre=centre)


@jax.jit
def spectra(beam, rig, position, dot):
    silence = eqx.tree_at(lambda p: p.harmonics, beam, 0 * beam.harmonics)
    options = {"size": 26, "blur": 0.032, "instants": 32, "dot": dot}
    on, off = (patch_spectrum(render_patches(p, rig, **options), 8) for p in (beam, silence))
    return beam.sample(on, position * rig.cell), off[0, 0]


def dots_of(beam, rig, shifts=4, noise=0.04, seed=0, dot=0.125):
    cells = np.indices((17, 17)).reshape(2, -1).T - 8.3
    position = (cells + shift_grid(rig, shifts)[:, None] / rig.period).reshape(-1, 2)
    on, off = map(np.asarray, spectra(beam, rig, np.resize(position, (17 * 17 * 16, 2)), dot))
    count, sigma = len(position), noise * off[8, 0].real
    error = np.random.default_rng(seed).normal(0, sigma / np.sqrt(2), (2, count, 17, 9))
    on = np.complex64(on[:count] + error[0] + 1j * error[1])
    per_dot = np.zeros(count, int), np.full(count, sigma), np.ones(count, bool)
    return Dots(position, on, off[None], *per_dot, {}, [], 32, shifts**2, 1, 44.0, 0.0)


@pytest.fixture(scope="module")
def estimator():
    return load_estimator()


@pytest.mark.parametrize("seed", range(5))
def test_any_rig_and_heading_gives_the_beam(estimator, seed):
    rng = np.random.default_rng(seed)
    rig = Rig(
        frequency=np.geomspace(0.8e6, 5e6, 5)[seed],
        beam_to_screen=rng.uniform(0.06, 0.12),
        f_number=rng.uniform(4, 11),
        pixel_pitch=rng.uniform(75e-6, 95e-6),
    )
    heading, centre = rng.uniform(-1.5, 1.5), rng.uniform(-1e-3, 1e-3, 2)
    beam = gaussian_beam(rig, rng.uniform(0.04, 0.12), heading=heading, centre=centre)
    result = make_map(dots_of(beam, rig, seed=seed, dot=rng.uniform(0.08, 0.16)), rig, estimator)
    score, focus = score_map(result, true_map(beam, result)), measure_focus(result)
    assert score["rmse_percent"] < 2
    assert abs(score["peak_error_percent"]) < 4
    assert score["within_two_std_percent"] > 88
    assert result.heading == pytest.approx(heading, abs=0.05)
    if not focus.hidden:
        assert focus.width == pytest.approx(2 * np.sqrt(np.log(2)) * 1.6e-3, rel=0.05)
        assert abs(beam.turn(np.array([focus.x, focus.z]) - centre)[0]) < 5e-5


@pytest.mark.parametrize(("shifts", "percent"), [(1, 4), (2, 2), (3, 2)])
def test_fewer_shifts_still_map(estimator, shifts, percent):
    beam = gaussian_beam(rig := Rig(), 0.1)
    result = make_map(dots_of(beam, rig, shifts), rig, estimator)
    assert score_map(result, true_map(beam, result))["rmse_percent"] < percent


@pytest.mark.parametrize("seed", range(3))
def test_silence_is_not_a_beam(estimator, seed):
    rig = Rig()
    result = make_map(dots_of(gaussian_beam(rig, 0.0), rig, noise=0.09, seed=seed), rig, estimator)
    assert np.sqrt((result.p_rms**2).mean()) < 200
    assert "No beam was detected" in map_report(result).summary()
    assert np.isnan(measure_focus(result).peak)


def test_a_faint_beam_is_detected(estimator):
    rig = Rig()
    assert make_map(dots_of(gaussian_beam(rig, 0.012), rig), rig, estimator).detected


def test_a_smeared_focus_is_masked_and_has_no_peak(estimator):
    rig = Rig()
    result = make_map(dots_of(gaussian_beam(rig, 0.65, waist=1.1e-3), rig), rig, estimator)
    assert result.masked_smeared > 10
    assert np.isnan(result.p_rms.sel(x=0, z=0, method="nearest"))
    assert np.isnan(map_report(result).metrics["peak (Pa m)"])


@pytest.mark.parametrize("radius", [0.7, 2.5, 5])
def test_a_hidden_focus_is_not_a_lower_peak(estimator, radius, tmp_path):
    dots = dots_of(gaussian_beam(rig := Rig(), 0.1, waist=1.1e-3), rig)
    valid = np.hypot(*dots.position.T) > radius
    dots = replace(dots, valid=valid, masked={"hidden": int((~valid).sum())})
    report = map_report(make_map(dots, rig, estimator))
    assert np.isnan(report.metrics["peak (Pa m)"])
    assert report.metrics["masked dots"]["hidden"] == (~valid).sum()
    report.write(tmp_path / "map.html")
    assert "its peak is not known" in (tmp_path / "map.html").read_text()


def test_a_speck_on_the_focus_is_bridged(estimator):
    dots = dots_of(beam := gaussian_beam(rig := Rig(), 0.1, waist=1.1e-3), rig)
    speck = np.all(np.abs(dots.position) < 0.5, axis=1)
    result = make_map(
        replace(dots, valid=~speck, on=dots.on * ~speck[:, None, None]), rig, estimator
    )
    assert measure_focus(result).peak == pytest.approx(np.sqrt(beam.mean_square.max()), rel=0.04)


def test_interleaved_readings_are_not_carried_into_a_hole(estimator):
    plain = SimpleNamespace(
        read=lambda *seen: replace(estimator.read(*seen), pupil=None, faint=None)
    )
    dots = dots_of(gaussian_beam(rig := Rig(), 0.1), rig)
    speck = np.all(np.abs(dots.position - 3) < 0.5, axis=1)
    result = make_map(replace(dots, valid=~speck), rig, plain)
    middle = 3 * float(rig.cell)
    assert np.isnan(result.p_rms.sel(x=middle, z=middle, method="nearest"))


def test_a_focus_narrower_than_the_pupil_has_no_peak(estimator):
    rig = Rig(frequency=5e6, f_number=3.5)
    result = make_map(dots_of(gaussian_beam(rig, 0.1, waist=0.45e-3), rig), rig, estimator)
    assert measure_focus(result).hidden


def test_what_cannot_be_read_is_refused(estimator):
    dots = dots_of(gaussian_beam(rig := Rig(), 0.1), rig)
    with pytest.raises(InputError, match=r"only 0 dots.*4624 saturated"):
        make_map(replace(dots, valid=~dots.valid, masked={"saturated": 4624}), rig, estimator)
    with pytest.raises(InputError, match="dot periods from the screen"):
        make_map(dots, Rig(beam_to_screen=0.006), estimator)


def test_independent_photographs(shared, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(shared / "acceptance")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    simulator = importlib.import_module("bos_photos")
    simulator.make(simulator.SCENES["focus_1160"], tmp_path)
    done = cli("map", tmp_path / "photos", "--rig", tmp_path / "rig.yaml", "-o", tmp_path / "m.nc")
    assert done.status == 0 and (tmp_path / "m.html").exists()
    score = simulator.score(tmp_path, tmp_path / "m.nc")
    assert score["rmse_percent"] <= 2 and abs(score["peak_error_percent"]) <= 3
