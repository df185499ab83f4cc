"""One module per `fusjax` subcommand, each with `add_arguments` and `run`.

Each imports its work inside `run`, so that help and mistakes in the arguments are answered at once.
"""

import argparse
from pathlib import Path


def add_output(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `-o` and `--no-report`. The `default` is KIND.nc for a result, or else a folder."""
    parser.add_argument("-o", "--output", type=Path, default=default, help="default: %(default)s")
    parser.add_argument("--no-report", action="store_true", help="write no HTML report")
    parser.set_defaults(kind=default.removesuffix(".nc") if default.endswith(".nc") else None)
