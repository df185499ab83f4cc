"""Each step of the march alone, against closed forms."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from fusjax.acoustics import (
    Medium,
    absorbing_edge,
    attenuate,
    beam_widths,
    full_width,
    mechanical_index,
    peak_pressures,
    propagate,
    rms,
    rusanov_step,
)
from fusjax.acoustics.bessel import j0, jinc

LOSSLESS = Medium(attenuation_db_cm_mhz=0)
FREQUENCY, AMPLITUDE = 1e6, 1e6
SHOCK_DISTANCE = 1000 * 1500**3 / (3.5 * 2 * np.pi * FREQUENCY * AMPLITUDE)


@eqx.filter_jit
def steepened(sigma, samples, scheme, steps):
    """A sine's cell means after `sigma` shock distances, and the largest load."""
    wave = AMPLITUDE * np.sinc(1 / samples) * np.sin(2 * np.pi * np.arange(samples) / samples)
    step = {"frequency": FREQUENCY, "distance": sigma * SHOCK_DISTANCE / steps, "scheme": scheme}
    wave, loads = jax.lax.scan(lambda p, _: rusanov_step(p, LOSSLESS, **step), wave, length=steps)
    return wave / AMPLITUDE, loads.max()


def amplitudes(wave, count):
    order = np.arange(1, count + 1)
    return np.abs(np.fft.rfft(wave))[order] * 2 / len(wave) / np.sinc(order / len(wave))


def fubini(sigma, count):
    order = np.arange(1, count + 1)
    return 2 * special.jv(order, order * sigma) / (order * sigma)


@pytest.mark.parametrize(
    ("scheme", "samples", "tolerance"),
    [("smooth", 40, 1e-3), ("smooth", 41, 1e-3), ("shock", 40, 1e-3), ("paper", 40, 0.04)],
)
def test_fubini(scheme, samples, tolerance):
    wave, load = steepened(jnp.array(0.5), samples, scheme, 20)
    assert fubini(0.5, 2)[1] == pytest.approx(0.230, abs=5e-4)
    np.testing.assert_allclose(amplitudes(wave, 3), fubini(0.5, 3), atol=tolerance)
    assert load < 1


@pytest.mark.parametrize(("scheme", "order"), [("smooth", 4.5), ("paper", 0.9)])
def test_order_in_time_samples(scheme, order, x64):
    waves = [steepened(jnp.array(0.3), samples, scheme, 1000)[0] for samples in (24, 48)]
    coarse, fine = (np.abs(amplitudes(wave, 2) - fubini(0.3, 2)).max() for wave in waves)
    assert np.log2(coarse / fine) > order


def test_sawtooth_at_three_shock_distances():
    wave, load = steepened(jnp.array(3.0), 384, "shock", 30)
    # Weak-shock theory: p = sin(θ + σp) on either side of the shock at θ = 0.
    phase = np.linspace(1, np.pi, 4000)
    exact = np.interp(2 * np.pi * np.arange(3, 192) / 384, phase - 3 * np.sin(phase), np.sin(phase))
    np.testing.assert_allclose(wave[3:192], exact, atol=2e-3)
    # At σ = 3 that solution is still 1 to 3% short of the limiting sawtooth, 2 / (n (1 + σ)).
    np.testing.assert_allclose(amplitudes(wave, 4), 2 / (np.arange(1, 5) * 4), rtol=0.035)
    assert exact[0] < wave.max() < 0.7596  # The front is under three cells wide, with no overshoot.
    assert 1 / 12 < load < 1


def test_too_long_a_step_is_flagged_and_stays_finite():
    wave, load = steepened(jnp.array(300.0), 40, "shock", 20)
    assert load > 1
    assert np.abs(wave).max() <= 1


def test_derivatives_through_a_shock(x64):
    def energy(sigma):
        return jnp.mean(steepened(sigma, 40, "shock", 5)[0] ** 2)

    sigma = jnp.array(2.0, jnp.float64)
    slope = (energy(sigma + 1e-5) - energy(sigma - 1e-5)) / 2e-5
    assert slope < 0
    assert jax.grad(energy)(sigma) == pytest.approx(float(slope), rel=1e-4)
    assert jax.jacfwd(energy)(sigma) == pytest.approx(float(slope), rel=1e-4)


@eqx.filter_jit
def carried(plane, medium, distance):
    return propagate(plane, medium, frequency=FREQUENCY, spacing=5e-4, distance=distance)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(-9, 9), st.integers(-8, 8), st.floats(-0.02, 0.02))
