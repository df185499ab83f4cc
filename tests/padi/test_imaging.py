import numpy as np
import pytest
from PIL import Image

from fusjax.errors import InputError
from fusjax.io.curves import load_g2
from fusjax.io.results import load_result, save_result
from fusjax.io.settings import to_yaml
from fusjax.padi import (
    draw_targets,
    load_imager,
    paper_probe,
    reconstruct,
    score_images,
    simulate_curves,
)
from fusjax.padi.features import match_recording
from fusjax.padi.imaging import apply_imager, as_flicker, labelled_set
from fusjax.padi.simulator import build_simulator

TRUTH = draw_targets("circles", 64, seed=7)


def explained(images):
    return score_images(images.rate.values, TRUTH)["variance_explained"]


def test_learning_beats_inversion_and_the_mean_with_honest_error_bars(trained):
    scores = trained.metrics
    assert scores["variance_explained"] > 0.65
    assert scores["variance_explained"] > scores["model_based"]["variance_explained"] > 0.3
    assert scores["ssim"] > scores["blank"]["ssim"] > scores["mean"]["ssim"]
    assert scores["error_over_std"] == pytest.approx(1, abs=0.2)


def test_the_command_images_independent_monte_carlo_frames(trained, shared, cli, tmp_path):
    folder, out = shared / "acceptance/padi", tmp_path / "images.nc"
    common = "--probe", folder / "probe.yaml", "--model", trained.out / "model", "-o", out
    assert cli("image", folder / "circles_g2.nc", *common, "--no-report").status == 0
    scores = score_images(
        load_result(out).rate.values, np.load(folder / "circles_truth.npz")["rate"]
    )
    assert scores["variance_explained"] > 0.65 and scores["ssim"] > 0.7
    assert cli("image", folder / "baseline_g2.nc", *common, "--no-report").status == 0
    assert load_result(out).rate.mean() < 50


def test_the_command_writes_data_video_and_report_and_masks_gaps(trained, cli, tmp_path):
    curves, out = load_g2(trained.out / "test.nc").isel(time=slice(5)), tmp_path / "Bild ü.nc"
    curves.g2[1, 3, 10] = np.nan
    curves.g2[2, 0] += 0.05 * np.hanning(400)
    save_result(curves, tmp_path / "g2.nc", "g2", {})
    options = "--probe", trained.probe, "--model", trained.out / "model", "-o", out
    result = cli("image", tmp_path / "g2.nc", *options)
    images = load_result(out)
    assert result.status == 0 and "2 windows are masked" in result.out
    assert images.rate.dims == images.rate_std.dims == ("time", "x", "y")
    assert images.rate.isnull().all(("x", "y")).values.tolist() == [False, True, True, False, False]
    np.testing.assert_allclose(images.y, 0.22e-3 * (np.arange(64) - 31.5))
    assert Image.open(out.with_suffix(".gif")).n_frames == 5 and out.with_suffix(".html").exists()


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"detectors": paper_probe().detectors[::-1]}, "detectors"),
        ({"wavelength": 785e-9}, "wavelength"),
        ({"medium": {"thickness": 8e-3}}, "medium.thickness"),
        ({"spad": {"window": 0.1}}, "spad.window"),
    ],
)
def test_another_probe_is_refused(trained, cli, tmp_path, changes, name):
    (tmp_path / "probe.yaml").write_text(to_yaml(paper_probe().changed(**changes)))
    options = "--probe", tmp_path / "probe.yaml", "--model", trained.out / "model"
    result = cli("image", trained.out / "test.nc", *options, "-o", tmp_path / "out.nc")
    assert result.status == 2 and f"another {name};" in result.err
    assert not (tmp_path / "out.nc").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c.isel(channel=slice(6)), "6 channels"),
        (lambda c: c.assign_coords(lag=2 * c.lag), "lack some"),
        (lambda c: c.assign(g2=c.g2 * np.nan), "missing values"),
        (lambda c: c.assign(g2=c.g2.where(c.channel != 4, 1)), "channel 4 shows no speckle"),
        (lambda c: c.assign(g2=c.g2 - 1), "speckle|another probe"),
        (lambda c: c.assign(g2=1 + 3 * (c.g2 - 1) ** 2), "another probe"),
        (lambda c: c.assign_attrs(lookup="calibrated"), "which spot"),
        (lambda c: c.assign_attrs(window=0.1), "noisier"),
    ],
)
def test_foreign_curves_are_refused(trained, spoil, message):
    with pytest.raises(InputError, match=message):
        reconstruct(trained.imager, spoil(load_g2(trained.out / "test.nc")))


