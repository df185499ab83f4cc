import jax
import numpy as np
import pytest
from flax import nnx
from scipy.ndimage import gaussian_filter
from skimage.metrics import structural_similarity

from fusjax.dcs import field_correlation, flicker_correlation
from fusjax.errors import InputError
from fusjax.padi import build_simulator, draw_targets, paper_probe, score_images
from fusjax.padi.features import whitening_basis
from fusjax.padi.networks import Upsample
from fusjax.padi.scores import edge_width
from fusjax.padi.simulator import add_noise, expected_curves, field_grid


@pytest.mark.parametrize("family", ["circles", "letters", "digits", "vessels", "tubes"])
def test_targets_are_varied_and_neither_blank_nor_full(family):
    maps = draw_targets(family, 64)
    lit = (maps > 0).mean((1, 2))
    assert maps.shape == (64, 48, 64) and lit.min() > 0.02 and lit.max() < 0.75
    assert maps[maps > 0].min() >= 4e3 and maps.max() <= 12e3
    assert len(np.unique(maps, axis=0)) == 64
    assert not np.array_equal(maps, draw_targets(family, 64, seed=1))


def test_the_simulator_matches_the_full_model_and_whitens_to_unit_noise():
    probe, rate = paper_probe().changed(field={"tolerance": 0}), draw_targets("circles", 64)
    simulator, lags = build_simulator(probe), probe.spad.lag_times[::40]
    full = flicker_correlation(probe.build(), field_grid(probe), rate[0], lags) ** 2
    change = np.asarray(full - field_correlation(probe.build(), lags) ** 2) / 3
    found = (expected_curves(simulator, rate)[0] - simulator.background)[:, ::40]
    np.testing.assert_allclose(found, change, atol=0.005 * np.abs(change).max())
    noise = add_noise(simulator, np.broadcast_to(simulator.background, (256, 12, 400)), 0)
    features = np.einsum("cfl,wcl->fwc", whitening_basis(simulator, rate), noise - noise.mean(0))
    np.testing.assert_allclose(np.cov(features.reshape(5, -1)), np.eye(5), atol=0.1)


def test_scores_match_scikit_image_and_a_known_blur():
    truth = draw_targets("circles", 64)
    images = gaussian_filter(truth, (0, 2, 2))
    pairs = zip(truth, images, strict=True)
    expected = np.mean([structural_similarity(a, b, data_range=1e4) for a, b in pairs])
    assert score_images(images, truth)["ssim"] == pytest.approx(expected, abs=1e-4)
    assert score_images(truth.mean(0), truth)["variance_explained"] == pytest.approx(0, abs=1e-4)
    disc = 1e4 * (np.hypot(*(np.indices((1, 64, 64))[1:] - 31.5)) < 16)
    assert edge_width(gaussian_filter(disc, (0, 2, 2)), disc, 1.0) == pytest.approx(5.13, rel=0.15)


def test_upsampling_is_a_transposed_convolution():
    layer, x = Upsample(2, 3, nnx.Rngs(0)), np.random.default_rng(0).normal(size=(1, 3, 4, 2))
    taps = np.asarray(layer.kernel[...]).reshape(2, 2, 2, 2, 2, 3)[::-1, ::-1]
    kernel = taps.transpose(0, 3, 1, 4, 2, 5).reshape(4, 4, 2, 3)
    expected = np.zeros((8, 10, 3))
    for i, j in np.ndindex(3, 4):
        expected[2 * i : 2 * i + 4, 2 * j : 2 * j + 4] += np.einsum(
            "c,uvco->uvo", x[0, i, j], kernel
        )
    np.testing.assert_allclose(jax.jit(lambda x: layer(x))(x)[0], expected[1:-1, 1:-1], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"medium": {"back": "absorbing"}}, "back: mirror"),
        ({"medium": {"diffusion": None}}, "diffusion"),
        ({"medium": {"diffusion": 0}}, "end within"),
        ({"spad": {"lags": 5000}}, "1024 lags"),
    ],
)
def test_probes_that_cannot_image_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        build_simulator(paper_probe().changed(**changes))
