"""`fusjax acquire`: run the CW-BOS rig."""

import argparse
from pathlib import Path

from experiments.commands import add_output
from fusjax.report.page import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rig", type=Path, help="rig.yaml")
    parser.add_argument("--simulate", action="store_true", help="use simulated instruments")
    parser.add_argument(
        "--check",
        action="store_true",
        help="only try each instrument, and judge one photograph with the sound off",
    )
    add_output(parser, "acquisition")


def run(args: argparse.Namespace) -> Report:
    from fusjax.io.rig import RigSettings
    from fusjax.io.settings import load_settings
    from hardware.acquire import acquire, connect, drive_folders
    from hardware.check import judge, try_rig
    from hardware.reports import acquisition_report, check_report
    from hardware.settings import AcquisitionRig

    if args.simulate:
        from hardware.simulated.rig import SimulatedRig, simulated_settings
        from hardware.simulated.scene import SimulatedScene

        rig = simulated_settings(load_settings(args.rig, RigSettings), args.rig)
        scene = SimulatedScene(rig)
        connection = SimulatedRig(rig, scene).connect()
    else:
        rig, scene = load_settings(args.rig, AcquisitionRig), None
        connection = connect(rig)

    if args.check:
        with connection as instruments:
            photograph = try_rig(rig, instruments)
        return check_report(instruments, photograph, judge(photograph, rig.screen), rig.screen)
    manifest = acquire(rig, args.output, connection, simulated=args.simulate)
    folders = drive_folders(rig, args.output)
    if scene is not None:
        for volts in filter(None, folders):
            scene.save_truth(volts, folders[volts] / "beam.nc")
    return acquisition_report(manifest, list(folders.values()), simulated=args.simulate)