def test_each_fibres_beta_is_found_and_a_baseline_removes_misplacement(trained):
    random, home = np.random.default_rng(0), paper_probe()
    matched = explained(reconstruct(trained.imager, simulate_curves(home, TRUTH)))
    rig = home.changed(spad={"beta": random.uniform(0.28, 0.4, 12).tolist()})
    assert explained(reconstruct(trained.imager, simulate_curves(rig, TRUTH))) > matched - 0.05
    rig = rig.changed(detectors=(home.detectors + random.normal(0, 1.5e-4, (12, 2))).tolist())
    curves, baseline = simulate_curves(rig, TRUTH), simulate_curves(rig, 0 * TRUTH[:20], seed=1)
    assert explained(reconstruct(trained.imager, curves, baseline=baseline)) > matched - 0.06
    assert explained(reconstruct(trained.imager, curves)) < matched - 0.1


@pytest.mark.parametrize(("factor", "words"), [(1.07, "faster"), (0.94, "more slowly")])
def test_another_medium_is_not_drawn_as_flicker(trained, factor, words):
    rig = paper_probe().changed(medium={"diffusion": 5.4e-13 * factor})
    curves, baseline = simulate_curves(rig, TRUTH), simulate_curves(rig, 0 * TRUTH[:20], seed=1)
    with pytest.raises(InputError, match=f"decay {words}.*--baseline"):
        reconstruct(trained.imager, curves)
    assert explained(reconstruct(trained.imager, curves, baseline=baseline)) > 0.65


def test_error_bars_hold_in_a_slightly_faster_medium(trained):
    rig = paper_probe().changed(medium={"diffusion": 5.4e-13 * 1.03})
    images = reconstruct(trained.imager, simulate_curves(rig, TRUTH))
    assert ((images.rate - TRUTH) ** 2).mean() < 1.2 * (images.rate_std**2).mean()


def test_other_dynamics_are_recast_as_flicker(trained):
    imager, excess = trained.imager, simulate_curves(paper_probe(), TRUTH).g2.values - 1
    background, lag = np.asarray(imager.background[...]), np.arange(400)
    abrupt = background + (excess - background) * (2 + 3 * np.exp(-lag / 10))
    assert np.median(apply_imager(imager, abrupt)[2]) > 3
    rate, _, novelty, _ = apply_imager(imager, as_flicker(imager, abrupt))
    assert np.median(novelty) < 1.5 and score_images(rate, TRUTH)["variance_explained"] > 0.3


def test_a_labelled_recording_calibrates_the_simulator():
    rig = paper_probe().changed(field={"efficiency": 0.3}, medium={"diffusion": 6e-13})
    recorded = labelled_set(rig, simulate_curves(rig, TRUTH))
    home, true = build_simulator(paper_probe()), build_simulator(rig)
    before, after = (
        np.std(model.expected(TRUTH[0]) - true.expected(TRUTH[0]))
        for model in (home, match_recording(home, recorded))
    )
    assert after < before / 4


def test_the_papers_model_trains_on_a_recording_and_loads(trained, experiment, tmp_path):
    recorded = f"recorded='{trained.out / 'test.nc'}'"
    scores = experiment("padi", "model=paper", "steps=40", recorded, f"probe='{trained.probe}'")
    assert scores["windows"] == 12 and scores["rms_error_hz"] < scores["blank"]["rms_error_hz"]
    images = reconstruct(load_imager(tmp_path / "run/model"), simulate_curves(paper_probe(), TRUTH))
    assert explained(images) < trained.metrics["variance_explained"]
    assert images.rate_std.min() > 0
