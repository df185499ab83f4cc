"""The `fusjax` command. It imports only the subcommand that is asked for."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from experiments import startup
from experiments.exits import plain_errors
from fusjax import __version__
from fusjax.errors import InputError

COMMANDS = {
    "run": "run an experiment: fusjax run +exp=NAME key=value ...",
    "beam": "simulate an ultrasound beam",
    "map": "turn photographs into a pressure map",
    "compare": "check a map against an earlier map, a simulation or a hydrophone scan",
    "acquire": "photograph a beam with the rig",
    "record": "record g2 curves, or a labelled training set, with the SPAD camera",
    "correlate": "turn SPAD frames into g2 curves",
    "fit": "fit blood flow to g2 curves",
    "image": "turn g2 curves or SPAD frames into images and video",
}


def main(arguments: list[str] | None = None) -> int:
    """Exit status: 0 done, 1 a comparison failed, 2 bad input.

    Without `arguments` it runs as the program, and tunes the whole process for a quick start.
    """
    whole_process = arguments is None
    if arguments is None:
        arguments = sys.argv[1:]
        startup.collect_seldom()
    if arguments[:1] == ["run"]:
        sys.argv[1:] = arguments[1:]
        importlib.import_module("experiments.run").main()
        return 0
    args = _parse(arguments)
    startup.keep_compilations()
    if whole_process:
        startup.keep_traces()
    with plain_errors():
        _check_output(args)
        report = args.run(args)
        print(report.summary())
        if not args.no_report:
            page = args.output.resolve()
            page = page.with_name(page.name.removesuffix(".nc") + ".html")
            report.write(page)
            print(f"Report: {page}")
    return 0 if report.passed else 1


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="fusjax", description="Measure ultrasound and blood flow with light."
    )
    parser.add_argument("--version", action="version", version=f"fusjax {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=purpose, description=purpose)
        if arguments[:1] == [name]:
            command = importlib.import_module(f"experiments.commands.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    return parser.parse_args(arguments)


def _check_output(args: argparse.Namespace) -> None:
    """Before the work starts, refuse an output that cannot be written or must not be lost."""
    output = args.output.resolve()
    folder = next((parent for parent in output.parents if parent.exists()), output)
    if not (folder.is_dir() and os.access(folder, os.W_OK)) or not output.name:
        raise InputError(f"{args.output}: cannot be written in {folder}; choose another with -o")
    if output.exists() and output.is_dir() == bool(args.kind):
        found, wanted = ("folder", "file") if args.kind else ("file", "folder")
        raise InputError(f"{args.output}: is a {found}; name a {wanted} with -o")
    given = [value for name, value in vars(args).items() if name != "output"]
    paths = [item for value in given for item in (value if isinstance(value, list) else [value])]
    if output.is_file() and output in [path.resolve() for path in paths if isinstance(path, Path)]:
        raise InputError(f"{args.output}: is also an input; choose another name with -o")
    if output.is_file() and output.stat().st_size:
        from fusjax.io.results import stored_kind

        kind = stored_kind(output)
        if kind != args.kind and (kind or output.suffix != ".nc"):
            raise InputError(
                f"{args.output}: holds no earlier {args.kind} result, so it is not replaced; "
                "choose another name with -o"
            )
