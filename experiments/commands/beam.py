"""`fusjax beam`: simulate a beam."""

import argparse
from pathlib import Path

from experiments.commands import add_output
from fusjax.errors import naming
from fusjax.report.page import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", type=Path, help="beam.yaml")
    add_output(parser, "beam.nc")


def run(args: argparse.Namespace) -> Report:
    from fusjax.io.beam import load_beam
    from fusjax.io.beam_file import beam_dataset
    from fusjax.io.results import save_result
    from fusjax.report.beam import beam_report

    settings = load_beam(args.settings)
    with naming(args.settings):
        result = beam_dataset(settings.simulate())
    save_result(result, args.output, "beam", settings)
    return beam_report(result)
