"""`fusjax compare` on beams with closed forms, so that every change is known exactly."""

import numpy as np
import pytest
import xarray as xr

from fusjax.qa.compare import compare_maps

PEAK, WIDTH, LENGTH = 6000.0, 1.5e-3, 12e-3


def beam(across, along, width=WIDTH, length=LENGTH):
    """A Gaussian focus, with one side lobe so that it has a handedness and a direction."""

    def lobe(x, z):
        return 0.5 ** (4 * (x / width) ** 2 + 4 * (z / length) ** 2)

    return PEAK * (lobe(across, along) + 0.3 * lobe(across - 2.4 * WIDTH, along - 0.6 * LENGTH))


def plane(gain=1, at=(0, 0), degrees=0, noise=0.0, seed=0, side=1, half=(14e-3, 20e-3), **shape):
    x, z = (np.arange(-h, h, 0.15e-3) for h in half)
    offset = (z - at[1] + 1j * (x[:, None] - at[0])) * np.exp(-1j * np.radians(degrees))
    p_rms = gain * beam(side * offset.imag, offset.real, **shape)
    p_rms += noise * PEAK * np.random.default_rng(seed).standard_normal(p_rms.shape)
    fields = {"p_rms": p_rms, "p_rms_std": np.full_like(p_rms, noise * PEAK)}
    return xr.Dataset({k: (("x", "z"), v) for k, v in fields.items()}, {"x": x, "z": z})


def failures(comparison):
    return {name for name, check in comparison.checks.items() if not check.passed}


@pytest.fixture
def compare(cli, tmp_path):
    def run(first, second, *options):
        for name, data in (("map.nc", first), ("reference.nc", second)):
            data.to_netcdf(tmp_path / name, engine="h5netcdf")
        files = tmp_path / "map.nc", tmp_path / "reference.nc", "-o", tmp_path / "qa.nc"
        return cli("compare", *files, *(options or ["--no-report"]))

    return run


