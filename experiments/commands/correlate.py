"""`fusjax correlate`: SPAD frames to g2 curves."""

import argparse
from pathlib import Path

from experiments.commands import add_output
from fusjax.report.page import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "frames", type=Path, help="(time, row, column) counts in .npy or .h5, or packed PF32 frames"
    )
    parser.add_argument(
        "--probe",
        type=Path,
        required=True,
        help="probe.yaml; its `spad` sets frame_period, window, step, lags, spacing and lookup, "
        "and for packed frames shape, bit_depth, header_bytes and footer_bytes",
    )
    add_output(parser, "g2.nc")


def run(args: argparse.Namespace) -> Report:
    from fusjax.io.probe import load_probe
    from fusjax.io.recordings import correlate_file
    from fusjax.io.results import save_result
    from fusjax.report.curves import correlation_report

    probe = load_probe(args.probe)
    curves = correlate_file(args.frames, probe)
    save_result(curves, args.output, "g2", probe)
    return correlation_report(curves)
