import gc
from pathlib import Path
from types import SimpleNamespace

import pytest

from experiments.cli import main
from experiments.startup import keep_compilations

keep_compilations()
gc.set_threshold(200_000)  # as the command does


@pytest.fixture(scope="session")
def shared():
    """Independent reference material, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no reference material beside the checkout")
    return folder


@pytest.fixture
def cli(capsys):
    """Run `fusjax ARGS...` in this process; gives .status, .out and .err."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def experiment(tmp_path):
    """Run `+exp=NAME OVERRIDES...` in this process, writing to tmp_path/run; gives the metrics."""
    from hydra import compose, initialize_config_dir

    from experiments.run import CONF, run_experiment

    def run(name, *overrides, out=tmp_path / "run"):
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return run_experiment(compose("config", [f"+exp={name}", *overrides]), out)

    return run


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64():
        yield
