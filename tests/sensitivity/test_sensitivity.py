"""Sensitivities against closed forms, finite differences and simulated estimates."""

import json
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from fusjax.acoustics import Bowl, FocusedDisc, Layer, Medium, march, plan_beam
from fusjax.bos.optics import Rig
from fusjax.bos.render import Camera
from fusjax.dcs import fit_flow, intensity_correlation
from fusjax.errors import InputError
from fusjax.io.probe import paper_probe
from fusjax.padi.noise import curve_noise
from fusjax.sensitivity import (
    Study,
    bos_study,
    dcs_study,
    diffraction_study,
    padi_study,
    steepening_study,
)

TIMES = np.linspace(0, 1, 50)


def line(inputs):
    """A straight line, measured with noise 0.1. Its `slope` and `gain` look alike."""
    data = (inputs["offset"] + inputs["gain"] * inputs["slope"] * TIMES) / 0.1
    return {"slope": inputs["slope"], "cube": inputs["slope"] ** 3 * inputs["radius"]}, data


LINE = Study({"offset": 1.0, "slope": 2.0, "gain": 1.0, "radius": 0.5}, line, ("offset", "slope"))


def test_bounds_and_budget_of_a_straight_line():
    result = LINE.differentiate()
    std = 0.1 / np.sqrt(np.sum((TIMES - 0.5) ** 2))
    assert result.cramer_rao()["slope"] == pytest.approx(std, rel=1e-5)
    assert result.elasticity()["cube"]["slope"] == pytest.approx(3)
    assert result.jacobian()["cube"]["radius"] == pytest.approx(8)
    budget = result.budget({"gain": "2 %", "radius": "5 mm"})["cube"]
    parts = {"gain": -0.06, "radius": 0.01, "noise": 1.5 * std}
    assert budget == pytest.approx(parts | {"total": np.linalg.norm([*parts.values()])}, rel=1e-4)


def test_parameters_that_look_alike_have_no_bound():
    bounds = LINE.differentiate(fitted=["offset", "slope", "gain"]).cramer_rao()
    assert np.isinf([bounds["slope"], bounds["gain"]]).all()
    assert bounds["offset"] == pytest.approx(LINE.differentiate().cramer_rao()["offset"], rel=1e-4)


@pytest.mark.parametrize(
    ("tolerances", "cause"),
    [({"gian": 0.1}, "gain"), ({"radius": "1 Hz"}, "convert"), ({"slope": 0.1}, "is fitted")],
)
def test_bad_tolerances_are_refused(tolerances, cause):
    with pytest.raises(InputError, match=cause):
        LINE.differentiate().budget(tolerances)


def test_layers_and_vectors_have_their_own_names():
    medium = Medium(inserts=[Layer(0.01, Medium(sound_speed=1540))])
    names = Study({"medium": medium, "gains": jnp.array([1.0, 2.0])}, line).parameters
    assert (names["sound_speed"], names["insert_0_sound_speed"], names["gains_1"]) == (
        1500,
        1540,
        2,
    )


def test_the_default_experiment_matches_finite_differences(experiment):
    elasticity = experiment("sensitivity")["elasticity"]
    source = {"radius": 0.0316, "focus": 0.0632, "frequency": 1.16e6, "pressure": 152.5e3}
    water = {"sound_speed": 1500, "density": 1000, "beta": 3.5}
    plan = plan_beam(FocusedDisc(**source), Medium(), z=[0.0632])

    def peaks(name, factor):
        parts = [
            {k: v * (factor if k == name else 1) for k, v in p.items()} for p in (source, water)
        ]
        beam = march(FocusedDisc(**parts[0]), Medium(**parts[1]), plan)
        return np.log(np.abs([beam.p_max[0], beam.p_min[0]]))

    for name in source | water:
        slopes = (peaks(name, np.exp(0.002)) - peaks(name, np.exp(-0.002))) / 0.004
        found = [elasticity[output][name] for output in ("p_max", "p_min")]
        np.testing.assert_allclose(found, slopes, atol=0.005, err_msg=name)
    # From an independent float64 solver. An echo from the grid's wall would shift these.
    found = [elasticity[output]["sound_speed"] for output in ("p_max", "p_min")]
    assert found == pytest.approx([-1.982, -0.471], abs=0.012)
    # Only pressure × β / density matters, so these follow from the pressure's elasticity.
    for row in elasticity.values():
        assert row["beta"] == pytest.approx(row["pressure"] - 1, abs=1e-3)
        assert row["density"] == pytest.approx(1 - row["pressure"], abs=1e-3)


