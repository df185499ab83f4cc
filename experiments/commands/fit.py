"""`fusjax fit`: g2 curves to blood flow index."""

import argparse
from functools import partial
from pathlib import Path

from experiments.commands import add_output
from fusjax.errors import naming
from fusjax.report.page import Report


def _seconds(least: float, text: str) -> float:
    from fusjax.io.settings import Unit

    try:
        return Unit("s", least, 1e9)(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "curves",
        type=Path,
        nargs="+",
        help="g2.nc, ALV .ASC, .sin or CSV files, or folders of them",
    )
    parser.add_argument("--probe", type=Path, required=True, help="probe.yaml")
    parser.add_argument(
        "--min-lag",
        type=partial(_seconds, 0),
        default="0.1us",
        help="skip afterpulsing; default: %(default)s",
    )
    parser.add_argument(
        "--min-g1", type=float, default=0.5, help="fit while g1 is above this; default: %(default)s"
    )
    parser.add_argument("--weighted", action="store_true", help="weight the lags by their noise")
    parser.add_argument(
        "--exposure",
        type=partial(_seconds, 1e-6),
        help="for error bars: time per curve × pixels averaged",
    )
    add_output(parser, "flow.nc")


def run(args: argparse.Namespace) -> Report:
    from fusjax.io.curves import load_curves
    from fusjax.io.flow import fit_curves
    from fusjax.io.probe import load_probe
    from fusjax.io.results import save_result
    from fusjax.report.curves import flow_report

    probe = load_probe(args.probe)
    curves, skipped = load_curves(args.curves)
    options = {name: getattr(args, name) for name in ("min_lag", "min_g1", "weighted", "exposure")}
    with naming(f"{args.curves[0]}, with {args.probe}"):
        flow = fit_curves(curves, probe.build(), **options)
    settings = {"probe": probe.model_dump(mode="json", exclude_none=True), **options}
    save_result(flow.assign_attrs(skipped="\n".join(skipped)), args.output, "flow", settings)
    return flow_report(flow, skipped)