@pytest.mark.parametrize("seed", range(6))
def test_known_changes_are_recovered_at_any_heading(seed):
    random = np.random.default_rng(seed)
    gain, wider, longer = random.uniform(0.8, 1.2, 3)
    degrees, turn = random.uniform(-180, 180), random.uniform(-20, 20)
    shift = random.uniform(-2e-3, 2e-3, 2)
    changed = plane(gain, shift, degrees + turn, width=wider * WIDTH, length=longer * LENGTH)
    result = compare_maps(changed, plane(degrees=degrees))
    change = {name: check.change for name, check in result.checks.items()}
    found = [change[name] for name in ("peak", "width", "length")]
    assert found == pytest.approx([gain - 1, wider - 1, longer - 1], abs=0.015)
    assert np.hypot(change["across"], change["along"]) == pytest.approx(np.hypot(*shift), abs=1e-4)
    assert np.degrees(result.turn) == pytest.approx(turn, abs=0.5)
    assert result.checks["peak"].reference == pytest.approx(PEAK, rel=0.015)
    assert result.checks["width"].reference == pytest.approx(WIDTH, rel=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_noise_neither_fails_one_beam_nor_hides_a_loss(seed):
    noisy = plane(noise=0.05, seed=10 + seed)
    assert compare_maps(plane(noise=0.05, seed=seed), noisy).passed
    assert abs(compare_maps(noisy, plane()).checks["peak"].change) < 0.03
    assert "peak" in failures(compare_maps(plane(0.85, noise=0.05, seed=seed), noisy))


@pytest.mark.parametrize(
    ("change", "failed", "option"),
    [
        ({"gain": 0.85**0.5}, "peak", "--peak=10%"),
        ({"gain": 1.1}, "peak", "--peak=off"),
        ({"width": 1.17 * WIDTH}, "width", "--width=0.2"),
        ({"length": 0.83 * LENGTH}, "length", "--length=20%"),
        ({"at": (1.2e-3, 0)}, "across", "--across=1.5mm"),
        ({"at": (0, -3e-3)}, "along", "--moved"),
    ],
)
def test_each_change_fails_its_own_check_until_it_is_allowed(compare, change, failed, option):
    assert failures(compare_maps(plane(**change), plane())) == {failed}
    assert compare(plane(**change), plane()).status == 1
    assert compare(plane(**change), plane(), option, "--no-report").status == 0


def test_a_new_side_lobe_fails_on_the_rms_difference_alone():
    lobed = plane()
    lobed["p_rms"] += plane(0.4, at=(-3e-3, 0)).p_rms.where(lobed.x < -1.5e-3, 0)
    result = compare_maps(lobed, plane())
    assert failures(result) == {"rms"}
    assert np.abs(result.aligned.difference).max() == pytest.approx(0.4 * PEAK, rel=0.03)


def test_a_brighter_spot_far_from_a_matching_focus_fails():
    assert not compare_maps(plane(0.9) + plane(1.2, at=(-9e-3, 0)), plane(0.9)).passed


@pytest.mark.parametrize("same_view", [True, False])
@pytest.mark.parametrize(
    "reach", [(0.3e-3, 1e-3), (1e-3, 5e-3), (2e-3, 14e-3), (2e-3, 1), (1, 3e-3)]
)
def test_a_masked_focus_never_passes_or_reads_as_a_lower_peak(reach, same_view):
    whole = plane()
    masked = whole.where((abs(whole.x) > reach[0]) | (abs(whole.z) > reach[1]))
    result = compare_maps(masked, whole, same_view=same_view)
    assert not result.passed
    assert np.isnan(result.checks["peak"].change)
    assert "masked" in result.faults[0]


def test_a_mask_beside_the_focus_does_no_harm():
    whole = plane(noise=0.01)
    masked = whole.where(np.hypot(whole.x + 3e-3, whole.z) > 1.5e-3)
    assert compare_maps(masked, plane()).passed
    assert compare_maps(plane(), masked).passed


def test_a_focus_longer_than_the_view_is_measured_nearer_its_top():
    short = {"half": (8e-3, 5e-3)}
    result = compare_maps(plane(length=1.1 * LENGTH, **short), plane(**short))
    assert result.checks["length"].change == pytest.approx(0.1, abs=0.015)
    assert "85% of the peak" in result.notes[0]


def test_maps_too_noisy_to_tell_fail():
    vague = plane().assign(p_rms_std=plane().p_rms_std + 0.2 * PEAK)
    assert "too noisy" in compare_maps(vague, plane()).faults[0]


def simulated(*gains):
    x, z = np.arange(-20, 21) * 0.4e-3, np.arange(0, 0.095, 0.6e-3)
    p_rms = np.multiply.outer(gains, beam(x[:, None], z - 0.0632))
    variables = {
        "p_rms": (("drive", "x", "z"), p_rms),
        "source_pressure": ("drive", 1e5 * np.array(gains)),
    }
    return xr.Dataset(variables, {"x": x, "z": z})


@pytest.mark.parametrize(("degrees", "side"), [(0, 1), (180, 1), (90, -1), (-125, -1)])
def test_a_simulation_may_lie_any_way_round(compare, tmp_path, degrees, side):
    done = compare(plane(at=(2e-3, -3e-3), degrees=degrees, side=side), simulated(1))
    assert done.status == 0
    assert ("mirror" in done.out) == (side < 0)
    result = xr.load_dataset(tmp_path / "qa.nc")
    assert result.rms_change < 0.005
    assert abs(result.width_change) < 0.01


def test_the_drive_is_never_guessed(compare):
    sweep = simulated(0.85, 1)
    refused = compare(plane(0.85), sweep)
    assert refused.status == 2
    assert "--drive: 0 (85 kPa), 1 (100 kPa)" in refused.err
    statuses = [
        compare(plane(0.85), sweep, f"--drive={n}", "--no-report").status for n in (0, 1, 2)
    ]
    assert statuses == [0, 1, 2]


def test_the_command_writes_the_difference_and_a_report(compare, tmp_path):
    reference = plane().transpose("z", "x").sortby("x", ascending=False)
    reference = reference.assign_coords(z=("z", 1e3 * reference.z.values, {"units": "mm"}))
    done = compare(plane(0.85), reference, "--rms=5%")
    assert done.status == 1
    assert "FAIL: -15.0%" in done.out
    result = xr.load_dataset(tmp_path / "qa.nc")
    assert (result.passed, float(result.peak_change)) == (0, pytest.approx(-0.15, abs=1e-3))
    assert "data:image/png" in (tmp_path / "qa.html").read_text()


@pytest.mark.parametrize("silent", [plane(0), plane(0, noise=0.02), plane() * np.nan])
def test_a_map_without_a_beam_fails(compare, silent):
    assert compare(silent, plane()).status == 1


@pytest.mark.parametrize(
    ("first", "second", "option", "cause"),
    [
        (plane(), plane(0), "--moved", "reference.nc: the reference shows no beam"),
        (plane(), plane().where(abs(plane().z) > 2e-3), "--moved", "focus masked"),
        (plane(), plane().rename(p_rms="g2"), "--moved", "reference.nc: holds no p_rms"),
        (simulated(1), plane(), "--moved", "map.nc: is a simulated beam"),
        (plane().isel(x=[3]), plane(), "--moved", "map.nc: x must hold two or more"),
        (plane() / 0, plane(), "--moved", "infinities"),
        (plane(), plane(), "--drive=0", "has no drives"),
        (plane(), plane(), "--peak=10", "--peak: 10 is outside"),
        (plane(), plane(), "--across=5kPa", "--across"),
    ],
)
def test_bad_input_gets_one_message(compare, tmp_path, first, second, option, cause):
    done = compare(first, second, option)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert cause in done.err
    assert not (tmp_path / "qa.nc").exists()