def test_diffraction_follows_oneil():
    """At the centre of curvature the amplitude is p k h, and the width goes as 1 / (k radius)."""
    study = diffraction_study(Bowl(0.012, 0.03, 1e6, 1e5), Medium(attenuation_db_cm_mhz=0))
    found = study.differentiate(["frequency", "radius", "sound_speed"]).elasticity()
    expected = {"frequency": 1, "radius": 1 + 1 / np.sqrt(1 - 0.4**2), "sound_speed": -1}
    assert found["p_max"] == pytest.approx(expected, abs=0.03)
    assert found["width"]["frequency"] == pytest.approx(-1, abs=0.06)


def test_steepening_follows_fubini():
    distance = 0.5 * 1000 * 1500**3 / (3.5 * 2 * np.pi * 1e12)
    wave = {"pressure": 1e6, "frequency": 1e6, "distance": distance}
    found = steepening_study(Medium(attenuation_db_cm_mhz=0), **wave).differentiate().elasticity()
    sigma = special.jvp(2, 1.0) / special.jv(2, 1.0) - 1
    expected = {"pressure": 1 + sigma, "beta": sigma, "distance": sigma, "sound_speed": -3 * sigma}
    assert {name: found["harmonic_2"][name] for name in expected} == pytest.approx(
        expected, abs=2e-3
    )


def test_photographs_measure_pressure_times_deflection():
    source = FocusedDisc(9.55e-3, 38.2e-3, 2.25e6, 150e3)
    study = bos_study(source, Medium(), Rig(), Camera(), shifts=2)
    result = study.differentiate(["piezo_optic", "beam_to_screen"])
    assert result.outputs["p_rms"] == pytest.approx(1999, rel=0.003)
    assert result.elasticity()["displacement"]["beam_to_screen"] == pytest.approx(1, abs=1e-3)
    budget = result.budget({"piezo_optic": "2 %"})["p_rms"]
    assert budget["piezo_optic"] == pytest.approx(-0.02, abs=0.002)
    assert 1e-5 < budget["noise"] < 3e-3


@pytest.fixture(scope="module")
def probe():
    return paper_probe(3).changed(spad={"lags": 128})


def test_a_flow_budget_and_bound_match_fits(probe):
    result = dcs_study(probe).differentiate()
    lags = probe.spad.lag_frames * probe.spad.frame_period
    clean = np.asarray(intensity_correlation(probe.build(), lags, beta=probe.spad.beta))
    misjudged = probe.changed(medium={"reduced_scattering": 707}).build()
    shift = fit_flow(misjudged, lags, clean).bfi.mean() / 5.4e-13 - 1
    budget = result.budget({"reduced_scattering": "1 %", "wavelength": "1 %"})["bfi"]
    assert budget["reduced_scattering"] == pytest.approx(shift, rel=0.1)
    assert budget["wavelength"] == pytest.approx(0.02, rel=1e-3)
    noise = np.random.default_rng(0).multivariate_normal(
        0 * lags, curve_noise(probe).covariance[0], (200, 3)
    )
    scatter = fit_flow(probe.build(), lags, clean + noise, min_g1=0.05).bfi.mean(axis=1).std()
    assert 0.9 < scatter / result.cramer_rao()["diffusion"] < 1.6


@pytest.mark.slow
def test_bounds_on_a_flickering_disc_fall_with_the_window(probe):
    longer = probe.changed(spad={"window": 1.6})
    results = [padi_study(each).differentiate(["rate"]) for each in (probe, longer)]
    short, long = (result.cramer_rao() for result in results)
    assert 0 < short["target_x"] < 2e-3
    assert long == pytest.approx({name: bound / 2 for name, bound in short.items()}, rel=0.02)
    assert (
        results[0].outputs["g2_change"] < 0 < results[0].elasticity()["g2_change"]["target_radius"]
    )


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_a_multirun_sweep(launcher, tmp_path):
    arguments = ["--multirun", "+exp=sensitivity", "study=steepening", "z=0.05,0.1"]
    arguments += [f"hydra/launcher={launcher}", "hydra.sweep.dir=sweep"]
    subprocess.run([sys.executable, "-m", "experiments.run", *arguments], cwd=tmp_path, check=True)
    near, far = (json.loads((tmp_path / f"sweep/{job}/metrics.json").read_text()) for job in (0, 1))
    assert far["value"]["harmonic_2"] == pytest.approx(2 * near["value"]["harmonic_2"], rel=0.02)