def test_a_tilted_plane_wave_at_any_angle(m, n, distance):
    kx, ky = 2 * np.pi * m / (40 * 5e-4), 2 * np.pi * n / (41 * 5e-4)
    wave = np.exp(5e-4j * (kx * np.arange(40)[:, None] + ky * np.arange(41)))
    kz = np.sqrt((2 * np.pi * FREQUENCY / 1500) ** 2 - kx**2 - ky**2)
    got = carried(wave, LOSSLESS, np.array(distance))
    np.testing.assert_allclose(got, wave * np.exp(1j * kz * distance), atol=1e-4)


@pytest.mark.parametrize(("shape", "count"), [((41, 40), 3), ((512, 512), 14)])
def test_many_distances_at_once_match_the_angular_spectrum(shape, count):
    plane, z = np.random.default_rng(0).normal(size=shape), np.linspace(-1e-3, 2e-3, count)
    fx, fy = (np.fft.fftfreq(n, 1.2e-3) for n in shape)
    kz = 2 * np.pi * np.sqrt((FREQUENCY / 1500) ** 2 - fx[:, None] ** 2 - fy**2)
    expected = np.fft.ifft2(np.fft.fft2(plane) * np.exp(1j * np.multiply.outer(z, kz)))
    got = propagate(plane, LOSSLESS, frequency=FREQUENCY, spacing=1.2e-3, distance=z)
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_holography_undoes_a_lossy_path():
    x, y = (np.arange(40)[:, None] - 15) / 5, (np.arange(41) - 22) / 4
    source, tissue = np.exp(-(x**2) - y**2) + 0j, Medium(1540, 1050, 4, 1.0, 1.1)
    hologram = carried(source, tissue, np.array(0.03))
    assert np.abs(hologram).max() < 0.5
    np.testing.assert_allclose(carried(hologram, tissue, np.array(-0.03)), source, atol=1e-3)


def test_an_absorbing_edge_swallows_a_beam_that_would_wrap_around():
    x = (np.arange(128)[:, None] - 63.5) * 5e-4
    beam = np.exp(-((x / 6e-3) ** 2) + 2000j * x)
    window = np.exp(-2e-3 * absorbing_edge(x, start=0.016, end=0.032))
    for _ in range(80):
        beam = carried(beam, LOSSLESS, np.array(2e-3)) * window
    assert np.abs(beam).max() < 5e-3


@pytest.mark.parametrize("exponent", [0.0, 0.95, 1.0, 1.0001, 1.03, 1.1, 2.0])
def test_power_law_attenuation_and_dispersion(exponent):
    def through(exponent):
        tissue = Medium(attenuation_db_cm_mhz=0.5, attenuation_exponent=exponent)
        return attenuate(jnp.ones(3, complex), tissue, frequency=1e6, distance=0.02)

    f, nepers = np.arange(1.0, 4), np.log(10) / 20
    causal = (
        -2 / np.pi * f * np.log(f)
        if exponent == 1
        else np.tan(np.pi * exponent / 2) * (f**exponent - f)
    )
    expected = np.exp(nepers * (1j * causal - f**exponent))
    np.testing.assert_allclose(through(exponent), expected, rtol=1e-4)
    slope = (through(exponent + 0.01) - through(exponent - 0.01)) / 0.02
    np.testing.assert_allclose(jax.jacfwd(through)(exponent), slope, atol=1e-3)


def test_bessel_functions(x64):
    x = np.linspace(1e-6, 500, 20001)
    np.testing.assert_allclose(jax.jit(j0)(x), special.j0(x), atol=1e-7)
    np.testing.assert_allclose(jax.jit(jinc)(x), 2 * special.j1(x) / x, atol=1e-7)
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(j0)))(x), -special.j1(x), atol=1e-6)


def test_waveform_figures():
    harmonics = np.array([1, 0.25], np.complex64)
    np.testing.assert_allclose(peak_pressures(harmonics), [1.25, -0.75], rtol=1e-6)
    assert rms(harmonics) == pytest.approx(np.sqrt(1.0625 / 2))
    assert mechanical_index(-2e6, 4e6, 0.0) == pytest.approx(1)
    assert mechanical_index(-2e6, 4e6, 0.05) == pytest.approx(10 ** (-6 / 20))


def test_widths_of_the_main_lobe():
    x, z = np.linspace(-5, 5, 201), np.linspace(0, 30, 301)
    lobe = np.exp(-((x[:, None] - 1) ** 2) / 2 - (z - 12) ** 2 / 18)
    lobe[:5] = 0.9
    np.testing.assert_allclose(beam_widths(x, z, lobe), [2.3548, 7.0645], rtol=1e-3)
    assert np.isnan(full_width(x, np.exp(x)))
    assert np.isnan(full_width(x, np.where(np.abs(x - 0.5) < 0.1, np.nan, np.exp(-(x**2)))))
    assert np.isnan(full_width(x, 0 * x))
