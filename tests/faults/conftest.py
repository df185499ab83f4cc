"""A folder of small, sound inputs for every command."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from flax import nnx

from fusjax.bos import Camera, Projection, Rig
from fusjax.bos.scenes import photograph
from fusjax.dcs import fibre_spots, simulate_frames
from fusjax.io.dng import write_dng
from fusjax.io.results import save_result
from fusjax.padi import build_simulator, draw_targets, load_probe, simulate_curves
from fusjax.padi.features import fit_features
from fusjax.padi.networks import WhitenedImager

SETTINGS = Path(__file__).with_name("settings")


@pytest.fixture(scope="session")
def sound_inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(SETTINGS, folder, dirs_exist_ok=True)
    across, along = np.ogrid[-6e-3:6e-3:60j, -12e-3:12e-3:16j]
    lobe = 4000 * np.exp(-((across / 2e-3) ** 2) - (along / 8e-3) ** 2)
    beam = Projection(lobe[..., None], spacing=(12e-3 / 59, 24e-3 / 15))
    shots = photograph(beam, Rig(), Camera((320, 480), patch=30.3), shifts=2, repeats=1)
    for number, shot in enumerate(shots):
        write_dng(folder / f"photos/{number}.dng", shot)
    axes = {"x": across[:, 0], "z": along[0]}
    for name in ("map.nc", "earlier.nc"):
        xr.Dataset({"p_rms": (("x", "z"), lobe)}, axes).to_netcdf(folder / name)
    np.save(folder / "lookup.npy", lookup := fibre_spots(2))
    frames = simulate_frames(np.exp(-np.arange(100) / 15), lookup, 2000)
    np.save(folder / "frames.npy", np.concatenate(list(frames)))
    probe = load_probe(folder / "probe.yaml")
    save_result(simulate_curves(probe, draw_targets("circles", 4)), folder / "g2.nc", "g2", probe)
    untrained = WhitenedImager(probe, "circles", nnx.Rngs(0))
    fit_features(untrained, build_simulator(probe))
    untrained.save(folder / "model")
    return folder


@pytest.fixture
def inputs(sound_inputs, tmp_path, monkeypatch):
    """A copy to spoil, as the working folder."""
    monkeypatch.chdir(shutil.copytree(sound_inputs, tmp_path / "inputs"))
