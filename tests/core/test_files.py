import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from experiments.cli import COMMANDS
from fusjax.errors import InputError
from fusjax.io.results import load_result, save_result
from fusjax.report.page import Report

RESULT = xr.Dataset({"p": ("x", [1.0, 2.0], {"units": "Pa"})})


def test_a_full_disk_leaves_the_earlier_result(tmp_path, monkeypatch):
    save_result(RESULT, tmp_path / "é (1).nc", "test", {"a": 1})

    def fill(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(OSError, match=r"No space left.*é \(1\).nc"):
        save_result(RESULT * 2, tmp_path / "é (1).nc", "test", {})
    assert [path.name for path in tmp_path.iterdir()] == ["é (1).nc"]
    stored = load_result(tmp_path / "é (1).nc", ["p"])
    np.testing.assert_array_equal(stored.p, [1, 2])
    assert (stored.kind, stored.format_version, stored.settings) == ("test", 1, "a: 1\n")


def test_unusable_results_are_named(tmp_path):
    path = tmp_path / "a.nc"
    save_result(RESULT, path, "test", {})
    with pytest.raises(InputError, match="has no g2; it is a test file"):
        load_result(path, ["g2"])
    for content in (path.read_bytes()[:2000], b"", b"x,y\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"a\.nc: not a whole"):
            load_result(path)
    RESULT.assign_attrs(format_version=2).to_netcdf(path)
    with pytest.raises(InputError, match="newer fusjax"):
        load_result(path)


def test_a_users_text_stays_text(tmp_path):
    text = "<script>alert(1)</script>"
    figures = {text: lambda figure: figure.subplots()}
    Report(text, {text: {text: text}}, figures, [text]).write(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert "<script" not in page and page.count("&lt;script") == 8


def test_outputs_are_checked_before_the_work(cli, tmp_path):
    (settings := tmp_path / "beam.yaml").write_text("kept")
    for output, cause in ((settings, "also an input"), (settings / "a.nc", "cannot be written")):
        done = cli("beam", settings, "-o", output)
        assert done.status == 2 and cause in done.err
    assert settings.read_text() == "kept"


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"run"}))
def test_every_command_has_help(cli, name):
    done = cli(name, "--help")
    assert done.status == 0 and "--output" in done.out


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([], "choose an experiment"),
        (["+exp=cwbos", "stpes=1"], "stpes"),
        (["+exp=no"], "exp/no"),
        (["+exp=padi", "seed=${no}"], "'no' not found"),
        (["+exp=padi", "probe=Jö.yaml"], "key='PATH'"),
        (["+exp=padi", "hydra.run.dir=file/run"], "file/run"),
    ],
)
def test_a_mistyped_experiment_exits_with_2(tmp_path, overrides, cause):
    (tmp_path / "file").touch()
    command = [sys.executable, "-m", "experiments.run", *overrides]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr
