"""`fusjax compare`: quality assurance of a pressure map."""

import argparse
from pathlib import Path

from experiments.commands import add_output
from fusjax.errors import InputError, naming
from fusjax.report.page import Report

_TOLERANCES = {
    "peak": ("", "change of the peak (7%%)"),
    "width": ("", "change of the width (15%%)"),
    "length": ("", "change of the length (15%%)"),
    "rms": ("", "RMS difference beyond the noise, over the peak (5%%)"),
    "across": ("m", "movement of the focus across the beam (1mm)"),
    "along": ("m", "movement of the focus along the beam (2mm)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", type=Path, help="map.nc")
    parser.add_argument("reference", type=Path, help="an earlier map, beam.nc or a hydrophone scan")
    parser.add_argument("--drive", type=int, help="which of a simulated beam's drives, from 0")
    parser.add_argument(
        "--moved", action="store_true", help="the camera has moved, so do not judge the position"
    )
    parser.add_argument("--length-unit", default="m", help="of a scan that states none (m)")
    parser.add_argument("--pressure-unit", default="Pa", help="of a scan that states none (Pa)")
    limits = parser.add_argument_group("tolerances", "The largest that passes, or `off`.")
    for name, (_, purpose) in _TOLERANCES.items():
        limits.add_argument(f"--{name}", metavar="LIMIT", help=purpose)
    add_output(parser, "comparison.nc")


def run(args: argparse.Namespace) -> Report:
    from dataclasses import asdict

    from fusjax.io.references import load_map, load_reference
    from fusjax.io.results import save_result
    from fusjax.io.settings import Unit
    from fusjax.qa.compare import Tolerances, compare_maps
    from fusjax.report.compare import comparison_report

    given = {}
    for name, (unit, _) in _TOLERANCES.items():
        try:
            if (text := getattr(args, name)) is not None:
                given[name] = float("inf") if text == "off" else Unit(unit, 1e-6, 0.99)(text)
        except ValueError as error:
            raise InputError(f"--{name}: {error}; write it as 5% or 1mm") from None
    tolerances, measured = Tolerances(**given), load_map(args.map)
    units = {"length_unit": args.length_unit, "pressure_unit": args.pressure_unit}
    reference = load_reference(args.reference, drive=args.drive, **units)
    same_view = reference.attrs["kind"] == "map" and not args.moved
    with naming(args.reference):
        comparison = compare_maps(measured, reference, tolerances, same_view=same_view)
    files = {"map": str(args.map), "reference": str(args.reference), "drive": args.drive}
    save_result(comparison.to_dataset(), args.output, "comparison", files | asdict(tolerances))
    return comparison_report(comparison, reference)
