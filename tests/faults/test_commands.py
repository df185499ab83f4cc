"""Every command, given bad input or a failing disk: one message, and nothing lost."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

from fusjax.io.results import load_result

LINES = {
    "beam": "beam.yaml",
    "map": "photos --rig rig.yaml",
    "compare": "map.nc earlier.nc",
    "correlate": "frames.npy --probe probe.yaml",
    "fit": "g2.nc --probe probe.yaml",
    "image": "g2.nc --probe probe.yaml --model model",
    "acquire": "rig.yaml --simulate",
    "record": "bench.yaml --probe probe.yaml --simulate",
}
INPUTS = [
    (name, word) for name, line in LINES.items() for word in line.split() if word[0] != "-"
] + [("correlate", "lookup.npy"), ("record", "lookup.npy")]
SETTINGS = [(name, file) for name, file in INPUTS if file.endswith(".yaml")]
WRITERS = list(LINES)[:6]
pytestmark = pytest.mark.usefixtures("inputs")


def line(name, output="out.nc"):
    return [name, *LINES[name].split(), "-o", output]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refusal(cli):
    """The one line that a command prints, once it is seen to have changed no file."""

    def run(*arguments):
        before, done = files(), cli(*arguments)
        assert (done.status, done.err.count("\n")) == (2, 1), done
        assert files() == before
        return done.err

    return run


@pytest.mark.parametrize(("name", "given"), INPUTS)
def test_empty_truncated_wrong_and_missing_files(refusal, name, given):
    paths = list(Path(given).iterdir()) if Path(given).is_dir() else [Path(given)]
    whole = paths[0].read_bytes()
    other = Path("lookup.npy" if given == "frames.npy" else "frames.npy").read_bytes()
    cut = whole[:25] if given.endswith(".yaml") else whole[: len(whole) // 2]
    for content in (b"", cut, b"a,b\n1,2\n", np.random.default_rng(0).bytes(5000), other, None):
        for path in paths:
            path.unlink() if content is None else path.write_bytes(content)
        assert given in refusal(*line(name))


def places(values):
    """Every container and key in nested settings."""
    for key in values if isinstance(values, dict) else range(len(values)):
        yield values, key
        if isinstance(values[key], dict | list):
            yield from places(values[key])


@pytest.mark.parametrize(("name", "file"), SETTINGS)
def test_every_key_mistyped_and_every_number_spoiled(cli, name, file):
    settings, tried = yaml.safe_load(Path(file).read_text()), 0
    if name == "map":  # Only the instruments read this section.
        del settings["acquisition"]

    def refused(cause):
        Path(file).write_text(yaml.dump(settings))
        done = cli(*line(name))
        assert (done.status, done.err.count("\n")) == (2, 1) and file in done.err, done
        return str(cause) in done.err

    for holder, key in list(places(settings)):
        value = holder[key]
        if isinstance(key, str) and key != "acquisition":
            holder[key + "s"] = holder.pop(key)
            assert refused(f"{key}s")
            del holder[key + "s"]
        if str(value)[0].isdigit():
            for holder[key] in (-1, float("nan"), 1e30, "3 kg", "some", True, [[]]):
                assert refused(key)
                tried += 1
        holder[key] = value
    assert tried >= 28 and not Path("out.nc").exists()


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_leaves_the_earlier_result(cli, refusal, monkeypatch, name):
    assert cli(*line(name)).status == 0
    assert load_result("out.nc").kind and "data:image/png" in Path("out.html").read_text("utf-8")

    def full(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    assert "out.nc: cannot be written (No space left" in refusal(*line(name))


@pytest.mark.parametrize("name", ["acquire", "record"])
def test_a_run_resumes_once_the_disk_has_room(cli, monkeypatch, name):
    room = [True]

    def filling(_):
        if not room:
            raise OSError(errno.ENOSPC, "full")
        room.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        done = cli(*line(name, "run"))
    assert (done.status, done.err.count("\n")) == (2, 1) and "No space left" in done.err
    assert cli(*line(name, "run")).status == 0


def test_a_kill_while_writing_leaves_the_earlier_result(cli):
    cli(*line("compare"), "--no-report")
    earlier = Path("out.nc").read_bytes()
    script = (
        "import os, experiments.cli as c; os.fsync = lambda _: os.kill(os.getpid(), 9); c.main()"
    )
    killed = subprocess.run([sys.executable, "-c", script, *line("compare"), "--peak=1%"])
    assert killed.returncode == -signal.SIGKILL
    assert Path("out.nc").read_bytes() == earlier


@pytest.mark.parametrize("name", LINES)
def test_no_other_file_is_replaced(refusal, name):
    for output in ("photos/1.dng", "lookup.npy", "beam.yaml/out.nc", "photos"):
        assert output in refusal(*line(name, output))
    if name != "correlate":
        assert "g2.nc" in refusal(*line(name, "g2.nc"))


def rewrite(name, change):
    change(xr.load_dataset(name)).to_netcdf(name)


@pytest.mark.parametrize(("name", "result"), [("fit", "bfi"), ("image", "rate")])
@pytest.mark.parametrize(
    ("change", "times", "unit"),
    [
        (lambda g2: g2.assign_coords(time=("time", [0, 5, 10, 15], {"units": "ms"})), 5e-3, "s"),
        (lambda g2: g2.assign_coords(time=np.arange(4).astype("M8[m]")), 60, "s"),
        (lambda g2: g2.drop_vars("time").assign_attrs(format_version="v2", window="Hann"), 1, "1"),
    ],
)
def test_another_programs_curves_keep_their_times(cli, name, result, change, times, unit):
    rewrite("g2.nc", change)
    assert cli(*line(name), "--no-report").status == 0
    found = load_result("out.nc")[result]
    assert found.time.values == pytest.approx(times * np.arange(4)) and found.time.units == unit


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda g2: g2.assign_coords(lag=np.arange(1, 65)), "do not look like seconds"),
        (lambda g2: g2.isel(lag=[0]).assign_coords(lag=[0]), "lags must ascend"),
        (lambda g2: g2.assign_coords(time=list("abcd")), "time must hold real numbers"),
        (lambda g2: g2.assign_coords(time=g2.time * np.nan), "times are missing"),
        (lambda g2: g2.assign(exposure=g2.lag), "exposure must be"),
    ],
)
def test_curves_whose_axes_cannot_be_read(refusal, change, cause):
    rewrite("g2.nc", change)
    assert cause in refusal(*line("fit")) and cause in refusal(*line("image"))


def test_two_nearly_equal_positions_need_no_finer_grid(cli):
    rewrite("map.nc", lambda m: m.assign_coords(x=np.r_[m.x[:-1], m.x[-2] + 1e-12]))
    assert cli(*line("compare"), "--no-report").status == 0


@pytest.mark.parametrize(
    ("name", "file", "head"),
    [("fit", "g2.nc", 12_000), ("correlate", "lookup.npy", 140), ("map", "photos/3.dng", 330)],
)
def test_damaged_headers_give_a_result_or_one_message(cli, name, file, head):
    random, whole = np.random.default_rng(0), np.fromfile(file, np.uint8)
    for _ in range(12):
        damaged = whole.copy()
        damaged[random.integers(head, size=3)] = random.integers(256, size=3)
        damaged.tofile(file)
        done = cli(*line(name), "--no-report")
        assert done.status == 0 or (done.status, done.err.count("\n")) == (2, 1)
