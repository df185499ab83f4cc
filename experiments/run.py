"""Run the experiment that Hydra chooses: `python -m experiments.run +exp=NAME key=value`."""

import contextlib
import importlib
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from experiments.exits import plain_errors
from experiments.startup import keep_compilations
from fusjax.errors import InputError
from fusjax.io.files import write_text
from fusjax.io.settings import parse_settings, to_yaml

CONF = Path(__file__).absolute().parents[1] / "conf"


def run_experiment(config: DictConfig, out: Path) -> dict[str, Any]:
    """Run `experiments.<config.experiment>`, write its files to `out` and return its metrics."""
    started = time.perf_counter()
    values: Any = OmegaConf.to_container(config, resolve=True)
    name = values.pop("experiment")
    if name is None:
        names = ", ".join(sorted(path.stem for path in (CONF / "exp").glob("*.yaml")))
        raise InputError(f"choose an experiment with +exp=NAME, one of {names}")
    experiment = importlib.import_module(f"experiments.{name}")
    settings = parse_settings(values, experiment.Config, f"+exp={name}")
    record, text = out / "settings.yaml", f"experiment: {name}\n{to_yaml(settings)}"
    holds_work = any((out / part).exists() for part in ("checkpoints", "model", "metrics.json"))
    if holds_work and record.exists() and record.read_text(encoding="utf-8") != text:
        raise InputError(f"{out}: holds a run with other settings; choose a new hydra.run.dir")
    write_text(record, text)
    report = experiment.run(settings, out)
    metrics = _plain({**report.metrics, "seconds": time.perf_counter() - started})
    write_text(out / "metrics.json", json.dumps(metrics, indent=2))
    report = replace(report, metrics=metrics)
    report.write(out / "report.html")
    print(f"{report.summary()}\nReport: {out / 'report.html'}")
    return metrics


def _plain(value: Any) -> Any:
    """Strict JSON: arrays become lists, and what was not measured becomes null."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def _plain_overrides() -> Iterator[None]:
    """A mistyped override is bad input like any other: one message, and exit status 2."""
    with plain_errors():
        try:
            yield
        except OverrideParseException as error:
            raise InputError(
                f"{error.override}: not an override; write key=value, and a path with special "
                "characters as \"key='PATH'\""
            ) from None
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(" ".join(str(error).split("Config search path")[0].split())) from None


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def _launch(config: DictConfig) -> None:
    keep_compilations()
    with _plain_overrides():
        run_experiment(config, Path(HydraConfig.get().runtime.output_dir))


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and prints none.
    with _plain_overrides():
        _launch()


if __name__ == "__main__":
    main()
