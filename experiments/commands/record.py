"""`fusjax record`: run the PaDI bench."""

import argparse
from pathlib import Path

from experiments.commands import add_output
from fusjax.report.page import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bench", type=Path, help="bench.yaml: the instruments and the patterns")
    parser.add_argument("--probe", type=Path, required=True, help="probe.yaml")
    parser.add_argument("--simulate", action="store_true", help="use simulated instruments")
    add_output(parser, "recording")


def run(args: argparse.Namespace) -> Report:
    from fusjax.io.probe import load_probe
    from hardware.bench_settings import load_bench
    from hardware.record import connect_bench, record
    from hardware.reports import recording_report

    bench, probe = load_bench(args.bench), load_probe(args.probe)
    if args.simulate:
        from hardware.simulated.bench import SimulatedBench

        connection = SimulatedBench(bench, probe).connect()
    else:
        connection = connect_bench(bench, probe)
    result = record(bench, probe, args.output, connection, simulated=args.simulate)
    return recording_report(result, args.output, simulated=args.simulate)
