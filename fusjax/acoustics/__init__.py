"""Nonlinear ultrasound beams: sources, media, the march along z and its results."""

from fusjax.acoustics.beam import Beam, mechanical_index, peak_pressures, rms, waveform
from fusjax.acoustics.linear import absorbing_edge, attenuate, propagate
from fusjax.acoustics.march import march
from fusjax.acoustics.media import Layer, Medium, Screen
from fusjax.acoustics.plan import Burst, Plan, plan_beam
from fusjax.acoustics.radiation import drive_for_power, linear_projection, radiated_power
from fusjax.acoustics.rusanov import rusanov_step
from fusjax.acoustics.simulate import Accuracy, Simulation, Simulator
from fusjax.acoustics.sources import (
    AnnularArray,
    Bowl,
    ElementArray,
    FocusedDisc,
    Source,
    SourcePlane,
    steer,
)
from fusjax.acoustics.sweep import sweep
from fusjax.qa.widths import beam_widths, full_width

__all__ = [
    "Accuracy",
    "AnnularArray",
    "Beam",
    "Bowl",
    "Burst",
    "ElementArray",
    "FocusedDisc",
    "Layer",
    "Medium",
    "Plan",
    "Screen",
    "Simulation",
    "Simulator",
    "Source",
    "SourcePlane",
    "absorbing_edge",
    "attenuate",
    "beam_widths",
    "drive_for_power",
    "full_width",
    "linear_projection",
    "march",
    "mechanical_index",
    "peak_pressures",
    "plan_beam",
    "propagate",
    "radiated_power",
    "rms",
    "rusanov_step",
    "steer",
    "sweep",
    "waveform",
]
