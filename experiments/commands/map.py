"""`fusjax map`: photographs to a pressure map."""

import argparse
import sys
from pathlib import Path

from experiments.commands import add_output
from fusjax.report.page import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, help="the folder of photographs")
    parser.add_argument("--rig", type=Path, required=True, help="rig.yaml")
    parser.add_argument("--model", type=Path, help="a trained model's folder, for the shipped one")
    parser.add_argument(
        "--fit-field", action="store_true", help="refine the map, and find waveforms and peaks"
    )
    add_output(parser, "map.nc")


def run(args: argparse.Namespace) -> Report:
    from fusjax.bos.dots import read_dots
    from fusjax.bos.maps import make_map
    from fusjax.bos.models import load_estimator
    from fusjax.io.results import save_result
    from fusjax.io.rig import RigSettings
    from fusjax.io.settings import load_settings
    from fusjax.report.field import add_field
    from fusjax.report.map import map_report

    settings = load_settings(args.rig, RigSettings).model_copy(update={"acquisition": None})
    rig, estimator = settings.build(), load_estimator(args.model)
    dots = read_dots(args.photos, rig, harmonics=estimator.harmonics)
    result = make_map(dots, rig, estimator)
    if args.fit_field:
        from fusjax.bos.field import fit_field

        print("Fitting the field...", file=sys.stderr)
        result = fit_field(dots, rig, result)
    result.attrs["model"] = "shipped" if args.model is None else args.model.resolve().as_uri()
    save_result(result, args.output, "map", settings)
    return add_field(map_report(result), result)
