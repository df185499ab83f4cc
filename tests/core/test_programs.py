"""Traced programs that one process keeps for the next."""

import jax.numpy as jnp
import numpy as np
import pytest

from fusjax.acoustics import FocusedDisc, Medium, plan_beam
from fusjax.programs import kept_jit

DISC = FocusedDisc(5e-3, 20e-3, 1e6, 1e5)


@pytest.fixture
def process(tmp_path, monkeypatch):
    """Each call gives the same function as a new process would have it, and counts its traces."""
    monkeypatch.setenv("FUSJAX_TRACES", str(tmp_path / "traces"))

    def scaled(values, plan, change):
        start.traces += 1
        return {"sum": change(values).sum() * plan.edge}

    def start():
        return kept_jit(scaled)

    start.traces = 0
    return start


def doubled(values):
    return 2 * values


def squared(values):
    return values**2


def test_a_later_process_traces_only_what_differs(process):
    plan, values = plan_beam(DISC, Medium(), x=[0.02], z=[0.02]), jnp.full(4, 3.0)
    process()(values, plan, doubled)
    assert process()(values + 1, plan, doubled)["sum"] == pytest.approx(32 * 0.02)
    assert process.traces == 1

    # A static field, a function and a shape each make another program.
    wider = plan_beam(DISC, Medium(), x=[0.02001], z=[0.02])
    assert process()(values, wider, doubled)["sum"] == pytest.approx(24 * 0.02001)
    assert process()(values, plan, squared)["sum"] == pytest.approx(36 * 0.02)
    assert process()(np.ones(2, np.float32), plan, doubled)["sum"] == pytest.approx(4 * 0.02)
    assert process.traces == 4


def test_a_folder_that_cannot_be_written_is_done_without(process, tmp_path):
    (tmp_path / "traces").touch()
    plan = plan_beam(DISC, Medium(), x=[0.02], z=[0.02])
    assert process()(jnp.ones(1), plan, doubled)["sum"] == pytest.approx(0.04)
