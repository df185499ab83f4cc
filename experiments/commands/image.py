"""`fusjax image`: g2 curves or SPAD frames to images and video."""

import argparse
from dataclasses import replace
from pathlib import Path

from experiments.commands import add_output
from fusjax.errors import InputError, naming
from fusjax.report.page import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="g2.nc, or frames as for `fusjax correlate`")
    parser.add_argument("--probe", type=Path, required=True, help="probe.yaml")
    parser.add_argument("--model", type=Path, required=True, help="`model` folder from +exp=padi")
    parser.add_argument(
        "--baseline", type=Path, help="curves or frames recorded with nothing flickering"
    )
    add_output(parser, "images.nc")


def run(args: argparse.Namespace) -> Report:
    from fusjax.io.probe import load_probe
    from fusjax.io.results import save_result
    from fusjax.io.windows import load_windows
    from fusjax.padi.imaging import check_probe, reconstruct
    from fusjax.padi.networks import load_imager
    from fusjax.report.images import images_report, save_animation

    video = args.output.with_suffix(".gif")
    if video == args.output:
        raise InputError(f"{video}: the animation takes this name; end the output in .nc")
    probe, imager = load_probe(args.probe), load_imager(args.model)
    with naming(args.probe):
        check_probe(imager, probe)
    baseline = None if args.baseline is None else load_windows(args.baseline, probe)
    curves = load_windows(args.recording, probe)
    with naming(args.recording):
        images = reconstruct(imager, curves, baseline=baseline)
    origin = {"model": args.model.resolve().as_uri(), "calibrated": int(baseline is not None)}
    save_result(images.assign_attrs(origin), args.output, "images", probe)
    save_animation(images, video)
    report = images_report(images)
    return replace(report, notes=[*report.notes, f"Video: {video}"])
