"""A fresh process that prepares or times a feature: `worker prepare|time FOLDER FEATURE SIZES`."""

import importlib
import json
import sys
from pathlib import Path

import jax
import numpy as np

from experiments.benchmarks import FEATURES, SIZES, Job
from experiments.benchmarks.peers import CASE, time_calls


def main(stage: str, root: str, feature: str, sizes: str) -> None:
    """Print what was measured as one line of JSON, by size."""
    module = importlib.import_module(f"experiments.benchmarks.{FEATURES[feature].module}")
    results = {}
    for size in sizes.split(","):
        folder = Path(root) / feature / size
        folder.mkdir(parents=True, exist_ok=True)
        job: Job = getattr(module, feature)(SIZES[size], folder)
        if stage == "time":
            timing = time_calls(lambda job=job: jax.block_until_ready(job.call()), folder)
            results[size] = {"job": job.text, "function": timing, "command": job.command}
            continue
        job.prepare()
        if job.case is not None and size == "usual":
            np.savez(folder / CASE, **job.case())
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
