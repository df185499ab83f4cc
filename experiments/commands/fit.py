"""`fusjax fit`: g2 curves to blood flow index."""

import argparse
from pathlib import Path

from experiments.commands import add_output
from fusjax.errors import InputError, naming
from fusjax.report.page import Report


def seconds(text: str) -> float:
    from fusjax.io.settings import Unit

    return Unit("s", 0, 1e9)(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "curves",
        type=Path,
        nargs="+",
        help="g2.nc, ALV .ASC, .sin or CSV files, or folders of them",
    )
    parser.add_argument("--probe", type=Path, required=True, help="probe.yaml")
    parser.add_argument(
        "--min-lag", type=seconds, default="0.1us", help="skip afterpulsing; default: %(default)s"
    )
    parser.add_argument(
        "--min-g1", type=float, default=0.5, help="fit while g1 is above this; default: %(default)s"
    )
    parser.add_argument("--weighted", action="store_true", help="weight the lags by their noise")
    parser.add_argument(
        "--exposure", type=seconds, help="for error bars: time per curve × pixels averaged"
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
    if args.output.exists() and any(
        (folder / args.output.name).resolve() == args.output.resolve()
        and args.output.name in curves.file
        for folder in args.curves
    ):
        raise InputError(f"{args.output}: is also an input; choose another name with -o")
    options = {name: getattr(args, name) for name in ("min_lag", "min_g1", "weighted", "exposure")}
    with naming(f"{args.curves[0]}, with {args.probe}"):
        flow = fit_curves(curves, probe.build(), **options)
    settings = {"probe": probe.model_dump(mode="json", exclude_none=True), **options}
    save_result(flow.assign_attrs(skipped="\n".join(skipped)), args.output, "flow", settings)
    return flow_report(flow, skipped)
